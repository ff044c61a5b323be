/* Which paths, job names and addresses are allowed. */
#pragma once
#include <netdb.h>

#include "checkpoint/format/bounds.h"

/* On the server, a job's checkpoints are in the top directory named by this and the job. */
#define JOB_MARK '@'

/* Fails unless `path` is "", or names between single slashes, none of them "." or "..". */
int path_check(const char *path, size_t limit);

/* Drops what a user may add to such a path, which is "./" and more slashes, and checks it. */
int path_normalize(const char *given, char path[PATH_BYTES_MAX + 1]);

/* "DIRECTORY/NAME", or the one that is not empty, to be freed; NULL without memory. */
char *path_join(const char *directory, const char *name);

/* Drops the slashes at its end, but not the root's. */
void path_strip_slashes(char *path);

/* What follows the last slash. */
const char *path_leaf(const char *path);

/* Whether `path` is `directory` or lies in it, going by the names. All lies in "". */
bool path_is_beneath(const char *path, const char *directory);

int job_check(const char *job);

/* Reads a number of a checkpoint or rank as the server writes it: digits, with no zero in front. */
bool number_parse(const char *text, const char **end, uint64_t *number);

struct host_port {
	char host[NI_MAXHOST];
	uint16_t port;
};

/* HOST, HOST:PORT, IPV6, [IPV6] or [IPV6]:PORT. An empty or absent host is 127.0.0.1. */
int host_port_parse(const char *text, struct host_port *address);
