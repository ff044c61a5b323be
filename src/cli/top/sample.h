/* One look at the statistics segments of every process that this user may inspect. */
#pragma once
#include <sys/types.h>

#include "base/stats.h"

#define TOP_TEXT_BYTES (STATS_LABEL_BYTES + 1)

/* A CQ, a QP or a pool. Its texts hold printable ASCII only, whatever the process put there. */
struct top_object {
	pid_t pid;
	enum stats_source source;
	enum stats_kind kind;
	uint32_t id;
	uint32_t serial;
	ino_t segment;
	char network_name[TOP_TEXT_BYTES]; /* of its namespace: from `ip netns`, or a number */
	char command[TOP_TEXT_BYTES];
	char name[TOP_TEXT_BYTES];
	char link[STATS_LINK_BYTES + 1], peer[STATS_PEER_BYTES + 1];
	uint64_t values[STATS_COUNTERS];
	double rates[STATS_COUNTERS]; /* a second; 0 in a first sample */
};

/* The objects of one process and source stand together, by kind and then by id. */
struct top_sample {
	struct top_object *objects;
	size_t count, capacity;
	uint64_t time_ns;
	double seconds; /* since the sample before; 0 in a first sample */
	uint64_t unlisted; /* objects that found no room in their segment */
	bool has_other_networks; /* than this process's */
	uint32_t unreadable; /* segments of another version */
};

/* Replaces `sample`, which starts zeroed, by a new one. `only_pid` is 0 for every process. */
void top_sample_renew(struct top_sample *sample, pid_t only_pid);
void top_sample_free(struct top_sample *sample);

/* The index after the last object that has the process and source of the one at `first`. */
size_t top_group_end(const struct top_sample *sample, size_t first);

const char *top_source_name(enum stats_source source);
