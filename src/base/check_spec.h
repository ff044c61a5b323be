/* The kinds of finding, and suppressions, such as leak:libfoo*,cq-too-small. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum finding_kind {
	FINDING_REFUSED,
	FINDING_STALE_OBJECT,
	FINDING_LOCAL_ERROR,
	FINDING_REMOTE_ACCESS,
	FINDING_INVALID_REQUEST,
	FINDING_BAD_RECEIVE,
	FINDING_NO_RECEIVE,
	FINDING_NO_ANSWER,
	FINDING_PEER_GONE,
	FINDING_MTU_MISMATCH,
	FINDING_MISADDRESSED,
	FINDING_BUFFER_CHANGED,
	FINDING_BUFFER_DEREGISTERED,
	FINDING_BUFFER_UNMAPPED,
	FINDING_UNSIGNALLED,
	FINDING_CQ_TOO_SMALL,
	FINDING_NO_GRH_ROOM,
	FINDING_UNARMED,
	FINDING_MISSED_COMPLETION,
	FINDING_UNACKNOWLEDGED,
	FINDING_OVERACKNOWLEDGED,
	FINDING_TOO_MANY_READS,
	FINDING_FOREIGN_INVALIDATION,
	FINDING_LEAK,
	/* The rest are notes: what a correct program may meet. */
	FIRST_NOTE,
	FINDING_LIMIT = FIRST_NOTE,
	FINDING_UNSUPPORTED,
	FINDING_INJECTED,
	FINDING_FLUSHED,
	FINDING_DROPPED,
	FINDING_WAITING,
	FINDING_KINDS,
};

extern const char *const finding_names[FINDING_KINDS];

#define MAX_SUPPRESSIONS 1000
#define MAX_PATTERN_BYTES 256
#define SUPPRESSIONS_PROBLEM_BYTES 256

struct suppressions {
	uint32_t count;
	struct suppression {
		enum finding_kind kind; /* FINDING_KINDS for any */
		char pattern[MAX_PATTERN_BYTES]; /* empty for anywhere */
	} at[MAX_SUPPRESSIONS];
};

/* Both add to what is there. A file holds a list on each line, and comments. */
bool suppressions_parse(const char *text, struct suppressions *suppressions);
bool suppressions_read(const char *path, struct suppressions *suppressions,
		       char problem[SUPPRESSIONS_PROBLEM_BYTES]);

/*
 * `adverb run --error-exitcode` names a file in this variable. A process that has a finding adds a
 * byte to the file, and then leaves its own exit code alone.
 */
#define VERDICT_VARIABLE "ADVERB_VERDICT_FILE"
