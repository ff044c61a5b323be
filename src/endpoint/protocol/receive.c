/* Receives, and the messages that wait for one. */
#include "common/error.h"
#include "endpoint/protocol/operation.h"

#define DEFAULT_MIN_BYTES 64
/* Many times what a peer can send before it hears that we are full. */
#define OVERDRAFT_BYTES_MAX (16 * MIB)
/* What passes from a message to the receive that takes it. */
#define MESSAGE_MARKS (ADV_OP_DATA | MARK_PEERS | MARK_HELD | MARK_OWES_RESULT)

static inline struct matcher *matcher_for(struct protocol *protocol, uint32_t flags)
{
	return &protocol->matchers[flags & ADV_OP_TAGGED];
}

static inline uint64_t cost_of_message(uint64_t room)
{
	return stock_bytes(sizeof(struct operation)) + (room ? stock_bytes(room) : 0);
}

static inline void set_unexpected_bytes(struct protocol *protocol, uint64_t bytes)
{
	bool full = bytes >= protocol->config.unexpected_bytes;

	protocol->counts.unexpected_bytes = bytes;
	protocol->fillings += full && !protocol->full;
	protocol->full = full ? KIND_FULL : 0;
}

static void free_message(struct protocol *protocol, struct operation *message)
{
	set_unexpected_bytes(protocol,
			     protocol->counts.unexpected_bytes - cost_of_message(message->room));
	operation_untie(message);
	operation_free(protocol, message);
}

static void unqueue_message(struct protocol *protocol, struct operation *message)
{
	struct matcher *matcher = matcher_for(protocol, message->flags);

	if (message->flags & MARK_CLAIMED)
		list_remove(&message->match.node);
	else
		match_remove(matcher, &matcher->messages, &message->match);
}

void receive_orphan(struct protocol *protocol, struct operation *message, int error)
{
	operation_untie(message);
	message->flags &= ~MARK_OWES_RESULT;
	if (message->moved == message->length)
		return;
	message->error = error;
	if (message->flags & MARK_CLAIMED)
		return;
	unqueue_message(protocol, message);
	free_message(protocol, message);
}

/* ---- Multi-receives. One that has left the queue is MARK_CLAIMED, and waits for its parts. ----
 */

bool receive_end_part(struct protocol *protocol, struct operation *whole)
{
	if (--whole->holds || !(whole->flags & MARK_CLAIMED))
		return false;
	operation_abandon(protocol, whole);
	return true;
}

/* NULL if there is no room for its result. */
static struct operation *carve(struct protocol *protocol, struct operation *whole, uint64_t length)
{
	struct operation *part =
		operation_begin(protocol, ADV_RESULT_RECEIVE, whole->flags & ~ADV_OP_MULTI, NULL);
	struct iovec memory = { iov_at(whole->iov, whole->moved),
				min_u64(length, whole->room - whole->moved) };
	struct matcher *matcher = matcher_for(protocol, whole->flags);

	if (!part)
		return NULL;
	operation_set_memory(part, &memory, 1, memory.iov_len);
	part->context = whole->context;
	part->whole = whole;
	part->flags |= MARK_PART;
	whole->holds++;
	whole->moved += memory.iov_len;
	if (whole->room - whole->moved < whole->data) {
		match_remove(matcher, &matcher->receives, &whole->match);
		whole->flags |= MARK_CLAIMED;
	}
	return part;
}

/* Takes a queued receive, or a part of it. */
static inline struct operation *take_receive(struct protocol *protocol, struct operation *receive,
					     uint64_t length)
{
	struct matcher *matcher = matcher_for(protocol, receive->flags);

	if (unlikely(receive->flags & ADV_OP_MULTI))
		return carve(protocol, receive, length);
	match_remove(matcher, &matcher->receives, &receive->match);
	return receive;
}

/* ---- Messages that arrive ---- */

