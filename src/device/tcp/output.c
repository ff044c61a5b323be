/*
 * Writing a stream. Headers and short payloads gather in a buffer; one long payload at a time, the
 * bulk, goes to the kernel straight from registered memory.
 */
#include "base/clock.h"
#include "device/tcp/stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GATHERED_BYTES (128 * KIB) /* then the sources wait */
#define MAX_BUFFER_BYTES (64 * MIB) /* only a peer that asks and never reads gets this far */
#define FLUSH_BYTES MIB /* then the lock is let go */
/* A polling program usually replies within this, and its reply then carries the acknowledgement. */
#define CORK_NS (4 * NS_PER_US)

static struct list busy = { &busy, &busy };

size_t extents_to_iovec(const struct extents *memory, uint32_t offset, uint32_t bytes,
			struct iovec *parts)
{
	size_t count = 0;

	for (const struct extent *extent = memory->at; bytes; extent++) {
		uint32_t skipped = min_u32(offset, extent->length);
		uint32_t part = min_u32(extent->length - skipped, bytes);

		if (part)
			parts[count++] = (struct iovec){ extent_bytes(extent) + skipped, part };
		offset -= skipped;
		bytes -= part;
	}
	return count;
}

/* What the peer has sent can still be read, and the reader closes the stream after that. */
static void fail(struct stream *stream, int error)
{
	stream->error = error;
	stream->start = stream->end = stream->bulk_bytes = 0;
	stream->is_blocked = false;
	shutdown(stream->fd, SHUT_RDWR);
}

static void note_busy(struct stream *stream)
{
	if (list_empty(&stream->busy_link))
		list_append(&busy, &stream->busy_link);
	if (stream_has_traffic(stream))
		streams_note_traffic();
}

static bool make_room(struct stream *stream, size_t bytes)
{
	if (unlikely(stream->error))
		return false;
	if (likely(stream->end + bytes <= stream->capacity))
		return true;

	size_t used = stream->end - stream->start;
	size_t capacity = max_u64(2 * (used + bytes), 4 * KIB);
	char *out = used + bytes > (stream->is_stranger ? MIB : MAX_BUFFER_BYTES)
			    ? NULL
			    : malloc(capacity);

	if (!out) {
		fail(stream, ENOBUFS);
		return false;
	}
	if (used)
		memcpy(out, stream->out + stream->start, used);
	free(stream->out);
	stream->out = out;
	stream->capacity = capacity;
	stream->bulk_at -= stream->start;
	stream->start = 0;
	stream->end = used;
	return true;
}

static char *put(struct stream *stream, const struct frame *frame, uint32_t room_bytes)
{
	if (!make_room(stream, FRAME_BYTES + room_bytes))
		return NULL;

	char *header = stream->out + stream->end;

	frame_encode(frame, header);
	stream->end += FRAME_BYTES + room_bytes;
	stream->queued_bytes += FRAME_BYTES + frame->payload_bytes;
	note_busy(stream);
	return header + FRAME_BYTES;
}

char *stream_put(struct stream *stream, const struct frame *frame)
{
	return put(stream, frame, frame->payload_bytes);
}

void stream_put_memory(struct stream *stream, const struct frame *frame,
		       const struct extents *memory, uint32_t offset)
{
	bool copies = frame->payload_bytes <= COPIED_BYTES || extents_are_split(memory);
	char *payload = put(stream, frame, copies ? frame->payload_bytes : 0);

	if (payload && copies) {
		extents_gather(memory, offset, payload, frame->payload_bytes);
	} else if (payload) {
		stream->bulk = *memory;
		stream->bulk_at = stream->end;
		stream->bulk_offset = offset;
		stream->bulk_bytes = frame->payload_bytes;
	}
}

bool stream_has_room(const struct stream *stream)
{
	return !stream->bulk_bytes && stream->end - stream->start < GATHERED_BYTES &&
	       !stream->error;
}

