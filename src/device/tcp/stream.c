/* The streams of a process, and which of them is read when. */
#include "device/tcp/stream.h"

#include "base/clock.h"
#include "device/core/mad.h"
#include "device/core/receiver.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EVENT_BATCH 16
#define HOT_READS 4U /* in a row from one stream, after which it is read without asking epoll */
#define HOT_TURNS 16U /* but for one turn in so many */
#define DRAIN_ROUNDS 64
#define LINGER_NS (200 * NS_PER_MS) /* at the end, for output that the socket has not yet taken */

struct list streams = { &streams, &streams };
uint32_t streams_depth;

static struct list unused = { &unused, &unused };
static struct receiver receiver = { .socket.fd = -1 }; /* of an epoll with all the streams */
static struct stream *hot;
static uint32_t hot_reads, turns;
static bool is_program;

static bool read_stream(struct stream *stream)
{
	if (!stream_read(stream, is_program))
		return false;
	if (!stream_has_traffic(stream))
		return true;
	hot_reads = stream == hot ? hot_reads + (hot_reads < HOT_READS) : 0;
	hot = stream_is_open(stream) ? stream : NULL;
	receiver.stirred = true;
	return true;
}

static bool read_ready_streams(void)
{
	struct epoll_event events[EVENT_BATCH];
	/* Raw, as are all calls on a stream, because the wrappers can cancel a thread. */
	long count = syscall(SYS_epoll_pwait, receiver.socket.fd, events, EVENT_BATCH, 0, NULL, 0);

	for (long i = 0; i < count; i++) {
		struct stream *stream = events[i].data.ptr;

		if (events[i].events & EPOLLOUT) {
			stream_await_room(stream, stream->is_blocked);
			stream->is_blocked = false;
			receiver.stirred |= stream_has_traffic(stream);
		}
		if (events[i].events & ~EPOLLOUT)
			read_stream(stream);
	}
	return count > 0;
}

static bool read_streams(uint64_t *now_ns)
{
	int saved = errno;
	bool moved = hot && hot_reads == HOT_READS && !hot->is_blocked && !receiver.readable &&
				     ++turns % HOT_TURNS
			     ? read_stream(hot)
			     : read_ready_streams();

	errno = saved;
	*now_ns = clock_now_ns();
	return moved;
}

void streams_drain(void)
{
	if (streams_depth)
		return;
	is_program = false;
	for (int i = 0; i < DRAIN_ROUNDS && !list_empty(&streams) && read_ready_streams(); i++)
		progress_defer(COMMON_SHARD);
}

static void free_unused(void)
{
	list_for_each(link, &unused)
		free(container_of(link, struct stream, link));
	list_init(&unused);
}

bool streams_progress(bool by_program, bool *moved)
{
	bool more = false;

	is_program = by_program;
	*moved |= receiver_poll(&receiver, by_program, &more);
	more |= streams_flush(by_program, moved);
	free_unused();
	return more;
}

void streams_attend(bool program_polls)
{
	receiver_attend(&receiver, program_polls);
}

void streams_note_traffic(void)
{
	receiver_note_traffic(&receiver);
}

void stream_await_room(struct stream *stream, bool awaits)
{
	struct epoll_event event = { EPOLLIN | (awaits ? EPOLLOUT : 0), { .ptr = stream } };

	if (awaits != stream->awaits_room)
		epoll_ctl(receiver.socket.fd, EPOLL_CTL_MOD, stream->fd, &event);
	stream->awaits_room = awaits;
}

struct stream *stream_make(int fd)
{
	int error = errno;
	struct stream *stream = calloc(1, sizeof(*stream));
	struct epoll_event event = { EPOLLIN, { .ptr = stream } };

	if (!stream) {
		syscall(SYS_close, fd);
		return NULL;
	}
	stream->fd = fd;
	stream->opened_ns = clock_now_ns();
	list_init(&stream->sources);
	list_init(&stream->busy_link);
	list_append(&streams, &stream->link);
	if (fd < 0 || epoll_ctl(receiver.socket.fd, EPOLL_CTL_ADD, fd, &event))
		stream_end(stream, fd < 0 ? error : errno);
	return stream;
}

void stream_end(struct stream *stream, int error)
{
	/* By itself, since a child that is about to call exec may share the socket. */
	epoll_ctl(receiver.socket.fd, EPOLL_CTL_DEL, stream->fd, NULL);
	syscall(SYS_close, stream->fd);
	stream->fd = -1;
	stream->error = stream->error ?: error;
	stream->sink = NULL;
	stream->bulk_bytes = 0;
	free(stream->out);
	stream->out = NULL;
	hot = hot == stream ? NULL : hot;
	list_for_each(link, &stream->sources)
		list_remove(link);
	list_remove(&stream->busy_link);
	list_remove(&stream->link);
	if (!stream->users)
		list_append(&unused, &stream->link);
	if (stream->service && streams_are_started())
		cm_note_closed_stream(stream->flow.stream_id);
}

void stream_hold(struct stream **place, struct stream *stream)
{
	struct stream *old = *place;

	if (stream && !stream->users++ && !stream_is_open(stream))
		list_remove(&stream->link);
	if (old && !--old->users && !stream_is_open(old))
		list_append(&unused, &old->link);
	*place = stream;
}

bool streams_are_started(void)
{
	return receiver.socket.fd >= 0;
}

int streams_start(void)
{
	if (streams_are_started())
		return 0;

	int fd = epoll_create1(EPOLL_CLOEXEC);
	int error = fd < 0 ? errno : receiver_open(&receiver, fd, read_streams);

	if (error)
		syscall(SYS_close, fd);
	return error;
}

/* Datagrams that have completed may still lie here. Closing on unread input would lose them too. */
static void finish_writing(void)
{
	uint64_t deadline_ns = clock_now_ns() + LINGER_NS;

	list_for_each(link, &streams) {
		struct stream *stream = container_of(link, struct stream, link);
		struct pollfd room = { .fd = stream->fd, .events = POLLOUT };

		for (stream_write(stream, false);
		     stream->is_blocked && !stream->users && clock_now_ns() < deadline_ns;
		     stream_write(stream, false))
			syscall(SYS_ppoll, &room, 1, &(struct timespec){ 0, NS_PER_MS }, NULL, 0);
		syscall(SYS_recvfrom, stream->fd, NULL, INT32_MAX, MSG_TRUNC, NULL, NULL);
	}
}

static __attribute__((destructor)) void finish_writing_at_exit(void)
{
	if (load_relaxed(&COMMON_SHARD->has_sockets) && node_try_lock()) {
		finish_writing();
		node_unlock();
	}
}

void streams_stop(bool in_child)
{
	int fd = receiver.socket.fd;

	if (fd < 0)
		return;
	if (!in_child)
		finish_writing();
	receiver_close(&receiver); /* first, since a child shares the epoll */
	syscall(SYS_close, fd);
	list_for_each(link, &streams)
		stream_end(container_of(link, struct stream, link), ESHUTDOWN);
	free_unused();
}
