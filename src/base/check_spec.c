/* The names of findings, and reading suppressions. */
#include "base/check_spec.h"

#include "base/scan.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SEPARATORS ", \t\r\n"

const char *const finding_names[FINDING_KINDS] = {
	[FINDING_REFUSED] = "refused",
	[FINDING_STALE_OBJECT] = "stale-object",
	[FINDING_LOCAL_ERROR] = "local-error",
	[FINDING_REMOTE_ACCESS] = "remote-access",
	[FINDING_INVALID_REQUEST] = "invalid-request",
	[FINDING_BAD_RECEIVE] = "bad-receive",
	[FINDING_NO_RECEIVE] = "no-receive",
	[FINDING_NO_ANSWER] = "no-answer",
	[FINDING_PEER_GONE] = "peer-gone",
	[FINDING_MTU_MISMATCH] = "mtu-mismatch",
	[FINDING_MISADDRESSED] = "misaddressed",
	[FINDING_BUFFER_CHANGED] = "buffer-changed",
	[FINDING_BUFFER_DEREGISTERED] = "buffer-deregistered",
	[FINDING_BUFFER_UNMAPPED] = "buffer-unmapped",
	[FINDING_UNSIGNALLED] = "unsignalled",
	[FINDING_CQ_TOO_SMALL] = "cq-too-small",
	[FINDING_NO_GRH_ROOM] = "no-grh-room",
	[FINDING_UNARMED] = "unarmed",
	[FINDING_MISSED_COMPLETION] = "missed-completion",
	[FINDING_UNACKNOWLEDGED] = "unacknowledged",
	[FINDING_OVERACKNOWLEDGED] = "overacknowledged",
	[FINDING_TOO_MANY_READS] = "too-many-reads",
	[FINDING_FOREIGN_INVALIDATION] = "foreign-invalidation",
	[FINDING_LEAK] = "leak",
	[FINDING_LIMIT] = "limit",
	[FINDING_UNSUPPORTED] = "unsupported",
	[FINDING_INJECTED] = "injected",
	[FINDING_FLUSHED] = "flushed",
	[FINDING_DROPPED] = "dropped",
	[FINDING_WAITING] = "waiting",
};

static bool read_item(const char **text, void *result)
{
	struct suppressions *all = result;
	struct suppression item = { .kind = 0 };

	while (item.kind < FINDING_KINDS && !scan_name(text, finding_names[item.kind]))
		item.kind++;
	if ((item.kind == FINDING_KINDS && !scan_name(text, "any")) ||
	    all->count == MAX_SUPPRESSIONS)
		return false;
	if (scan_word(text, ":")) {
		size_t length = strcspn(*text, SEPARATORS);

		if (!length || length >= sizeof(item.pattern))
			return false;
		memcpy(item.pattern, *text, length);
		*text += length;
	}
	all->at[all->count++] = item;
	return true;
}

bool suppressions_parse(const char *text, struct suppressions *suppressions)
{
	return scan_list(text, read_item, suppressions);
}

#define PROBLEM(...) (snprintf(problem, SUPPRESSIONS_PROBLEM_BYTES, __VA_ARGS__), false)

/* A comment begins at a '#' that begins a word. The list may end in a comma. */
static bool read_line(char *line, struct suppressions *suppressions)
{
	const char *text = line;
	size_t length = 0;

	scan_word(&text, "\xef\xbb\xbf");
	scan_space(&text);
	while (text[length] &&
	       (text[length] != '#' || (length && !strchr(SEPARATORS, text[length - 1]))))
		length++;
	while (length && strchr(SEPARATORS, text[length - 1]))
		length--;
	line[(size_t)(text - line) + length] = '\0';
	return !length || suppressions_parse(text, suppressions);
}

static bool read_lines(FILE *file, struct suppressions *suppressions, char *problem)
{
	char line[4096];

	for (unsigned int number = 1; fgets(line, sizeof(line), file); number++) {
		if (!strchr(line, '\n') && !feof(file))
			return PROBLEM("line %u is too long, or is not UTF-8 text; save it so",
				       number);
		if (read_line(line, suppressions))
			continue;
		if (suppressions->count == MAX_SUPPRESSIONS)
			return PROBLEM("line %u is past the limit of %d suppressions", number,
				       MAX_SUPPRESSIONS);
		return PROBLEM(
			"line %u must be KIND or KIND:PATTERN, where KIND is any or the word in a "
			"finding's brackets, and PATTERN has up to %d bytes, with ? for each "
			"space or comma",
			number, MAX_PATTERN_BYTES - 1);
	}
	return !ferror(file) || PROBLEM("it cannot be read (%m)");
}

bool suppressions_read(const char *path, struct suppressions *suppressions,
		       char problem[SUPPRESSIONS_PROBLEM_BYTES])
{
	struct stat status;

	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return PROBLEM("it must be a regular file, since every process reads it");

	FILE *file = fopen(path, "re");

	if (!file)
		return PROBLEM("it cannot be read (%m)");

	bool is_valid = read_lines(file, suppressions, problem);

	fclose(file);
	return is_valid;
}
