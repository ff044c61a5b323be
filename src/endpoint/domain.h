/* The inside of a domain and of what is made in it. One lock guards all of it. */
#pragma once
#include <pthread.h>

#include "base/biased_lock.h"
#include "endpoint/verbs_port.h"

struct adv_domain {
	struct biased_lock lock;
	struct adv_engine *engine;
	struct list endpoints;
	_Atomic uint32_t visits; /* polls by the program; the stand-in reads it without the lock */
	uint32_t polls; /* since the timers were looked at */
	_Atomic bool overdue; /* the stand-in says that it is time for that, whatever the count */
	bool skipped; /* the last pass left the engine out */
	bool changed; /* something has happened that a sleeper may be waiting for */
	uint32_t audience; /* sleepers, and beacons */

	/* One sleeper, the watcher, waits for the device and for `bell_fd`; others for `news`. */
	bool watched, bell_rung;
	int bell_fd;
	uint32_t followers;
	_Atomic uint32_t news;
	struct list beacons;

	pthread_t stand_in;
	_Atomic uint32_t summons; /* counts hand-overs; any thread writes it */
	_Atomic bool stopping;

	uint64_t spin_ns;
	uint32_t objects;
	struct index regions;
};

/* A descriptor that is readable while its queue or counter has news. */
struct beacon {
	bool (*has_news)(const struct beacon *beacon);
	int fd; /* -1 until it is asked for */
	bool readable;
	struct list node; /* in the domain, once it has a descriptor */
};

struct adv_queue {
	struct adv_domain *domain;
	struct results results;
	uint32_t users;
	uint32_t waiters, wakes;
	bool wake_pending;
	struct beacon beacon;
};

struct adv_counter {
	struct adv_domain *domain;
	struct adv_counts counts;
	struct adv_counts known; /* to the program */
	uint32_t users;
	struct beacon beacon;
};

struct adv_endpoint {
	struct adv_domain *domain;
	struct list node;
	struct protocol protocol;
	struct port port;
	struct listener listener;
	struct adv_endpoint_options options;
};

/* Wakes the sleepers if anything has changed, and brings the beacons up to date. */
void domain_announce(struct adv_domain *domain);

static inline void domain_enter(struct adv_domain *domain)
{
	biased_lock_take(&domain->lock);
}

static inline void domain_leave(struct adv_domain *domain)
{
	if (unlikely(domain->audience))
		domain_announce(domain);
	biased_lock_drop(&domain->lock);
}

/* Moves the traffic once, on behalf of the program. */
void domain_poll(struct adv_domain *domain);

/* Moves it until `is_over`, letting go of the lock meanwhile. 0, -ETIMEDOUT or -EINTR. */
int domain_wait(struct adv_domain *domain, uint64_t timeout_ns, bool (*is_over)(void *subject),
		void *subject);

/* The thread that stands in for the program. */
void *domain_stand_in(void *argument);

/* Counts one more object; or one less, unless `*users` says that it is in use. */
void domain_adopt(struct adv_domain *domain);
int domain_disown(struct adv_domain *domain, const uint32_t *users, struct beacon *beacon);
