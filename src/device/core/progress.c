/*
 * The progress thread. It has three gaits, which peers read as the node's `attention`:
 * asleep until called; napping, while the program polls and needs only a stand-in; and awake,
 * spinning for a moment after serving a peer, in case more requests follow.
 */
#include "device/core/progress.h"

#include "base/clock.h"
#include "device/core/node.h"
#include "device/core/tally.h"
#include "device/core/thread.h"
#include "device/roce/roce.h"
#include "device/roce/wire.h"
#include "device/shm/shm.h"
#include "device/verbs/sq.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LINGER_NS (100 * NS_PER_US)
#define MAX_LINGER_SKIPS 64U

enum {
	TICK_MS = 1,
	LONG_NAP_MS = 4, /* while the program's polls do all the work */
	SLOW_TICK_MS = 16, /* once waiting work has stood still for QUICK_TICKS */
	QUICK_TICKS = 64,
	EVENT_BATCH = 16,
	POLL_RETRIES = 32, /* waiting QPs that one poll retries */
};

static struct progress {
	pthread_t thread;
	bool running, stopping;
	int epoll_fd;
	struct watcher kick;
	bool ticking; /* the thread will look again within LONG_NAP_MS */
	/* Set by a poll that retried the waiting work; cleared by the thread. */
	_Atomic bool served;
	bool demand; /* since the thread last looked */
	bool handed_over; /* likewise */
	bool deferred; /* since the last retry began */
	bool unattended;
	uint32_t still_ticks;
	uint32_t linger_skips, linger_penalty;
	struct epoll_event events[EVENT_BATCH];
	int event_count;
} progress = { .epoll_fd = -1, .kick.fd = -1 };

int progress_watch(struct watcher *watcher)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watcher };

	return epoll_ctl(progress.epoll_fd, EPOLL_CTL_ADD, watcher->fd, &event) ? errno : 0;
}

void progress_unwatch(struct watcher *watcher)
{
	if (progress.epoll_fd >= 0)
		epoll_ctl(progress.epoll_fd, EPOLL_CTL_DEL, watcher->fd, NULL);
	for (int i = 0; i < progress.event_count; i++)
		if (progress.events[i].data.ptr == watcher)
			progress.events[i].data.ptr = NULL;
}

void progress_close(struct watcher *watcher)
{
	if (watcher->fd < 0)
		return;
	progress_unwatch(watcher);
	close(watcher->fd);
	watcher->fd = -1;
}

static void take_kick(struct watcher *kick)
{
	eventfd_t count;

	eventfd_read(kick->fd, &count);
}

void progress_defer(void)
{
	store_relaxed(&node.restless, true);
	progress.demand = progress.deferred = true;
	if (!progress.ticking) {
		progress.ticking = true;
		tally_add(progress.kick.fd);
	}
}

void progress_note_demand(void)
{
	progress.demand = true;
}

bool progress_is_unattended(void)
{
	return progress.unattended;
}

/* Retries up to `limit` waiting QPs, and the links' own leftovers. True if anything moved. */
static bool retry_waiting(uint32_t limit)
{
	bool moved = false;

	progress.deferred = false;

	bool unfinished = roce_progress(limit == POLL_RETRIES, &moved);

	moved |= sq_retry_waiting(limit);
	unfinished |= shm_retry(&moved);
	store_relaxed(&node.restless,
		      unfinished || progress.deferred || !list_empty(&node.waiting));
	return moved;
}

void progress_poll(struct cq *cq, uint32_t wanted)
{
	if (wanted)
		shm_receive(cq, wanted);
	if (unlikely(load_relaxed(&node.restless))) {
		if (!load_relaxed(&progress.served))
			store_relaxed(&progress.served, true);
		retry_waiting(POLL_RETRIES);
	}
}

void progress_hand_over(void)
{
	progress.handed_over = true;
	wire_attend(false);
	if (load_relaxed(&node.tables->attention) == ATTENTION_NAPPING)
		store_relaxed(&node.tables->attention, ATTENTION_ASLEEP);
	full_fence(); /* pairs with those in link_call() and shm_announce() */
	shm_receive_all();
	if (load_relaxed(&node.restless))
		retry_waiting(UINT32_MAX);
}

static bool work(void)
{
	bool moved = shm_receive_all();

	return retry_waiting(UINT32_MAX) || moved;
}

static bool program_polls(void)
{
	return atomic_exchange_explicit(&node.polled, false, memory_order_relaxed);
}

/*
 * Spins while requests keep coming, since waking costs as much as a hundred of them. Spinning may
 * keep the very program that would send the next one off its CPU, so it is done ever more rarely
 * while it does not pay.
 */
