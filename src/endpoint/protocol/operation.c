/* What all operations share: belonging to a session, being filled, and ending. */
#include "endpoint/protocol/operation.h"

#include "common/error.h"

static void count(const struct operation *operation, int change)
{
	struct session *session = operation->session;

	if (!(operation->flags & MARK_PEERS))
		session->own_operations += (uint32_t)change;
	else if (operation->kind != ADV_RESULT_RECEIVE)
		session->peers_operations += (uint32_t)change;
	else
		session->peers_messages += (uint32_t)change;
	if (operation->flags & MARK_LONG_WRITE)
		session->long_writes += (uint32_t)change;
}

static void open_gates(struct session *session, const struct operation *ended)
{
	const struct flight *next = session->out[REQUESTS].waiting.first;

	session->ended[AFTER_ALL]++;
	session->ended[AFTER_WRITES] += !!(ended->flags & MARK_LONG_WRITE);
	if (unlikely(next && next->gate))
		session_schedule(session);
}

void operation_tie(struct operation *operation, struct session *session)
{
	operation->session = session;
	list_append(&session->operations, &operation->session_node);
	count(operation, 1);
}

void operation_untie(struct operation *operation)
{
	struct session *session = operation->session;

	if (!session)
		return;
	if (operation->flags & MARK_AWAITED)
		index_remove(&session->protocol->awaited, &operation->entry);
	if (session->filling == operation)
		session->filling = NULL;
	operation->flags &= ~MARK_AWAITED;
	list_remove(&operation->session_node);
	count(operation, -1);
	if (!(operation->flags & MARK_PEERS))
		open_gates(session, operation);
	operation->session = NULL;
}

/* The two ends choose their ids independently. */
static inline uint64_t scope_of(const struct session *session, bool peers)
{
	return (uintptr_t)session | peers;
}

void operation_await(struct operation *operation)
{
	operation->flags |= MARK_AWAITED;
	index_add(&operation->session->protocol->awaited, &operation->entry, operation->entry.key,
		  scope_of(operation->session, operation->flags & MARK_PEERS));
}

struct operation *operation_find(struct session *session, const struct packet *reply)
{
	struct index_entry *entry = index_find(&session->protocol->awaited, reply->id,
					       scope_of(session, reply->flags & FLAG_TO_TARGET));

	return entry ? container_of(entry, struct operation, entry) : NULL;
}

void operation_keep_for_match(struct operation *operation)
{
	operation->flags &= ~(MARK_ON_SENT | MARK_ON_ACKED);
	if (!(operation->flags & MARK_AWAITED))
		operation_await(operation);
	if (!operation->copy || operation->flags & ADV_OP_INJECT)
		return;
	stock_return(&operation->session->protocol->stock, operation->copy, operation->room);
	operation->copy = NULL;
}

bool operation_reserve_copy(struct protocol *protocol, struct operation *operation)
{
	operation->copy = stock_take(&protocol->stock, operation->room);
	return operation->copy;
}

void operation_detach(struct operation *operation)
{
	if (operation->iov[0].iov_base == operation->copy)
		return;
	iov_gather(operation->iov, operation->iov_count, 0, operation->copy, operation->room);
	operation->iov[0] = (struct iovec){ operation->copy, operation->room };
	operation->iov_count = 1;
}

void operation_free(struct protocol *protocol, struct operation *operation)
{
	if (operation->copy && !(operation->flags & MARK_PART))
		stock_return(&protocol->stock, operation->copy, operation->room);
	if (operation->match.peer)
		peer_release(protocol, operation->match.peer);
	stock_return(&protocol->stock, operation, sizeof(*operation));
}

static inline void let_go(struct protocol *protocol, struct operation *operation)
{
	if (unlikely(operation->bulk))
		bulk_release(protocol, operation);
	operation_untie(operation);
	operation->flags |= MARK_FINISHED;
}

void operation_abandon(struct protocol *protocol, struct operation *operation)
{
	let_go(protocol, operation);
	results_release(protocol->config.queues[operation->kind]);
	if (!operation->holds)
		operation_free(protocol, operation);
}

/* For a failure that the program could not tell from any other. False if it needs a result. */
static bool defer_failure(struct protocol *protocol, struct operation *operation, int error)
{
	struct adv_counts *counts = protocol->config.counters[operation->kind];

	if (!(protocol->config.flags & ADV_ENDPOINT_DEFER_LOSSES) || operation->context ||
	    !(operation->flags & ADV_OP_QUIET) || operation->kind == ADV_RESULT_RECEIVE)
		return false;
	if (counts)
		counts->failures++;
	operation->match.peer->lost = (uint8_t)-error;
	return true;
}

