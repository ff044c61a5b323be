/* An operation of ours or of a peer's, from its start until no packet needs its memory. */
#pragma once
#include "endpoint/protocol/iov.h"
#include "endpoint/protocol/session.h"

/* Beside enum adv_operation_flags. */
enum operation_marks {
	MARK_FINISHED = 1 << 16,
	MARK_ON_SENT = 1 << 17, /* finished by the first transmission of its last packet */
	MARK_ON_ACKED = 1 << 18, /* finished by the acknowledgement of all its packets */
	MARK_AWAITED = 1 << 19, /* in the protocol's index */
	MARK_HELD = 1 << 20, /* its bytes are with the sender, which waits for a grant */
	MARK_SINK = 1 << 21, /* takes PACKET_DATA or PACKET_PLACED */
	MARK_OWES_RESULT = 1 << 22,
	MARK_UNEXPECTED = 1 << 23, /* a message, not yet a receive */
	MARK_CLAIMED = 1 << 24,
	MARK_PEERS = 1 << 25, /* the peer began it, and chose its id */
	MARK_PART = 1 << 26, /* of a multi-receive */
	MARK_LONG_WRITE = 1 << 27, /* later requests wait for it */
};

#define RESULT_FLAGS (ADV_OP_TAGGED | ADV_OP_DATA | ADV_OP_MULTI | ADV_OP_ATOMIC)

/* What only long transfers and peers' operations on regions need. */
struct bulk {
	struct region *regions[ADV_IOV_MAX];
	struct port_pin *pins[ADV_IOV_MAX];
	struct adv_span windows[ADV_IOV_MAX]; /* the peer's, while the lane writes to them */
	bool pinned;
	bool window_open; /* the pins are for the peer to write to */
	struct lane *lane; /* in whose queue it is, by `match.node` */
};

struct operation {
	struct match_item match; /* holds its peer */
	void *context;
	uint32_t flags;
	uint8_t kind; /* enum adv_result_kind */
	uint8_t iov_count;
	uint8_t status; /* enum status, for a peer's write */
	uint32_t holds; /* flights; for a multi-receive, its parts */
	int error; /* of a claimed message, to report later */
	uint64_t room; /* of its memory */
	uint64_t length; /* of the transfer, which for a receive may be more */
	uint64_t moved;
	uint64_t data; /* of a multi-receive: the least that is worth keeping */
	struct session *session; /* NULL unless the peer's failure would end it */
	struct bulk *bulk;
	union {
		void *copy; /* `room` bytes of our own, to which `iov` then points */
		struct operation *whole; /* with MARK_PART */
	};
	struct iovec iov[ADV_IOV_MAX];
	struct list session_node;
	struct index_entry entry; /* its key is the id, awaited or not */
};

_Static_assert(sizeof(struct operation) <= ITEM_OWNER_BYTES,
	       "a byte more would take twice the room");

static inline struct operation *operation_of(struct match_item *item)
{
	return container_of(item, struct operation, match);
}

static inline struct operation *operation_at(struct list *match_node)
{
	return container_of(match_node, struct operation, match.node);
}

/* Counts an outcome, and returns where to describe it; NULL if it is not to be. */
static inline struct adv_result *report(struct protocol *protocol, enum adv_result_kind kind,
					uint32_t flags, int error)
{
	struct adv_counts *counts = protocol->config.counters[kind];
	struct results *queue = protocol->config.queues[kind];

	if (unlikely(counts) && !(flags & ADV_OP_PEEK))
		++*(error ? &counts->failures : &counts->successes);
	if (queue && (error || !(flags & ADV_OP_QUIET)))
		return results_add(queue);
	results_release(queue);
	return NULL;
}

/* With no memory and no promise of a result. NULL if memory is out. */
static inline struct operation *operation_take(struct protocol *protocol, enum adv_result_kind kind,
					       uint32_t flags, struct peer *peer)
{
	struct operation *operation = stock_take(&protocol->stock, sizeof(*operation));

	if (unlikely(!operation))
		return NULL;
	operation->match.tag = 0;
	operation->match.peer = peer;
	if (peer)
		peer->holds++;
	operation->context = NULL;
	operation->flags = flags;
	operation->kind = (uint8_t)kind;
	operation->iov_count = operation->status = 0;
	operation->holds = 0;
	operation->error = 0;
	operation->room = operation->length = operation->moved = operation->data = 0;
	operation->match.lost_bytes = 0;
	operation->session = NULL;
	operation->bulk = NULL;
	operation->copy = NULL;
	return operation;
}

/* The same with a promise, which operation_finish() keeps and operation_abandon() takes back. */
static inline struct operation *operation_begin(struct protocol *protocol,
						enum adv_result_kind kind, uint32_t flags,
						struct peer *peer)
{
	struct operation *operation;