static void linger(void)
{
	if (progress.linger_skips) {
		progress.linger_skips--;
		return;
	}

	uint64_t start_ns = clock_now_ns(), last_ns = start_ns, now_ns = start_ns;
	bool paid = false;

	store_relaxed(&node.tables->attention, ATTENTION_AWAKE);
	/* Leaves once a tick to serve the sockets. */
	while (now_ns - last_ns < LINGER_NS && now_ns - start_ns < TICK_MS * NS_PER_MS &&
	       !load_relaxed(&node.polled)) {
		node_unlock();
		while (!shm_has_news() && !load_relaxed(&node.restless) &&
		       clock_now_ns() - last_ns < LINGER_NS)
			cpu_relax();
		node_lock();

		bool moved = work();

		now_ns = clock_now_ns();
		if (moved)
			last_ns = now_ns;
		paid |= moved;
	}
	progress.linger_penalty =
		paid ? 0 : min_u32(progress.linger_penalty * 2 + 1, MAX_LINGER_SKIPS);
	progress.linger_skips = progress.linger_penalty;
	progress.demand = now_ns - last_ns < LINGER_NS && !load_relaxed(&node.polled);
}

/* One look at everything. Returns how long to sleep afterwards, in milliseconds. */
static int look(void)
{
	bool polled = program_polls(), sleeps = progress.handed_over;

	progress.handed_over = false;
	progress.ticking = true;
	if (polled && !sleeps && (progress.demand || load_relaxed(&node.restless))) {
		progress.demand = false;
		store_relaxed(&node.tables->attention, ATTENTION_NAPPING);
		shm_receive_neglected();
		retry_waiting(UINT32_MAX);
		wire_attend(true);
		return TICK_MS;
	}

	progress.demand = false;

	bool moved = work();

	/* A program that has just been sent an event needs the CPU more. */
	if (moved && progress.demand && !sleeps) {
		progress.demand = false;
		linger();
		if (progress.demand)
			return 0;
	}
	store_relaxed(&node.tables->attention, ATTENTION_ASLEEP);
	full_fence(); /* pairs with the one in link_call() */
	wire_attend(false);
	progress.unattended = true;

	bool unfinished = work();

	progress.unattended = false;
	if (unfinished)
		return 0;
	progress.still_ticks = moved ? 0 : progress.still_ticks + 1;
	if (!load_relaxed(&node.restless))
		progress.still_ticks = 0;
	else if (progress.still_ticks < QUICK_TICKS)
		return TICK_MS;
	progress.ticking = false;
	return progress.still_ticks ? SLOW_TICK_MS : -1;
}

/* Asks again under the lock, because a watcher may be freed while the thread waits for that. */
static void serve_watchers(void)
{
	progress.event_count = epoll_wait(progress.epoll_fd, progress.events, EVENT_BATCH, 0);
	for (int i = 0; i < progress.event_count; i++) {
		struct watcher *watcher = progress.events[i].data.ptr;

		if (watcher)
			watcher->ready(watcher);
	}
	progress.event_count = 0;
}

/* Without the lock, which is dear to take from a program that is busy with it. */
static bool is_needless(void)
{
	return atomic_exchange_explicit(&progress.served, false, memory_order_relaxed) &&
	       load_relaxed(&node.tables->attention) == ATTENTION_NAPPING && !shm_has_news();
}

static void run(void)
{
	for (int timeout_ms = -1;;) {
		struct epoll_event event;
		int ready = epoll_wait(progress.epoll_fd, &event, 1, timeout_ms);

		/* The program has closed our descriptors: nothing can reach this node any more. */
		if (ready < 0 && errno != EINTR)
			return;
		if (!ready && timeout_ms && is_needless()) {
			timeout_ms = (int)min_u32((uint32_t)timeout_ms + 1, LONG_NAP_MS);
			continue;
		}
		node_lock();
		if (progress.stopping) {
			node_unlock();
			return;
		}
		if (ready > 0)
			serve_watchers();
		timeout_ms = look();
		node_unlock();
	}
}

int progress_start(void)
{
	if (progress.running)
		return 0;
	progress.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	progress.kick = (struct watcher){ eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), take_kick };

	int error = progress.epoll_fd < 0 || progress.kick.fd < 0 ? errno
								  : progress_watch(&progress.kick);

	if (!error)
		error = thread_start(&progress.thread, run);
	if (error)
		progress_forget();
	progress.running = !error;
	return error;
}

void progress_stop(void)
{
	if (!progress.running)
		return;
	node_lock();
	progress.stopping = true;
	tally_add(progress.kick.fd);
	node_unlock();
	pthread_join(progress.thread, NULL);
}

void progress_forget(void)
{
	if (progress.epoll_fd >= 0)
		close(progress.epoll_fd);
	if (progress.kick.fd >= 0)
		close(progress.kick.fd);
	progress = (struct progress){ .epoll_fd = -1, .kick.fd = -1 };
	store_relaxed(&node.restless, false);
}
