/* Keeps the set of descriptors, sleeps on it, and reads completion channels. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/cq.h"
#include "engine/engine.h"
#include "engine/events.h"

enum { FD_DOORBELL, FD_ASYNC, FD_CM, FD_CHANNELS };

static int add_to_epoll(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (epoll_fd >= 0 && fd >= 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return fail_errno("cannot add descriptor %d to the engine's epoll set", fd);
	return 0;
}

static struct watched_channel *find_channel(struct waiter *waiter, struct ibv_comp_channel *channel)
{
	for (uint32_t i = 0; i < waiter->channel_count; i++)
		if (waiter->channels[i].verbs == channel)
			return &waiter->channels[i];
	return NULL;
}

int waiter_watch(struct waiter *waiter, struct ibv_comp_channel *channel)
{
	struct watched_channel *watched = find_channel(waiter, channel);
	uint32_t count = waiter->channel_count;
	struct pollfd *fds;
	int error;

	if (watched) {
		watched->users++;
		return 0;
	}
	watched = reallocarray(waiter->channels, count + 1, sizeof(*watched));
	if (!watched)
		return fail_no_memory();
	waiter->channels = watched;
	fds = reallocarray(waiter->fds, FD_CHANNELS + count + 1, sizeof(*fds));
	if (!fds)
		return fail_no_memory();
	waiter->fds = fds;

	watched[count] = (struct watched_channel){ channel, 1, fcntl(channel->fd, F_GETFL) };
	fds[FD_CHANNELS + count] = (struct pollfd){ .fd = channel->fd, .events = POLLIN };
	if ((error = set_nonblocking(channel->fd)) ||
	    (error = add_to_epoll(waiter->epoll_fd, channel->fd)))
		return error;
	waiter->channel_count++;
	return 0;
}

void waiter_unwatch(struct waiter *waiter, struct ibv_comp_channel *channel)
{
	struct watched_channel *watched = find_channel(waiter, channel);
	uint32_t last;

	if (!watched || --watched->users)
		return;
	fcntl(channel->fd, F_SETFL, watched->original_flags);
	if (waiter_is_shared(waiter))
		epoll_ctl(waiter->epoll_fd, EPOLL_CTL_DEL, channel->fd, NULL);
	last = --waiter->channel_count;
	*watched = waiter->channels[last];
	waiter->fds[FD_CHANNELS + (watched - waiter->channels)] = waiter->fds[FD_CHANNELS + last];
}

int waiter_watch_cm(struct waiter *waiter, int fd)
{
	int error = add_to_epoll(waiter->epoll_fd, fd);

	if (!error)
		waiter->fds[FD_CM].fd = fd;
	return error;
}

int waiter_open(struct adv_engine *engine)
{
	struct ibv_context *context = engine->device->info.context;
	struct waiter *waiter = &engine->waiter;
	int error;

	waiter->epoll_fd = -1;
	engine->doorbell.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (engine->doorbell.fd < 0)
		return fail_errno("cannot make the engine's eventfd");
	waiter->own_channel = ibv_create_comp_channel(context);
	if (!waiter->own_channel) {
		error = fail_errno("cannot make a completion channel");
		close(engine->doorbell.fd);
		return error;
	}
	error = waiter_watch(waiter, waiter->own_channel);
	if (error) {
		waiter_close(engine);
		return error;
	}
	waiter->fds[FD_DOORBELL] = (struct pollfd){ .fd = engine->doorbell.fd, .events = POLLIN };
	waiter->fds[FD_CM] = (struct pollfd){ .fd = -1, .events = POLLIN };
	waiter->fds[FD_ASYNC] = (struct pollfd){
		.fd = engine->device->reads_events ? context->async_fd : -1,
		.events = POLLIN,
	};
	return 0;
}

void waiter_close(struct adv_engine *engine)
{
	struct waiter *waiter = &engine->waiter;

	if (waiter_is_shared(waiter)) {
		close(waiter->epoll_fd);
		close(waiter->timer_fd);
	}
	ibv_destroy_comp_channel(waiter->own_channel);
	close(engine->doorbell.fd);
	free(waiter->channels);
	free(waiter->fds);
}

/* One event at a time saves the read that would say EAGAIN; any other keeps it readable. */
static int read_channel(struct adv_engine *engine, struct ibv_comp_channel *channel)
{
	struct ibv_cq *verbs;
	struct adv_cq *cq;
	void *context;

	if (ibv_get_cq_event(channel, &verbs, &context))
		return errno == EAGAIN || errno == EINTR
			       ? 0
			       : fail_errno("cannot read a completion channel");
	cq = cq_find(engine, verbs);
	if (cq)
		cq_note_event(cq);
	else
		ibv_ack_cq_events(verbs, 1);
	return 0;
}

