/*
 * Who reads a link's sockets. While there is traffic the program's polls do. The progress thread
 * sleeps on them unless those can be relied on, for otherwise every packet would wake it for
 * nothing. Callers hold the common shard's lock.
 */
#pragma once
#include "device/core/node.h"
#include "device/core/progress.h"

struct receiver {
	struct watcher socket;
	bool (*read)(uint64_t *now_ns); /* once; true if there was anything. Gives the time */
	uint32_t empty_polls, dozes;
	bool watched, readable;
	bool busy; /* there has been traffic lately */
	bool stirred; /* and more since the socket was last read; set by read() too */
	uint64_t traffic_ns, program_poll_ns;
	uint64_t distrust_until_ns, distrust_ns;
};

/* Returns 0 or an errno. The descriptor stays the caller's. */
int receiver_open(struct receiver *receiver, int fd, bool (*read)(uint64_t *now_ns));
void receiver_close(struct receiver *receiver);

/* Something is leaving, so more will soon arrive. */
static inline void receiver_note_traffic(struct receiver *receiver)
{
	receiver->stirred = true;
	if (!receiver->busy) {
		receiver->busy = true;
		progress_defer(COMMON_SHARD);
	}
}

/* Whether the program's polls can be left to find what arrives, without waking the thread. */
void receiver_attend(struct receiver *receiver, bool program_polls);

/* Takes in what has arrived, and is true if anything has. `*more` says that traffic is recent. */
bool receiver_poll(struct receiver *receiver, bool by_program, bool *more);
