/*
 * Reading a stream, and cutting it into frames. Short frames pass through a buffer; the kernel puts
 * the body of a long payload straight into registered memory.
 */
#include "device/tcp/stream.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BUFFER_BYTES (128U * 1024)
#define AFTER_BULK_BYTES 1024U /* more bulk is likely, and what is read ahead has to be copied */
#define TAIL_BYTES 64U /* of a payload; they come together, for write_in_order() */
#define READS 4 /* in a row, while each gets all that it asks for */
#define CORKED_RECEIVES 2U

/* Returns how many of the bytes it has used. The rest are too few to act on. */
static uint32_t parse(struct stream *stream, const char *bytes, uint32_t length)
{
	const char *at = bytes, *end = bytes + length;

	while (stream_is_open(stream)) {
		uint32_t available = (uint32_t)(end - at);

		if (!stream->payload_left) {
			struct frame frame;

			if (available < FRAME_BYTES)
				break;
			if (!frame_decode(&frame, at)) {
				stream_end(stream, EPROTO);
				break;
			}
			available -= FRAME_BYTES;
			stream->was_bulk = frame.payload_bytes > COPIED_BYTES;
			if (frame.payload_bytes <= WHOLE_PAYLOAD_BYTES &&
			    available < frame.payload_bytes)
				break;
			at += FRAME_BYTES;
			stream->payload_left = frame.payload_bytes;
			stream->sink = tcp_dispatch(stream, &frame, at);
		}

		uint32_t part = stream->payload_left;

		if (available < part &&
		    !(part = min_u32(available, part - min_u32(part, TAIL_BYTES))))
			break;
		stream->payload_left -= part;
		if (stream->sink)
			stream->sink->take(stream->sink, at, part);
		if (!stream->payload_left)
			stream->sink = NULL;
		at += part;
	}
	return stream_is_open(stream) ? (uint32_t)(at - bytes) : length;
}

/* Returns the bytes that it read, and sets `*is_full` if more may be waiting. */
static long read_once(struct stream *stream, bool *is_full)
{
	static _Alignas(CACHE_LINE) char buffer[sizeof(stream->carried) + BUFFER_BYTES];
	struct iovec parts[MAX_SGE + 1];
	struct extents memory;
	struct sink *sink = stream->sink;
	uint32_t held = stream->carried_bytes, direct = 0, offset = 0;
	size_t count = 0;

	if (sink && !held && stream->payload_left > WHOLE_PAYLOAD_BYTES &&
	    sink->locate(sink, stream->payload_left - TAIL_BYTES, &memory, &offset) &&
	    !extents_are_split(&memory)) {
		direct = stream->payload_left - TAIL_BYTES;
		count = extents_to_iovec(&memory, offset, direct, parts);
	}

	bool expects_bulk = stream->was_bulk && (direct || stream->payload_left <= TAIL_BYTES);
	uint32_t ahead = expects_bulk ? AFTER_BULK_BYTES : BUFFER_BYTES;

	parts[count++] = (struct iovec){ buffer + held, ahead };

	long length =
		direct ? syscall(SYS_recvmsg, stream->fd,
				 &(struct msghdr){ .msg_iov = parts, .msg_iovlen = count }, 0)
		       : syscall(SYS_recvfrom, stream->fd, buffer + held, ahead, 0, NULL, NULL);

	*is_full = length == (long)direct + ahead;
	if (length <= 0)
		return length;
	direct = min_u32(direct, (uint32_t)length);
	if (direct) {
		stream->payload_left -= direct;
		sink->take(sink, NULL, direct);
	}
	memcpy(buffer, stream->carried, held);
	held += (uint32_t)length - direct;

	uint32_t used = parse(stream, buffer, held);

	stream->carried_bytes = held - used;
	memcpy(stream->carried, buffer + used, held - used);
	return length;
}

bool stream_read(struct stream *stream, bool by_program)
{
	bool is_full = true, moved = false;

	stream->receives = 0;
	streams_depth++;
	for (int i = 0; i < READS && is_full && stream_is_open(stream); i++) {
		long length = read_once(stream, &is_full);

		if (length < 0 && errno == EAGAIN)
			break;
		if (length <= 0)
			stream_end(stream, length ? errno : ECONNRESET);
		moved = true;
	}
	streams_depth--;
	if (!moved)
		return false;

	uint64_t queued_bytes = stream->queued_bytes;

	stream->posts = 0;
	/*
	 * Acknowledgements go to the kernel before the program sees a completion, so that they
	 * leave even if it calls _exit. The kernel may hold them for the program's reply.
	 */
	tcp_send_acks();
	if (by_program && stream->receives - 1 < CORKED_RECEIVES &&
	    queued_bytes == stream->written_bytes && list_empty(&stream->sources))
		stream_write(stream, true);
	else
		stream_flush(stream);
	return true;
}
