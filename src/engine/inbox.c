/* Keeps the messages that cannot be delivered yet, in their own buffers and in order. */
#include "engine/inbox.h"

#include <endian.h>

static void describe(struct adv_message *message, const struct ibv_wc *wc, uint32_t header_bytes)
{
	if (wc->wc_flags & IBV_WC_WITH_IMM) {
		message->flags |= ADV_MESSAGE_IMMEDIATE;
		message->immediate = be32toh(wc->imm_data);
	}
	if (wc->wc_flags & IBV_WC_IP_CSUM_OK)
		message->flags |= ADV_MESSAGE_CHECKSUM_OK;
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
		message->flags |= ADV_MESSAGE_WRITE;
		message->written_bytes = wc->byte_len;
		message->length = 0;
	} else if (header_bytes) {
		message_note_source(message, wc);
	}
}

struct buffer *receive_complete(struct receive_queue *rq, const struct ibv_wc *wc,
				uint64_t timestamp_ns)
{
	uint32_t index = route_index(wc->wr_id);
	struct buffer *buffer = likely(index < rq->depth) ? rq->slots[index] : NULL;
	struct adv_qp *qp = rq->qp ?: qp_table_find(&rq->cq->engine->qp_table, wc->qp_num);

	if (unlikely(!buffer))
		return NULL;
	receive_vacate(rq, index);
	if (rq->missing >= rq->batch)
		receive_ask(rq);
	if (unlikely(!qp || wc->status != IBV_WC_SUCCESS ||
		     (rq->missing > rq->drop_above && !receive_replace(rq)))) {
		receive_reject(rq, qp, buffer, wc);
		return NULL;
	}
	message_begin(buffer, qp, wc->byte_len);
	if (wc->wc_flags || rq->header_bytes || timestamp_ns) {
		buffer->described = true;
		buffer->message.timestamp_ns = timestamp_ns;
		describe(&buffer->message, wc, rq->header_bytes);
	}
	stats_add(qp->stats, STATS_QP_RECEIVES, 1);
	stats_add(qp->stats, STATS_QP_RECEIVE_BYTES, wc->byte_len - rq->header_bytes);
	return buffer;
}

void inbox_add(struct adv_qp *qp, struct buffer *buffer)
{
	buffer->next_message = NULL;
	if (qp->inbox)
		qp->inbox_last->next_message = buffer;
	else
		qp->inbox = buffer;
	qp->inbox_last = buffer;
	qp->rq->held++;
	if (qp->options.on_receive)
		qp_schedule(qp);
}

struct buffer *inbox_take(struct adv_qp *qp)
{
	struct buffer *buffer = qp->inbox;

	if (!buffer)
		return NULL;
	qp->inbox = buffer->next_message;
	qp->rq->held--;
	if (receive_wanted(qp->rq) >= qp->rq->batch)
		receive_ask(qp->rq);
	return buffer;
}

void inbox_deliver(struct adv_qp *qp)
{
	for (uint32_t left = qp->engine->options.budget; qp->inbox && may_deliver(qp); left--) {
		if (!left) {
			qp_schedule(qp);
			return;
		}
		message_deliver(qp, inbox_take(qp));
	}
}

void inbox_discard(struct adv_qp *qp)
{
	while (qp->inbox)
		cache_put(qp->rq_cache, inbox_take(qp));
}