void operation_finish(struct protocol *protocol, struct operation *operation, int error)
{
	uint64_t length = min_u64(operation->length, operation->room);
	uint64_t lost_bytes = operation->length - length + operation->match.lost_bytes;
	uint32_t flags = operation->flags;
	struct adv_result *result;

	/* Only its initiator hears of a peer's write or read that failed. */
	if (unlikely(error) && (operation->kind >= ADV_RESULT_REMOTE_WRITE ||
				defer_failure(protocol, operation, error))) {
		operation_abandon(protocol, operation);
		return;
	}
	let_go(protocol, operation);
	if (unlikely(lost_bytes) && !error && !(flags & ADV_OP_DISCARD))
		error = -EMSGSIZE;
	if (unlikely(flags & MARK_PART) && receive_end_part(protocol, operation->whole))
		flags = (flags | ADV_OP_MULTI) & ~ADV_OP_QUIET;
	result = report(protocol, operation->kind, flags, error);
	if (result)
		*result = (struct adv_result){
			.context = operation->context,
			.buffer = operation->kind == ADV_RESULT_RECEIVE ? operation->iov[0].iov_base
									: NULL,
			.length = !error || error == -EMSGSIZE ? length : 0,
			.lost_bytes = error == -EMSGSIZE ? lost_bytes : 0,
			.tag = operation->match.tag,
			.data = operation->data,
			.peer = operation->match.peer ? operation->match.peer->number
						      : ADV_ANY_PEER,
			.flags = flags & RESULT_FLAGS,
			.kind = operation->kind,
			.error = error,
		};
	if (!operation->holds)
		operation_free(protocol, operation);
}

void operation_note_sent(struct protocol *protocol, struct operation *operation)
{
	if ((operation->flags & (MARK_ON_SENT | MARK_FINISHED)) != MARK_ON_SENT)
		return;
	operation_detach(operation);
	operation_finish(protocol, operation, 0);
}

void operation_note_acked(struct protocol *protocol, struct operation *operation)
{
	if (--operation->holds)
		return;
	if (operation->flags & MARK_FINISHED)
		operation_free(protocol, operation);
	else if (operation->flags & MARK_ON_ACKED)
		operation_finish(protocol, operation, 0);
}

void operation_send_result(struct session *session, uint64_t id, enum status status)
{
	outbound_reply(session,
		       &(struct packet){ .kind = PACKET_RESULT, .id = id, .code = (uint8_t)status },
		       NULL, 0);
}

void operation_filled(struct session *session, struct operation *operation)
{
	if (operation->flags & MARK_UNEXPECTED) {
		if (!(operation->flags & MARK_OWES_RESULT))
			operation_untie(operation);
		return;
	}
	if (operation->bulk)
		target_count(operation->bulk->regions);
	if (operation->flags & MARK_OWES_RESULT)
		operation_send_result(session, operation->entry.key, operation->status);
	operation_finish(session->protocol, operation, operation->status ? -EACCES : 0);
}

void operation_fill(struct session *session, struct operation *operation,
		    const struct packet *packet)
{
	iov_scatter(operation->iov, operation->iov_count, operation->moved, packet->payload,
		    packet->payload_bytes);
	operation->moved += packet->payload_bytes;
	session->filling = operation->moved < operation->length ? operation : NULL;
	if (!session->filling)
		operation_filled(session, operation);
	else if (!operation->session)
		operation_tie(operation, session);
}

enum verdict operation_take_more(struct session *session, const struct packet *packet)
{
	struct operation *operation = session->filling;

	if (!operation || packet->payload_bytes > operation->length - operation->moved)
		return SENSELESS;
	operation_fill(session, operation, packet);
	return TAKEN;
}

enum verdict operation_take_result(struct session *session, const struct packet *packet)
{
	static const int errors[STATUSES] = {
		[STATUS_NO_KEY] = -ENOKEY,
		[STATUS_RANGE] = -ERANGE,
		[STATUS_ACCESS] = -EACCES,
		[STATUS_MISALIGNED] = -EINVAL,
	};
	struct operation *operation = operation_find(session, packet);

	if (!operation)
		return TAKEN;
	if (!packet->code && operation->flags & MARK_SINK && operation->length)
		return SENSELESS;
	operation_finish(session->protocol, operation, errors[packet->code]);
	return TAKEN;
}
