/* The descriptors that an engine sleeps on, and the one that it shares with the user's loop. */
#pragma once
#include <adverb/engine.h>
#include <poll.h>

#include "base/util.h"

struct watched_channel {
	struct ibv_comp_channel *verbs;
	uint32_t users;
	int original_flags; /* of its descriptor, to restore for the program that it belongs to */
};

struct waiter {
	int epoll_fd; /* what adv_engine_fd() gave, or -1 */
	int timer_fd;
	uint64_t timer_deadline_ns;
	bool kicked; /* we wrote to our own doorbell, and have not read it since */
	struct ibv_comp_channel *own_channel;
	uint32_t channel_count;
	struct watched_channel *channels;
	struct pollfd *fds; /* the doorbell, asynchronous events, librdmacm, then the channels */
};

int waiter_open(struct adv_engine *engine);
void waiter_close(struct adv_engine *engine);

/* Counted: a channel is watched for as long as any of its CQs is the engine's. */
int waiter_watch(struct waiter *waiter, struct ibv_comp_channel *channel);
void waiter_unwatch(struct waiter *waiter, struct ibv_comp_channel *channel);

/* The event channel of librdmacm, for the rest of the engine's life. */
int waiter_watch_cm(struct waiter *waiter, int fd);

/* Sleeps until a descriptor is readable, and consumes what made it so. 0 or a negative errno. */
int waiter_sleep(struct adv_engine *engine, uint64_t timeout_ns);

/* The same in two steps, for a caller that polls the descriptors itself. */
int waiter_copy_fds(const struct waiter *waiter, struct pollfd *fds, uint32_t room);
int waiter_consume(struct adv_engine *engine, const struct pollfd *fds);

/* Make the shared descriptor readable: now, or at a time (UINT64_MAX: never). */
void waiter_kick(struct adv_engine *engine);
void waiter_kick_at(struct waiter *waiter, uint64_t deadline_ns);

static inline bool waiter_is_shared(const struct waiter *waiter)
{
	return waiter->epoll_fd >= 0;
}