int waiter_consume(struct adv_engine *engine, const struct pollfd *fds)
{
	struct waiter *waiter = &engine->waiter;
	int error = 0;

	if (fds[FD_DOORBELL].revents) {
		eventfd_t rings;

		eventfd_read(engine->doorbell.fd, &rings);
		waiter->kicked = false;
	}
	if (fds[FD_ASYNC].revents)
		events_route(engine->device);
	if (fds[FD_CM].revents)
		doorbell_ring(&engine->doorbell, RING_CM);
	for (uint32_t i = 0; i < waiter->channel_count && !error; i++)
		if (fds[FD_CHANNELS + i].revents)
			error = read_channel(engine, waiter->channels[i].verbs);
	return error;
}

int waiter_sleep(struct adv_engine *engine, uint64_t timeout_ns)
{
	const struct timespec timeout = timespec_from_ns(timeout_ns);
	struct waiter *waiter = &engine->waiter;

	if (ppoll(waiter->fds, FD_CHANNELS + waiter->channel_count, &timeout, NULL) < 0)
		return fail_errno("the engine's sleep ended early");
	return waiter_consume(engine, waiter->fds);
}

int waiter_copy_fds(const struct waiter *waiter, struct pollfd *fds, uint32_t room)
{
	uint32_t count = FD_CHANNELS + waiter->channel_count;

	if (count > room)
		return fail(-ENOSPC, "the engine sleeps on %u descriptors; make room for them",
			    count);
	for (uint32_t i = 0; i < count; i++)
		fds[i] = (struct pollfd){ .fd = waiter->fds[i].fd, .events = POLLIN };
	return (int)count;
}

void waiter_kick(struct adv_engine *engine)
{
	if (!engine->waiter.kicked)
		eventfd_write(engine->doorbell.fd, 1);
	engine->waiter.kicked = true;
}

/* Setting a timerfd also clears an expiry that was not read. */
void waiter_kick_at(struct waiter *waiter, uint64_t deadline_ns)
{
	struct itimerspec setting = { 0 };

	if (deadline_ns == waiter->timer_deadline_ns)
		return;
	if (deadline_ns != UINT64_MAX)
		setting.it_value = timespec_from_ns(deadline_ns);
	timerfd_settime(waiter->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
	waiter->timer_deadline_ns = deadline_ns;
}

int adv_engine_fd(struct adv_engine *engine)
{
	struct waiter *waiter = &engine->waiter;
	int epoll_fd, error;

	if (waiter_is_shared(waiter))
		return waiter->epoll_fd;
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return fail_errno("cannot make the engine's epoll set");
	waiter->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (waiter->timer_fd < 0) {
		error = fail_errno("cannot make the engine's timerfd");
		goto close_epoll;
	}
	error = add_to_epoll(epoll_fd, waiter->timer_fd);
	for (uint32_t i = 0; i < FD_CHANNELS + waiter->channel_count && !error; i++)
		error = add_to_epoll(epoll_fd, waiter->fds[i].fd);
	if (error)
		goto close_timer;

	waiter->epoll_fd = epoll_fd;
	waiter->timer_deadline_ns = UINT64_MAX;
	/* Nothing is armed until the first poll, so ask for that one. */
	waiter_kick(engine);
	return epoll_fd;

close_timer:
	close(waiter->timer_fd);
close_epoll:
	close(epoll_fd);
	return error;
}