static inline void note_match(struct operation *receive, struct peer *peer)
{
	receive->match.lost_bytes = 0;
	if (!receive->match.peer) {
		receive->match.peer = peer;
		peer->holds++;
	}
}

static inline void describe(struct operation *operation, const struct packet *packet)
{
	operation->match.tag = packet->tag;
	operation->data = packet->data;
	operation->length = packet->length;
	operation->entry.key = packet->id;
	operation->flags |= (packet->flags & FLAG_DATA) | MARK_PEERS;
	if (unlikely(packet->flags & FLAG_AWAITED))
		operation->flags |= packet->flags & FLAG_HELD ? MARK_HELD : MARK_OWES_RESULT;
}

/* Asks the sender of a held message for as much as fits. */
static void fetch(struct session *session, struct operation *receive)
{
	receive->match.lost_bytes = receive->length - min_u64(receive->length, receive->room);
	receive->length -= receive->match.lost_bytes;
	operation_tie(receive, session);
	if (receive->length) {
		bulk_grant(receive);
		return;
	}
	receive->flags |= MARK_OWES_RESULT;
	operation_filled(session, receive);
}

/* A refusal blocks all that is behind the message, so only a peer that breaks the rules gets one.
 */
static bool admit(struct session *session, const struct packet *packet, uint64_t room)
{
	const struct protocol *protocol = session->protocol;

	if (likely(!protocol->full))
		return true;
	if (packet->flags & FLAG_AWAITED && room <= TINY_BYTES)
		return session->peers_messages < OWN_OPERATIONS_MAX;
	if (session->filling_number != protocol->fillings)
		session->overdraft_bytes = 0;
	session->filling_number = protocol->fillings;
	if (session->overdraft_bytes >= OVERDRAFT_BYTES_MAX)
		return false;
	session->overdraft_bytes += (uint32_t)cost_of_message(room);
	return true;
}

static __attribute__((noinline)) enum verdict keep_unexpected(struct session *session,
							      const struct packet *packet)
{
	struct protocol *protocol = session->protocol;
	uint64_t room = packet->flags & FLAG_HELD ? 0 : packet->length;
	struct operation *message;

	if (!admit(session, packet, room))
		return NO_ROOM;
	message = operation_take(protocol, ADV_RESULT_RECEIVE,
				 MARK_UNEXPECTED | (packet->flags & FLAG_TAGGED), session->peer);
	if (!message)
		return NO_ROOM;
	message->room = room;
	if (room && !operation_reserve_copy(protocol, message)) {
		operation_free(protocol, message);
		return NO_ROOM;
	}
	set_unexpected_bytes(protocol, protocol->counts.unexpected_bytes + cost_of_message(room));
	operation_set_memory(message, &(struct iovec){ message->copy, room }, 1, room);
	describe(message, packet);
	match_add_message(matcher_for(protocol, packet->flags), &message->match);
	if (packet->flags & FLAG_AWAITED)
		operation_tie(message, session);
	if (!(packet->flags & FLAG_HELD))
		operation_fill(session, message, packet);
	return TAKEN;
}

/* The commonest case needs none of an operation's books. */
static inline void take_whole(struct session *session, struct operation *receive,
			      const struct packet *packet)
{
	struct protocol *protocol = session->protocol;
	struct matcher *matcher = matcher_for(protocol, packet->flags);
	struct adv_result *result;

	copy_bytes(receive->iov[0].iov_base, packet->payload, packet->payload_bytes);
	result = report(protocol, ADV_RESULT_RECEIVE, receive->flags, 0);
	if (likely(result))
		*result = (struct adv_result){
			.context = receive->context,
			.buffer = receive->iov[0].iov_base,
			.length = packet->payload_bytes,
			.tag = packet->tag,
			.data = packet->data,
			.peer = session->peer->number,
			.flags = packet->flags & (FLAG_TAGGED | FLAG_DATA),
			.kind = ADV_RESULT_RECEIVE,
		};
	match_remove(matcher, &matcher->receives, &receive->match);
	if (receive->match.peer)
		peer_release(protocol, receive->match.peer);
	stock_return(&protocol->stock, receive, sizeof(*receive));
}