void stream_add_source(struct stream *stream, struct source *source)
{
	if (!list_empty(&source->link) || stream->error)
		return;
	list_append(&stream->sources, &source->link);
	note_busy(stream);
}

void stream_let_go_of_memory(struct stream *stream)
{
	uint32_t bytes = stream ? stream->bulk_bytes : 0;

	if (!bytes || !make_room(stream, bytes))
		return;

	char *place = stream->out + stream->bulk_at;

	memmove(place + bytes, place, stream->end - stream->bulk_at);
	extents_gather(&stream->bulk, stream->bulk_offset, place, bytes);
	stream->end += bytes;
	stream->bulk_bytes = 0;
}

static long write_with_bulk(struct stream *stream)
{
	struct iovec parts[1 + MAX_SGE + 1];
	size_t before = stream->bulk_at - stream->start;
	size_t count = 1 + extents_to_iovec(&stream->bulk, stream->bulk_offset, stream->bulk_bytes,
					    parts + 1);

	parts[0] = (struct iovec){ stream->out + stream->start, before };
	parts[count++] =
		(struct iovec){ stream->out + stream->bulk_at, stream->end - stream->bulk_at };

	long written =
		syscall(SYS_sendmsg, stream->fd,
			&(struct msghdr){ .msg_iov = parts, .msg_iovlen = count }, MSG_NOSIGNAL);

	if (written <= (long)before)
		return written;

	uint32_t of_bulk = (uint32_t)min_u64((size_t)written - before, stream->bulk_bytes);

	stream->bulk_offset += of_bulk;
	stream->bulk_bytes -= of_bulk;
	stream->written_bytes += of_bulk;
	return written - of_bulk;
}

void stream_write(struct stream *stream, bool corks)
{
	if (stream->error || stream->queued_bytes == stream->written_bytes)
		return;

	int saved = errno;
	long written = stream->bulk_bytes
			       ? write_with_bulk(stream)
			       : syscall(SYS_sendto, stream->fd, stream->out + stream->start,
					 stream->end - stream->start,
					 MSG_NOSIGNAL | (corks ? MSG_MORE : 0), NULL, 0);

	if (unlikely(written < 0) && errno != EAGAIN) {
		fail(stream, errno);
	} else {
		stream->start += written < 0 ? 0 : (size_t)written;
		stream->written_bytes += written < 0 ? 0 : (size_t)written;
		stream->corked_ns = corks ? stream->corked_ns ?: clock_now_ns() : 0;
		stream->is_blocked = stream->queued_bytes != stream->written_bytes;
		if (stream->is_blocked)
			stream_await_room(stream, true);
		else
			stream->start = stream->end = 0;
	}
	errno = saved;
}

bool stream_flush(struct stream *stream)
{
	uint64_t start_bytes = stream->written_bytes;

	streams_depth++;
	while (!stream->is_blocked && !stream->error &&
	       stream->written_bytes - start_bytes < FLUSH_BYTES) {
		while (stream_has_room(stream) && !list_empty(&stream->sources)) {
			struct source *source =
				container_of(stream->sources.next, struct source, link);

			list_remove(&source->link);
			if (source->fill(source))
				stream_add_source(stream, source);
		}
		stream_write(stream, false);
		if (list_empty(&stream->sources))
			break;
	}
	streams_depth--;
	return stream->written_bytes != start_bytes;
}

bool streams_flush(bool by_program, bool *moved)
{
	bool more = false;

	list_for_each(link, &busy) {
		struct stream *stream = container_of(link, struct stream, busy_link);

		*moved |= stream_flush(stream);
		if (stream->corked_ns &&
		    (!by_program || clock_now_ns() - stream->corked_ns >= CORK_NS)) {
			socket_set(stream->fd, IPPROTO_TCP, TCP_NODELAY, 1); /* which pushes */
			stream->corked_ns = 0;
		}
		if (stream->is_blocked)
			continue;
		if (!stream->error && (stream->corked_ns || !list_empty(&stream->sources)))
			more = true;
		else
			list_remove(link);
	}
	return more;
}
