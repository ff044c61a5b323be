/* The event loop of the progress thread. */
#include "device/core/progress.h"

#include "device/core/node.h"
#include "device/core/tally.h"

#include <sys/epoll.h>

#define EVENT_BATCH 16

_Alignas(2 * CACHE_LINE) struct loop loop;

static int epoll_fd = -1;
static struct watcher kick = { .fd = -1 };
static struct epoll_event events[EVENT_BATCH];
static int event_count;

int progress_watch(struct watcher *watcher)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watcher };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watcher->fd, &event) ? errno : 0;
}

void progress_unwatch(struct watcher *watcher)
{
	if (epoll_fd >= 0)
		epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watcher->fd, NULL);
	for (int i = 0; i < event_count; i++)
		if (events[i].data.ptr == watcher)
			events[i].data.ptr = NULL;
}

void progress_close(struct watcher *watcher)
{
	if (watcher->fd < 0)
		return;
	progress_unwatch(watcher);
	close(watcher->fd);
	watcher->fd = -1;
}

void progress_note_demand(void)
{
	if (!load_relaxed(&loop.demand))
		store_relaxed(&loop.demand, true);
}

void progress_call(void)
{
	atomic_store(&loop.demand, true);
	tally_add(kick.fd);
}

void progress_start_ticking(struct shard *shard)
{
	atomic_store(&shard->active, true);
	if (!atomic_load(&loop.ticking) && !atomic_exchange(&loop.ticking, true))
		tally_add(kick.fd);
}

static void take_kick(struct watcher *watcher)
{
	eventfd_t count;

	eventfd_read(watcher->fd, &count);
}

int loop_open(void)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	kick = (struct watcher){ eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), take_kick };
	return epoll_fd < 0 || kick.fd < 0 ? errno : progress_watch(&kick);
}

void loop_close(void)
{
	if (epoll_fd >= 0)
		close(epoll_fd);
	epoll_fd = -1;
	progress_close(&kick);
	store_relaxed(&loop.ticking, false);
	for_each_shard(shard)
		store_relaxed(&shard->active, false);
}

bool loop_turn(int timeout_ms)
{
	struct epoll_event first;
	int ready = epoll_wait(epoll_fd, &first, 1, timeout_ms);

	if (ready <= 0)
		return !ready || errno == EINTR;
	if (first.data.ptr == &kick) {
		take_kick(&kick);
		return true;
	}
	/* Asks again under the lock, because a watcher may be freed while the thread waits for it.
	 */
	node_lock();
	event_count = epoll_wait(epoll_fd, events, EVENT_BATCH, 0);
	for (int i = 0; i < event_count; i++) {
		struct watcher *watcher = events[i].data.ptr;

		if (watcher)
			watcher->ready(watcher);
	}
	event_count = 0;
	node_unlock();
	return true;
}