static __attribute__((noinline)) enum verdict
take_any(struct session *session, struct operation *queued, const struct packet *packet)
{
	struct operation *receive = take_receive(session->protocol, queued, packet->length);

	if (unlikely(!receive))
		return NO_ROOM;
	note_match(receive, session->peer);
	describe(receive, packet);
	if (unlikely(packet->flags & FLAG_HELD))
		fetch(session, receive);
	else
		operation_fill(session, receive, packet);
	return TAKEN;
}

enum verdict receive_message(struct session *session, const struct packet *packet)
{
	struct match_item *item = match_find_receive(matcher_for(session->protocol, packet->flags),
						     packet->tag, session->peer);
	struct operation *receive;

	if (!item)
		return keep_unexpected(session, packet);
	receive = operation_of(item);
	if (unlikely(packet->flags & (FLAG_LONG | FLAG_HELD | FLAG_AWAITED) ||
		     receive->flags & ADV_OP_MULTI ||
		     packet->payload_bytes > receive->iov[0].iov_len))
		return take_any(session, receive, packet);
	take_whole(session, receive, packet);
	return TAKEN;
}

/* ---- Receives that are posted ---- */

/* Gives a receive that is in no queue what has come of a message, and the rest as it comes. */
static void adopt(struct protocol *protocol, struct operation *receive, struct operation *message)
{
	struct session *session = message->session;
	int error = message->error;

	note_match(receive, message->match.peer);
	receive->match.tag = message->match.tag;
	receive->data = message->data;
	receive->length = message->length;
	receive->moved = message->moved;
	receive->entry.key = message->entry.key;
	receive->flags |= message->flags & MESSAGE_MARKS;
	iov_scatter(receive->iov, receive->iov_count, 0, message->copy, message->moved);
	unqueue_message(protocol, message);
	free_message(protocol, message);

	if (!session) {
		operation_finish(protocol, receive, error);
	} else if (receive->flags & MARK_HELD) {
		fetch(session, receive);
	} else if (receive->moved == receive->length) {
		operation_filled(session, receive);
	} else {
		operation_tie(receive, session);
		session->filling = receive;
	}
}

static void peek(struct protocol *protocol, struct operation *receive, struct operation *message)
{
	struct adv_result *result;

	if (!message) {
		operation_finish(protocol, receive, -ENOMSG);
		return;
	}
	result = report(protocol, ADV_RESULT_RECEIVE, ADV_OP_PEEK, 0);
	if (result)
		*result = (struct adv_result){
			.context = receive->context,
			.length = message->length,
			.tag = message->match.tag,
			.data = message->data,
			.peer = message->match.peer->number,
			.flags = message->flags & RESULT_FLAGS,
			.kind = ADV_RESULT_RECEIVE,
		};
	if (receive->flags & ADV_OP_DISCARD) {
		/* It goes on as a peer's operation that nobody hears of. */
		receive->kind = ADV_RESULT_REMOTE_READ;
		adopt(protocol, receive, message);
		return;
	}
	if (receive->flags & ADV_OP_CLAIM) {
		unqueue_message(protocol, message);
		message->flags |= MARK_CLAIMED;
		message->context = receive->context;
		list_append(&protocol->claimed, &message->match.node);
	}
	operation_free(protocol, receive);
}

static int take_claimed(struct protocol *protocol, struct operation *receive)
{
	list_for_each(node, &protocol->claimed)
		if (operation_at(node)->context == receive->context) {
			adopt(protocol, receive, operation_at(node));
			return 0;
		}
	operation_abandon(protocol, receive);
	return fail(-ENOMSG, "no message was claimed with that context; peek and claim one first");
}

