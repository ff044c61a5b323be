/* From a receive's completion to a message, and the queue in which messages wait for the user. */
#pragma once
#include "engine/qp.h"

void inbox_add(struct adv_qp *qp, struct buffer *buffer);

/* The oldest message's buffer, or NULL. */
struct buffer *inbox_take(struct adv_qp *qp);

/* Hands up to a budget of waiting messages to on_receive, which may close the QP. */
void inbox_deliver(struct adv_qp *qp);

void inbox_discard(struct adv_qp *qp);

static inline bool has_reply_room(const struct adv_qp *qp)
{
	return !qp->options.reply_room || send_room(&qp->sq) >= qp->options.reply_room;
}

/*
 * A failed QP will send no reply, and so needs no room for one. On iWARP a message can overtake the
 * news that the QP is connected, and waits for that.
 */
static inline bool may_deliver(const struct adv_qp *qp)
{
	return qp->options.on_receive && (has_reply_room(qp) || qp->state == QP_FAILED) &&
	       (qp->state != QP_NEW || !qp->connection);
}

/* The handler may close the QP; its cache outlasts the pass. */
static inline void message_deliver(struct adv_qp *qp, struct buffer *buffer)
{
	qp->options.on_receive(qp->options.context, &buffer->message);
	cache_release(qp->rq_cache, buffer);
}

/* The buffer, with its message filled in, or NULL if the completion gives the user nothing. */
struct buffer *receive_complete(struct receive_queue *rq, const struct ibv_wc *wc,
				uint64_t timestamp_ns);

/* Gives the message a QP and a length, and nothing else. */
static inline void message_begin(struct buffer *buffer, struct adv_qp *qp, uint32_t length)
{
	if (unlikely(buffer->described)) {
		buffer->message = (struct adv_message){ .buffer = &buffer->public,
							.data = buffer->public.data };
		buffer->described = false;
	}
	buffer->message.qp = qp;
	buffer->message.length = length;
}

/* For a datagram, whose completion counts the room for a GRH whether one came or not. */
static inline void message_note_source(struct adv_message *message, const struct ibv_wc *wc)
{
	message->length = wc->byte_len - min_u32(GRH_BYTES, wc->byte_len);
	message->grh = wc->wc_flags & IBV_WC_GRH ? (const struct ibv_grh *)message->data - 1 : NULL;
	message->source_qp = wc->src_qp;
	message->source_lid = wc->slid;
	message->service_level = wc->sl;
	message->path_bits = wc->dlid_path_bits;
}

/* Gives the message a QP, a length and a source, and nothing else. */
static inline void message_begin_datagram(struct buffer *buffer, struct adv_qp *qp,
					  const struct ibv_wc *wc)
{
	struct adv_message *message = &buffer->message;

	buffer->described = true;
	message->qp = qp;
	message->flags = message->immediate = message->written_bytes = 0;
	message->timestamp_ns = 0;
	message_note_source(message, wc);
}
