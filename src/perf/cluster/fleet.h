/* The hosts of a cluster's run, each reached through a launcher that runs an agent there. */
#pragma once
#include <sys/types.h>

#include "perf/cluster/messages.h"

enum member_state { MEMBER_NEW, MEMBER_STARTING, MEMBER_IDLE, MEMBER_BUSY, MEMBER_DEAD };

/* A launcher's standard output, or its standard error. */
struct member_stream {
	struct fleet_member *member;
	int fd; /* -1 once it has ended */
	size_t length;
	char line[CLUSTER_LINE_BYTES];
};

struct fleet_member {
	const char *name;
	enum member_state state;
	struct cluster_hello hello;
	struct cluster_answer answer; /* to its latest order */
	char fate[PERF_TEXT_BYTES]; /* why it is dead; it completes "host NAME ..." */

	pid_t launcher;
	uint64_t patience_ns, deadline_ns;
	char last_words[PERF_TEXT_BYTES / 2];
	struct member_stream out, err;
};

struct fleet {
	char *const *names;
	uint32_t count;
	const char *launcher; /* a shell's command line, which runs `sh` on the host in $1 */
	const char *script; /* for that shell; it becomes an agent */
	uint64_t wait_ns; /* for an agent to start */
	void (*on_progress)(const char *text); /* may be NULL */

	struct fleet_member *members;
	uint32_t pending; /* members that are starting or busy */
	int epoll_fd;
	uint64_t check_ns; /* when deadlines are next looked at */
};

/* Returns when each member is idle or dead. Call fleet_end() whether or not it succeeded. */
int fleet_start(struct fleet *fleet);
void fleet_end(struct fleet *fleet);

/* An idle member that then is silent for `patience_ns` is dead. */
void fleet_send(struct fleet *fleet, struct fleet_member *member, const struct cluster_order *order,
		uint64_t patience_ns);
/* Returns when no member is busy. */
void fleet_await(struct fleet *fleet);

void fleet_tell(const struct fleet *fleet, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