	if (unlikely(!results_promise(protocol->config.queues[kind])))
		return NULL;
	operation = operation_take(protocol, kind, flags, peer);
	if (unlikely(!operation))
		results_release(protocol->config.queues[kind]);
	return operation;
}

static inline void operation_set_memory(struct operation *operation, const struct iovec *iov,
					uint32_t count, uint64_t bytes)
{
	operation->iov[0] = count ? iov[0] : (struct iovec){ 0 };
	for (uint32_t i = 1; i < count; i++)
		operation->iov[i] = iov[i];
	operation->iov_count = (uint8_t)count;
	operation->room = bytes;
}

static inline int operation_explain_shortage(void)
{
	error_set_literal("too many results are outstanding, or memory is out; read the queues");
	return -EAGAIN;
}

/* operation.c */

/* Makes the failure of the session end it. */
void operation_tie(struct operation *operation, struct session *session);
void operation_untie(struct operation *operation);

/* Lets replies find it, by the id in `entry.key`. */
void operation_await(struct operation *operation);
struct operation *operation_find(struct session *session, const struct packet *reply);

/* Makes a send that would have been reported sooner wait for its receive. */
void operation_keep_for_match(struct operation *operation);

/* Allocates `copy`. False if memory is out. */
bool operation_reserve_copy(struct protocol *protocol, struct operation *operation);

/* Moves its bytes into `copy`, after which the memory that it was given is not touched. */
void operation_detach(struct operation *operation);

/* Reports it, and frees it unless a flight still needs it. */
void operation_finish(struct protocol *protocol, struct operation *operation, int error);
void operation_abandon(struct protocol *protocol, struct operation *operation);
void operation_free(struct protocol *protocol, struct operation *operation);

/* A flight of it has gone for the first time, and was its last; or has been acknowledged. */
void operation_note_sent(struct protocol *protocol, struct operation *operation);
void operation_note_acked(struct protocol *protocol, struct operation *operation);

/* Takes the bytes that came with a request, and waits for any others. */
void operation_fill(struct session *session, struct operation *operation,
		    const struct packet *packet);

/* All of a sink's bytes have come. */
void operation_filled(struct session *session, struct operation *operation);
void operation_send_result(struct session *session, uint64_t id, enum status status);
enum verdict operation_take_more(struct session *session, const struct packet *packet);
enum verdict operation_take_result(struct session *session, const struct packet *packet);

/* receive.c */

enum verdict receive_message(struct session *session, const struct packet *packet);

/* An unexpected message has lost its sender. */
void receive_orphan(struct protocol *protocol, struct operation *message, int error);

/* Whether the result of this part of a multi-receive is the last, in which case the whole is gone.
 */
bool receive_end_part(struct protocol *protocol, struct operation *whole);

/* Ends all receives and drops all messages. */
void receive_clear(struct protocol *protocol, int error);

/* target.c */

/* Counts a write, once in each of these regions. */
void target_count(struct region *const regions[ADV_IOV_MAX]);
enum verdict target_write(struct session *session, const struct packet *packet);
enum verdict target_read(struct session *session, const struct packet *packet);
enum verdict target_atomic(struct session *session, const struct packet *packet);

/* bulk.c */

bool bulk_attach(struct protocol *protocol, struct operation *operation);
void bulk_release(struct protocol *protocol, struct operation *operation);

/* Makes it a sink, and offers its memory in the packet if a lane could bring the bytes. */
void bulk_expect(struct operation *operation, struct packet *packet);
void bulk_grant(struct operation *operation);

/* Registers a source, if a lane could take its bytes. */
void bulk_prepare(struct operation *operation);

/* Sends its bytes: through the lane if the packet has windows and there is one. */
void bulk_push(struct operation *operation, const struct packet *packet);
void bulk_push_packets(struct operation *operation);
void bulk_pushed_by_lane(struct operation *operation);
enum verdict bulk_take_grant(struct session *session, const struct packet *packet);
enum verdict bulk_take_bytes(struct session *session, const struct packet *packet);

/* lane.c */

enum lane_direction { INWARD, OUTWARD };

/* The outward lane, which is opened if need be and may not be ready yet. NULL if there is none. */
struct lane *lane_for_writing(struct session *session);

/* Asks the peer for an inward lane, if there is room for one. */
void lane_ask_for(struct session *session);
uint64_t lane_id(const struct lane *lane);
struct port_lane *lane_port(const struct lane *lane);
void lane_add(struct lane *lane, struct operation *operation);

/* Takes the operation out of its lane. If the device had begun on it, that closes the lane. */
void lane_withdraw(struct operation *operation);
void lane_touch(struct lane *lane);

/* Closes it without a word to the peer, and leaves its operations as they are. Ignores NULL. */
void lane_drop(struct lane *lane);
void lanes_close_idle(struct protocol *protocol);
enum verdict lane_take_packet(struct session *session, const struct packet *packet);
enum verdict lane_take_ring(struct session *session, const struct packet *packet);
