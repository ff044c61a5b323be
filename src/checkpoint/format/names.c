/* Checks names, whether they come from a user, a peer or the disk. */
#include "checkpoint/format/names.h"

#include <adverb/checkpoint.h>
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

static int too_long(const char *path, size_t limit)
{
	return fail(-ENAMETOOLONG, "the path '%.60s...' is longer than %zu bytes", path, limit);
}

int path_check(const char *path, size_t limit)
{
	unsigned int depth = 0;

	if (strlen(path) > limit)
		return too_long(path, limit);
	if (*path == '/')
		return fail(-EINVAL,
			    PATH_FORMAT " begins with '/'; give a path relative to the server's "
					"directory, or to the checkpoint",
			    path);
	for (const char *name = path; *path; name++) {
		size_t length = strcspn(name, "/");

		if (length <= 2 && !strncmp(name, "..", length))
			return fail(-EINVAL, PATH_FORMAT " may not have '..', '.' or an empty name",
				    path);
		if (length > NAME_MAX || ++depth > PATH_DEPTH_MAX)
			return fail(-ENAMETOOLONG,
				    PATH_FORMAT " has a name above %d bytes, or over %d levels",
				    path, NAME_MAX, PATH_DEPTH_MAX);
		name += length;
		if (!*name)
			break;
	}
	return 0;
}

int path_normalize(const char *given, char path[PATH_BYTES_MAX + 1])
{
	size_t used = 0;

	if (*given == '/' || strlen(given) > PATH_BYTES_MAX)
		return path_check(given, PATH_BYTES_MAX);
	while (*given) {
		size_t length = strcspn(given, "/");

		if (length != 1 || *given != '.') {
			if (used)
				path[used++] = '/';
			memcpy(path + used, given, length);
			used += length;
		}
		given += length;
		given += strspn(given, "/");
	}
	path[used] = '\0';
	return path_check(path, PATH_BYTES_MAX);
}

char *path_join(const char *directory, const char *name)
{
	bool slash = *directory && *name && directory[strlen(directory) - 1] != '/';
	char *path;

	return asprintf(&path, "%s%s%s", directory, slash ? "/" : "", name) < 0 ? NULL : path;
}

void path_strip_slashes(char *path)
{
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';
}

const char *path_leaf(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool path_is_beneath(const char *path, const char *directory)
{
	size_t length = strlen(directory);

	return !strncmp(path, directory, length) &&
	       (!length || directory[length - 1] == '/' || !path[length] || path[length] == '/');
}

int job_check(const char *job)
{
	size_t length = job ? strlen(job) : 0;
	bool good = length && length <= JOB_BYTES_MAX;

	for (size_t i = 0; good && i < length; i++)
		good = job[i] != '/' && (uint8_t)job[i] >= ' ' && job[i] != 0x7f;
	if (good)
		return 0;
	return fail(-EINVAL, "a job's name is 1 to %d bytes, without '/' or control characters",
		    JOB_BYTES_MAX);
}

bool number_parse(const char *text, const char **end, uint64_t *number)
{
	char *after;

	if (!isdigit((uint8_t)text[0]) || (text[0] == '0' && isdigit((uint8_t)text[1])))
		return false;
	*number = strtoull(text, &after, 10);
	*end = after;
	return *number <= NUMBER_MAX;
}

int host_port_parse(const char *text, struct host_port *address)
{
	const char *host = text ? text : "", *rest;
	uint64_t port = ADV_STORE_PORT;
	size_t length;

	if (*host == '[' && strchr(host, ']')) {
		length = strcspn(++host, "]");
		rest = host + length + 1;
	} else {
		length =
			strchr(host, ':') == strrchr(host, ':') ? strcspn(host, ":") : strlen(host);
		rest = host + length;
	}
	if ((*rest == ':' && !number_parse(rest + 1, &rest, &port)) || *rest || port > UINT16_MAX ||
	    length >= sizeof(address->host))
		return fail(
			-EINVAL,
			"'%.200s' is not HOST, HOST:PORT or [IPV6]:PORT, with a port up to 65535",
			text);
	if (length)
		snprintf(address->host, sizeof(address->host), "%.*s", (int)length, host);
	else
		strcpy(address->host, "127.0.0.1");
	address->port = (uint16_t)port;
	return 0;
}