/* Messages that wait go first. If a part cannot be made, the buffer is given back early. */
static void post_multi(struct protocol *protocol, struct matcher *matcher, struct operation *whole)
{
	struct match_item *item;

	match_add_receive(matcher, &whole->match);
	for (bool open = true; open && (item = match_find_message(matcher, &whole->match));) {
		struct operation *part = carve(protocol, whole, operation_of(item)->length);

		if (!part) {
			match_remove(matcher, &matcher->receives, &whole->match);
			whole->flags |= MARK_CLAIMED;
			if (!whole->holds)
				operation_finish(protocol, whole, -ENOBUFS);
			return;
		}
		open = !(whole->flags & MARK_CLAIMED);
		adopt(protocol, part, operation_of(item));
	}
}

int protocol_receive(struct protocol *protocol, const struct adv_operation *given, uint64_t length)
{
	struct matcher *matcher = matcher_for(protocol, given->flags);
	bool claims = (given->flags & (ADV_OP_CLAIM | ADV_OP_PEEK)) == ADV_OP_CLAIM;
	bool tagged = given->flags & ADV_OP_TAGGED;
	struct operation *receive;
	struct peer *peer = NULL;
	struct match_item *item;

	if (given->peer != ADV_ANY_PEER && !claims &&
	    unlikely(!(peer = peer_array_get(&protocol->by_number, given->peer))))
		return peer_explain_unknown(given->peer);
	receive = operation_begin(protocol, ADV_RESULT_RECEIVE, given->flags, peer);
	if (unlikely(!receive))
		return operation_explain_shortage();
	receive->context = given->context;
	receive->match.tag = tagged ? given->tag : 0;
	receive->match.ignore = tagged ? given->ignore : 0;
	if (unlikely(given->flags & (ADV_OP_PEEK | ADV_OP_DISCARD)))
		operation_set_memory(receive, NULL, 0, 0);
	else
		operation_set_memory(receive, given->iov, given->iov_count, length);
	protocol->retry_blocked = !list_empty(&protocol->blocked);

	if (unlikely(claims))
		return take_claimed(protocol, receive);
	if (unlikely(given->flags & ADV_OP_MULTI)) {
		receive->data = given->min_bytes ?: DEFAULT_MIN_BYTES;
		post_multi(protocol, matcher, receive);
		return 0;
	}
	item = match_find_message(matcher, &receive->match);
	if (unlikely(given->flags & ADV_OP_PEEK))
		peek(protocol, receive, item ? operation_of(item) : NULL);
	else if (item)
		adopt(protocol, receive, operation_of(item));
	else
		match_add_receive(matcher, &receive->match);
	return 0;
}

/* A multi-receive with parts under way ends with the last of those. */
static void end_receive(struct protocol *protocol, struct matcher *matcher,
			struct operation *receive, int error)
{
	match_remove(matcher, &matcher->receives, &receive->match);
	if (receive->holds)
		receive->flags |= MARK_CLAIMED;
	else
		operation_finish(protocol, receive, error);
}

int protocol_cancel(struct protocol *protocol, const void *context)
{
	for (struct matcher *matcher = protocol->matchers; matcher < protocol->matchers + 2;
	     matcher++)
		list_for_each(node, &matcher->receives.items)
			if (operation_at(node)->context == context) {
				end_receive(protocol, matcher, operation_at(node), -ECANCELED);
				return 0;
			}
	return fail(-ENOENT, "no unmatched receive has that context");
}

static void drop_messages(struct protocol *protocol, struct list *messages)
{
	list_for_each(node, messages) {
		unqueue_message(protocol, operation_at(node));
		free_message(protocol, operation_at(node));
	}
}

void receive_clear(struct protocol *protocol, int error)
{
	for (struct matcher *matcher = protocol->matchers; matcher < protocol->matchers + 2;
	     matcher++) {
		list_for_each(node, &matcher->receives.items)
			end_receive(protocol, matcher, operation_at(node), error);
		drop_messages(protocol, &matcher->messages.items);
	}
	drop_messages(protocol, &protocol->claimed);
}
