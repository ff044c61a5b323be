/*
 * A stream: one TCP connection between two processes, which all their QPs share in both directions.
 * Callers hold the common shard's lock.
 */
#pragma once
#include "base/list.h"
#include "device/core/flow.h"
#include "device/tcp/frame.h"
#include "device/verbs/access.h"

#include <sys/uio.h>

#define FIRST_NODE_PORT 0xf000U /* plus a node's number; above Linux's ephemeral ports */
#define COPIED_BYTES (16U * 1024) /* a longer payload is sent from where it lies */

/* Whoever has frames for a stream waits in line there. */
struct source {
	struct list link;
	bool (*fill)(struct source *source); /* true if it has more than there was room for */
};

/* Where the payload of the frame that is being read goes. */
struct sink {
	/* `payload` is NULL if the bytes have been put where locate() said, as the last never are.
	 */
	void (*take)(struct sink *sink, const char *payload, uint32_t bytes);
	/* The memory of the next `bytes`. False if they are to go through take(). */
	bool (*locate)(struct sink *sink, uint32_t bytes, struct extents *memory, uint32_t *offset);
};

struct stream {
	int fd; /* -1 once it is closed */
	int error; /* why it can no longer be written, or 0 */
	struct list link;
	uint32_t users;
	uint64_t opened_ns;
	struct flow flow; /* the remote address is the one that the peer knows itself by */
	uint32_t node; /* the peer's; 0 until its hello */
	uint16_t dialled_port; /* 0 if it was accepted */
	uint32_t service; /* whose port it leads to, if it is for management datagrams */
	bool is_refused, is_retired; /* that is not the peer's: it never was, or was once */
	bool is_stranger; /* accepted, and it has not yet named a QP rightly */
	bool knows_a_datagram_qp, carries_datagrams;
	bool is_proven; /* accepted, and known to come from the holder of that node's port */
	uint64_t mark; /* of its caller's latest datagram */
	bool is_translated; /* it comes from another address than it says: NAT, or a lie */

	/* output.c. What is unwritten is out[start, bulk_at), the bulk, and out[bulk_at, end). */
	struct list sources, busy_link;
	char *out;
	size_t start, bulk_at, end, capacity;
	struct extents bulk;
	uint32_t bulk_offset, bulk_bytes;
	uint64_t queued_bytes, written_bytes; /* ever */
	uint32_t posts; /* since anything last came in */
	uint64_t corked_ns; /* since when the kernel holds acknowledgements back, or 0 */
	uint64_t full_ns,
		full_at_bytes; /* since when datagrams have waited, with so much written */
	bool is_blocked, awaits_room; /* the socket is full; and epoll will say when it is not */

	/* input.c */
	struct sink *sink; /* NULL to discard */
	uint32_t payload_left, carried_bytes;
	uint32_t receives; /* that this read has completed */
	bool was_bulk;
	char carried[FRAME_BYTES + WHOLE_PAYLOAD_BYTES];
};

static inline uint16_t port_of_node(uint32_t number)
{
	return (uint16_t)(FIRST_NODE_PORT + number);
}

/* Whether it is worth a program's while to poll for what follows. */
static inline bool stream_has_traffic(const struct stream *stream)
{
	return !stream->is_stranger && !stream->service;
}

static inline bool stream_is_open(const struct stream *stream)
{
	return stream && stream->fd >= 0;
}

/* stream.c. This returns 0 or an errno, and needs the node's lock, as does stream_listen(). */
int streams_start(void);
bool streams_are_started(void);
void streams_stop(bool in_child);
/* Takes the socket, also when it fails. A socket of -1 makes a stream that errno has closed. */
struct stream *stream_make(int fd);
/* It is freed once nobody holds it, and not before the next streams_progress(). */
void stream_end(struct stream *stream, int error);
/* Makes `*place` hold that stream, or none. */
void stream_hold(struct stream **place, struct stream *stream);
void stream_await_room(struct stream *stream, bool awaits);
void streams_note_traffic(void);
bool streams_progress(bool by_program, bool *moved);
void streams_attend(bool program_polls);
/* Takes in all that has arrived, unless it is called from within a read or a flush. */
void streams_drain(void);
extern uint32_t streams_depth; /* of those calls */
extern struct list streams; /* the open ones, oldest first */

/* dial.c. On the flow's local address; any number of calls. Returns 0 or an errno. */
int stream_listen(const struct flow *flow, uint16_t port, uint32_t service);
void stream_unlisten(uint32_t service);
bool stream_listens_for(uint32_t service);
/* The stream to that port, which may be a new one, or closed. NULL if memory is short. */
struct stream *stream_dial(const struct flow *flow, uint16_t port, uint32_t service);
void stream_take_hello(struct stream *stream, const struct frame *hello, const char *payload);
/* Crossed dials make two streams. Both ends prefer one, so that a reply can carry an ACK. */
bool stream_is_preferred(const struct stream *stream);
/* For a stream of connected QPs, whose own time-outs say when a peer is gone. */
void stream_outlast_outages(const struct stream *stream);
/* Whether the peer's kernel has stopped acknowledging, which that of a stopped process has not. */
bool stream_is_unheard(const struct stream *stream);
/* Has tcp_tick() called in a tenth of a second, under the node's lock. */
void dial_start_timer(void);
void dial_stop(void);

/* output.c. Adds a frame, and returns room for its payload; NULL if the stream has failed. */
char *stream_put(struct stream *stream, const struct frame *frame);
/* The same with a payload. A long one needs stream_has_room(), and is read when its turn comes. */
void stream_put_memory(struct stream *stream, const struct frame *frame,
		       const struct extents *memory, uint32_t offset);
bool stream_has_room(const struct stream *stream);
void stream_add_source(struct stream *stream, struct source *source);
/* Copies what is still to be read from the program's memory. */
void stream_let_go_of_memory(struct stream *stream);
/* Writes what has been put, and lets no source add to it. */
void stream_write(struct stream *stream, bool corks);
/* Lets the sources have their turns, and writes. True if anything left. */
bool stream_flush(struct stream *stream);
/* Does so for all streams that have anything. True if some still do, and have room for it. */
bool streams_flush(bool by_program, bool *moved);
size_t extents_to_iovec(const struct extents *memory, uint32_t offset, uint32_t bytes,
			struct iovec *parts);

/* input.c: reads once or a few times. True if there was anything. */
bool stream_read(struct stream *stream, bool by_program);

/* mad.c */
void tcp_take_mad(struct stream *stream, const struct frame *frame, const char *payload);

/* Hooks, which tcp.c fills. Unless the payload is whole, only the sink that is returned sees it. */
struct sink *tcp_dispatch(struct stream *stream, const struct frame *frame, const char *payload);
void tcp_send_acks(void);
/* These two return true to be called again. */
bool tcp_tick(uint64_t now_ns);
bool tcp_check_datagrams(uint64_t now_ns);
