/* Takes the completions of sends, and reports each request exactly once. */
#include "engine/cq.h"
#include "engine/qp.h"
#include "engine/status.h"

static const char *const opcode_names[] = {
	[ADV_SEND] = "SEND",
	[ADV_WRITE] = "RDMA WRITE",
	[ADV_READ] = "RDMA READ",
	[ADV_COMPARE_SWAP] = "compare-and-swap",
	[ADV_FETCH_ADD] = "fetch-and-add",
};

static void set_failed(struct send_queue *sq, uint64_t position, enum ibv_wc_status status)
{
	sq->ring[position & sq->mask].status = (uint8_t)status;
	sq->first_failed = min_u64(sq->first_failed, position);
}

/* Of the requests before `position` that the ring still has. 0 if there are none. */
static uint32_t longest_success(const struct send_queue *sq, uint64_t position)
{
	uint64_t oldest = max_u64(sq->epoch, max_u64(sq->head, sq->mask + 1) - (sq->mask + 1));
	uint32_t longest = 0;

	for (; oldest < position; oldest++)
		longest = max_u32(longest, sq->ring[oldest & sq->mask].length);
	return longest;
}

static const char *causes_of(const struct adv_qp *qp, uint64_t position, enum ibv_wc_status status)
{
	const struct send_queue *sq = &qp->sq;

	if (qp->engine->device->network != NETWORK_ROCE)
		return status_causes(status);
	return roce_causes(status,
			   &(struct roce_history){
				   .datagram = qp->options.transport == ADV_UD,
				   .answered = position > sq->epoch || qp->connection,
				   .longest_bytes = longest_success(sq, position),
				   .packet_bytes = min_u32(sq->ring[position & sq->mask].length,
							   qp->mtu_bytes),
			   });
}

static __attribute__((cold)) void note_failure(struct adv_qp *qp, uint64_t position,
					       const struct ibv_wc *wc)
{
	struct send_entry *entry = &qp->sq.ring[position & qp->sq.mask];
	enum ibv_wc_status status = wc->status;

	/* Behind a failure nothing succeeds, even if the device flushed it without a word. */
	if (qp->sq.first_failed != UINT64_MAX)
		for (uint64_t skipped = qp->sq.completed; skipped < position; skipped++)
			set_failed(&qp->sq, skipped, IBV_WC_WR_FLUSH_ERR);
	set_failed(&qp->sq, position, status);
	entry->vendor_error = wc->vendor_err;
	stats_add(qp->send_cq->stats, STATS_CQ_ERRORS, 1);
	if (status == IBV_WC_WR_FLUSH_ERR) {
		qp_note_flush(qp);
		return;
	}
	/* Verbs shows retries only when they run out. */
	if (status == IBV_WC_RNR_RETRY_EXC_ERR)
		stats_add(qp->stats, STATS_QP_RNR, 1);
	if (status == IBV_WC_RETRY_EXC_ERR)
		stats_add(qp->stats, STATS_QP_RETRIES, 1);
	qp_fail(qp, status_error(status),
		"request %llu, %s of %u bytes: %s (vendor_err %#x); usual causes: %s",
		(unsigned long long)position + 1, opcode_names[entry->opcode], entry->length,
		ibv_wc_status_str(status), wc->vendor_err, causes_of(qp, position, status));
}

void send_complete(struct adv_qp *qp, const struct ibv_wc *wc, uint64_t timestamp_ns)
{
	struct send_queue *sq = &qp->sq;
	uint64_t position = sq->completed + ((wc->wr_id - sq->completed) & ROUTE_INDEX_MASK);

	if (unlikely(position >= sq->head))
		return;
	if (unlikely(wc->status != IBV_WC_SUCCESS))
		note_failure(qp, position, wc);
	sq->completed = position + 1;
	sq->timestamp_ns = timestamp_ns;
}

void send_cancel_rest(struct send_queue *sq)
{
	for (; sq->completed < sq->head; sq->completed++)
		set_failed(sq, sq->completed, IBV_WC_WR_FLUSH_ERR);
}

static inline void release_buffer(struct adv_qp *qp, struct buffer *buffer)
{
	if (likely(qp->cache && qp->cache->pool == buffer->pool))
		cache_release(qp->cache, buffer);
	else
		buffer_release(buffer);
}

void send_retire(struct adv_qp *qp)
{
	struct send_queue *sq = &qp->sq;

	/* A handler may post, or retire the rest by closing the QP, so look afresh each time. */
	while (sq->tail < min_u64(sq->completed, sq->last_owing)) {
		const struct send_entry *entry = &sq->ring[sq->tail++ & sq->mask];

		if (entry->buffer)
			release_buffer(qp, entry->buffer);
		if (entry->peer)
			adv_peer_release(entry->peer);
		if (entry->on_done) {
			const struct adv_completion completion = {
				.qp = qp,
				.error = unlikely(entry->status) ? status_error(entry->status) : 0,
				.status = entry->status,
				.timestamp_ns = sq->timestamp_ns,
				.vendor_error = entry->vendor_error,
			};

			entry->on_done(entry->context, &completion);
		}
	}
	sq->tail = sq->completed;
}
