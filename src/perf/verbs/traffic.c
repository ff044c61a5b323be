/* The traffic of the RDMA tests. As in perftest, each call to the device posts one request. */
#include <endian.h>
#include <sched.h>

#include "perf/pattern.h"
#include "perf/verbs/contents.h"

/* What a stock qperf's sides write to the first and the last byte. */
#define STOCK_CLIENT_MARK 0x55
#define STOCK_SERVER_MARK 0xaa
#define POLL_BATCH 16
#define POLLS_PER_TURN 1024
#define SPINS_PER_LOOK 128
#define LOOKS_PER_YIELD 64

int verbs_post_receive(struct verbs_link *link, struct verbs_lane *lane, uint32_t slot)
{
	uint32_t header = link->transport == ADV_UD ? GRH_BYTES : 0;
	struct ibv_sge sge = {
		.addr = (uintptr_t)link->sink.data + lane->offset + slot * link->stride - header,
		.length = link->flow->message_bytes + header,
		.lkey = link->sink.lkey,
	};
	struct ibv_recv_wr *bad, request = {
		.wr_id = RECEIVE_ID | (uint64_t)lane->index << LANE_SHIFT | slot,
		.sg_list = &sge,
		.num_sge = 1,
	};
	int result = lane->srq ? ibv_post_srq_recv(lane->srq, &request, &bad)
			       : ibv_post_recv(lane->qp, &request, &bad);

	if (unlikely(link->credits))
		verbs_grant_credit(link, lane);
	return unlikely(result) ? fail_verbs(result, "cannot post a receive") : 0;
}

static inline bool has_room(const struct verbs_link *link, const struct verbs_lane *lane)
{
	return lane->posted - lane->completed < link->depth;
}

static inline struct verbs_lane *take_turn(struct verbs_link *link)
{
	struct verbs_lane *lane = &link->lanes[link->next_lane];

	link->next_lane = link->next_lane + 1 < link->lane_count ? link->next_lane + 1 : 0;
	return lane;
}

static inline int post(struct verbs_link *link, struct verbs_lane *lane, bool awaited)
{
	struct ibv_send_wr *request = &lane->request, *bad;
	int result;

	request->wr_id = (uint64_t)lane->index << LANE_SHIFT | (uint32_t)++lane->posted;
	request->send_flags &= ~(unsigned int)IBV_SEND_SIGNALED;
	if (awaited || lane->posted - lane->signalled >= link->signal_every) {
		request->send_flags |= IBV_SEND_SIGNALED;
		lane->signalled = lane->posted;
	}
	result = ibv_post_send(lane->qp, request, &bad);
	if (link->operation != VERBS_READ)
		perf_flow_count(link->flow, PERF_SENT, 1);
	return unlikely(result) ? fail_verbs(result, "cannot post a request") : 0;
}

static inline int post_next(struct verbs_link *link, struct verbs_lane *lane, bool awaited)
{
	if (link->checks || link->tagged)
		verbs_compose(link, lane, verbs_next_number(link, lane));
	return post(link, lane, awaited);
}

static inline int answer_if_owed(struct verbs_link *link)
{
	struct verbs_lane *lane = link->owed;

	if (!lane || unlikely(!has_room(link, lane)))
		return 0;
	link->owed = NULL;
	if (link->checks || link->tagged)
		verbs_compose(link, lane, link->tagged ? link->tag : lane->posted);
	return post(link, lane, false);
}

static inline int take_part_in_ping_pong(struct verbs_link *link, struct verbs_lane *lane,
					 uint32_t tag)
{
	if (!link->flow->leads) {
		link->owed = lane;
		link->tag = tag;
		return answer_if_owed(link);
	}
	if (!link->tagged || (tag == link->tag && lane == link->owed))
		link->answered = true;
	else
		atomic_fetch_add_explicit(&link->flow->late_answers, 1, memory_order_relaxed);
	return 0;
}

static inline int take_message(struct verbs_link *link, struct verbs_lane *lane,
			       const struct ibv_wc *completion)
{
	struct perf_flow *flow = link->flow;
	uint32_t slot = (uint32_t)completion->wr_id;
	bool is_latency = flow->test->figure == PERF_LATENCY;
	/* An unreliable answer may bring the next message at once, which needs a receive. */
	bool posts_first = !is_latency || link->receive_depth == 1;
	int error;

	if (unlikely(link->stock_lid) && link->transport == ADV_UD &&
	    completion->slid != link->stock_lid)
		return fail(-EACCES, "the peer has named LID %u, and sends from LID %u",
			    link->stock_lid, completion->slid);
	if (((link->checks || flow->parameters.access_recv) &&
	     (error = verbs_examine_message(link, lane, completion, slot))) ||
	    (posts_first && (error = verbs_post_receive(link, lane, slot))) ||
	    (is_latency &&
	     (error = take_part_in_ping_pong(link, lane, be32toh(completion->imm_data)))))
		return error;
	lane->received++;
	perf_flow_count(flow, PERF_RECEIVED, 1);
	return posts_first ? 0 : verbs_post_receive(link, lane, slot);
}

/* A completion stands for the unsignalled requests before it too. */
static inline int retire(struct verbs_link *link, struct verbs_lane *lane, uint32_t up_to)
{
	struct perf_flow *flow = link->flow;
	uint32_t count = up_to - (uint32_t)lane->completed;
	int error = 0;

	if (link->operation >= VERBS_READ && (link->checks || flow->parameters.access_recv))
		for (uint32_t i = 0; i < count && !error; i++)
			error = verbs_examine_result(link, lane, lane->completed + i);
	lane->completed += count;
	if (link->operation == VERBS_READ) {
		perf_flow_count(flow, PERF_RECEIVED, count);
		perf_flow_count(flow, PERF_PEER_SENT, count);
		link->answered = true;
	} else if (verbs_is_atomic(link) ||
		   (link->operation == VERBS_WRITE && link->opcode == IBV_WR_RDMA_WRITE)) {
		perf_flow_count(flow, PERF_PEER_RECEIVED, count);
	}
	return error;
}

static __attribute__((cold)) int explain(const struct ibv_wc *completion)
{
	return fail(-EIO, "a %s failed: %s (vendor_err %#x)%s",
		    completion->wr_id & RECEIVE_ID ? "receive" : "request",
		    ibv_wc_status_str(completion->status), completion->vendor_err,
		    completion->status == IBV_WC_RETRY_EXC_ERR
			    ? "; the peer is gone, or the path loses too much (see `adverb "
			      "doctor HOST`)"
			    : "");
}

static inline void complete(struct verbs_link *link, const struct ibv_wc *completion)
{
	struct verbs_lane *lane =
		&link->lanes[(completion->wr_id & ~(RECEIVE_ID | CREDIT_ID)) >> LANE_SHIFT];

	if (unlikely(link->error))
		return;
	if (unlikely(completion->status != IBV_WC_SUCCESS))
		link->error = explain(completion);
	else if (completion->wr_id & RECEIVE_ID)
		link->error = take_message(link, lane, completion);
	else if (unlikely(completion->wr_id & CREDIT_ID))
		verbs_take_credit(link, lane);
	else
		link->error = retire(link, lane, (uint32_t)completion->wr_id);
}

void verbs_complete(void *context, const struct ibv_wc *completion)
{
	complete(context, completion);
}

static inline int outcome(struct verbs_link *link, int handled)
{
	if (unlikely(handled < 0) && handled != -ETIMEDOUT && handled != -EINTR)
		return link->error ?: perf_check(handled);
	return link->error;
}

/* The engine gets a turn when the CQ has stayed empty, for the device's events. */
static inline int spin(struct verbs_link *link, uint32_t polls)
{
	struct ibv_wc completions[POLL_BATCH];
	int count;

	while (!(count = ibv_poll_cq(link->cq, POLL_BATCH, completions)) && --polls)
		continue;
	for (int i = 0; i < count; i++)
		complete(link, &completions[i]);
	if (unlikely(count < 0))
		link->error = fail(-EIO, "cannot poll the CQ");
	return likely(count) ? count : adv_engine_poll(link->engine);
}

static inline int look_for_work(struct verbs_link *link)
{
	return outcome(link, link->spins ? spin(link, 1) : adv_engine_poll(link->engine));
}

static inline int await_work(struct verbs_link *link)
{
	struct perf_flow *flow = link->flow;
	int handled = link->spins ? spin(link, POLLS_PER_TURN)
				  : adv_engine_wait(link->engine, link->wait_ns);

	if (handled > (int)flow->max_cqes && flow->test->figure != PERF_LATENCY)
		flow->max_cqes = (uint32_t)handled;
	return outcome(link, handled);
}

/* These return 1 when it has come about, and 0 if the flow must leave first. */
static inline int await_room(struct verbs_link *link, const struct verbs_lane *lane)
{
	int error = 0;

	while (!error && unlikely(!has_room(link, lane))) {
		if (perf_flow_must_leave(link->flow))
			return 0;
		error = await_work(link);
	}
	return error ?: 1;
}

static int await_credit(struct verbs_link *link, struct verbs_lane *lane)
{
	int error;

	while (!(error = verbs_ask_for_credit(link, lane)) && lane->posted >= lane->credit) {
		if (perf_flow_must_leave(link->flow))
			return 0;
		if ((error = await_work(link)))
			break;
	}
	return error ?: 1;
}

static int await_all(struct verbs_link *link)
{
	for (uint32_t i = 0; i < link->lane_count; i++)
		while (link->lanes[i].completed < link->lanes[i].posted) {
			int error;

			if (perf_flow_must_leave(link->flow))
				return 0;
			if ((error = await_work(link)))
				return error;
		}
	return 1;
}

static int receive_until_told(struct verbs_link *link)
{
	int error = 0;

	while (!error && link->receives && !perf_flow_must_leave(link->flow))
		error = await_work(link) ?: answer_if_owed(link);
	return error;
}

/* A stock client proves nothing, so the server's stream waits until its path has led back. */
static int await_stock_client(struct verbs_link *link)
{
	const struct perf_control *control = link->flow->control;
	int error = 0;

	while (!error && link->stock_lid && !control->is_client && !link->lanes->received) {
		if (perf_flow_must_leave(link->flow))
			return 0;
		error = await_work(link);
	}
	return error ?: 1;
}

/* The lanes take turns strictly, so the last request of each is known, and can be signalled. */
static int lead_stream(struct verbs_link *link)
{
	struct perf_flow *flow = link->flow;
	uint64_t end = flow->limit;
	int result = await_stock_client(link);

	if (result <= 0)
		return result;
	for (uint64_t started = 0; started < end; started++) {
		struct verbs_lane *lane = take_turn(link);

		if (unlikely(!perf_flow_may_start(flow, started)))
			end = min_u64(end, started + link->lane_count);
		if ((result = await_room(link, lane)) <= 0 ||
		    (unlikely(link->credits) && (result = await_credit(link, lane)) <= 0) ||
		    (result = post_next(link, lane, end - started <= link->lane_count)))
			return result;
	}
	result = await_all(link);
	if (result > 0)
		perf_flow_finish(flow);
	return result < 0 ? result : 0;
}

int verbs_run_stream(struct perf_flow *flow)
{
	struct verbs_link *link = flow->state;

	return verbs_migrate_if_due(link) ?: (flow->leads ? lead_stream(link) : 0) ?: receive_until_told(link);
}

static inline int ask(struct perf_flow *flow)
{
	struct verbs_link *link = flow->state;
	struct verbs_lane *lane = take_turn(link);
	int result = await_room(link, lane);

	if (unlikely(result <= 0))
		return result;
	link->answered = false;
	if (link->tagged) {
		link->owed = lane;
		link->tag = (uint32_t)verbs_next_number(link, lane);
	}
	return post_next(link, lane, link->operation == VERBS_READ);
}

static inline int await_answer(struct perf_flow *flow)
{
	struct verbs_link *link = flow->state;
	int error = 0;

	while (!error && !link->answered) {
		if (unlikely(perf_flow_gives_up(flow)))
			return 0;
		error = await_work(link);
	}
	link->answered = false;
	return error ?: 1;
}

int verbs_run_ping_pong(struct perf_flow *flow)
{
	struct verbs_link *link = flow->state;

	return verbs_migrate_if_due(link)
		       ?: flow->leads ? perf_flow_ping_pong(flow, ask, await_answer)
				      : receive_until_told(link);
}

/* A message that may be lost may also be overwritten by the next, so those are all alike. */
static uint64_t polled_key(const struct verbs_link *link)
{
	return link->transport == ADV_UC ? 0 : link->tag;
}

/* Between adverbs the last byte counts the rounds from 1, and the answer repeats it. */
static inline int write_mark(struct perf_flow *flow)
{
	struct verbs_link *link = flow->state;
	struct verbs_lane *lane = take_turn(link);
	uint8_t *first = link->source.data, *last = first + flow->message_bytes - 1;
	int result = await_room(link, lane);

	if (unlikely(result <= 0))
		return result;
	if (flow->leads)
		link->tag = link->tag == UINT8_MAX ? 1 : link->tag + 1;
	if (link->checks)
		perf_pattern_fill(first, flow->message_bytes - 1, polled_key(link));
	if (flow->control->extended)
		*last = (uint8_t)link->tag;
	else
		*first = *last = flow->leads ? STOCK_CLIENT_MARK : STOCK_SERVER_MARK;
	result = post(link, lane, false);
	/* While the message is on its way. */
	return result || lane->signalled == lane->completed ? result : look_for_work(link);
}

static inline bool has_landed(struct verbs_link *link, bool extended, uint8_t *last)
{
	uint8_t seen = __atomic_load_n(last, __ATOMIC_ACQUIRE), *first = link->sink.data;
	bool leads = link->flow->leads;

	if (extended) {
		if (seen == link->heard)
			return false;
		link->heard = seen;
		if (!leads)
			link->tag = seen;
		else if (seen != link->tag)
			atomic_fetch_add_explicit(&link->flow->late_answers, 1,
						  memory_order_relaxed);
		return seen == link->tag;
	}
	if (seen != (leads ? STOCK_SERVER_MARK : STOCK_CLIENT_MARK) ||
	    __atomic_load_n(first, __ATOMIC_ACQUIRE) != seen)
		return false;
	*first = *last = 0;
	return true;
}

/* It polls now and then, for errors, and yields at last, in case the peer needs this CPU. */
static inline int await_mark(struct perf_flow *flow)
{
	struct verbs_link *link = flow->state;
	uint8_t *last = link->sink.data + flow->message_bytes - 1;
	bool extended = flow->control->extended;
	int error;

	for (uint32_t spins = 1; !has_landed(link, extended, last); spins++) {
		if (likely(spins % SPINS_PER_LOOK)) {
			cpu_relax();
			continue;
		}
		if (perf_flow_gives_up(flow))
			return 0;
		if ((error = look_for_work(link)))
			return error;
		if (spins >= SPINS_PER_LOOK * LOOKS_PER_YIELD)
			sched_yield();
	}
	if (link->checks &&
	    perf_pattern_check(link->sink.data, flow->message_bytes - 1, polled_key(link),
			       perf_flow_counted(flow, PERF_RECEIVED)))
		return -EBADMSG;
	perf_flow_count(flow, PERF_RECEIVED, 1);
	return 1;
}

int verbs_run_polled(struct perf_flow *flow)
{
	int result = verbs_migrate_if_due(flow->state);

	if (result || flow->leads)
		return result ?: perf_flow_ping_pong(flow, write_mark, await_mark);
	while ((result = await_mark(flow)) > 0 && !(result = write_mark(flow)))
		;
	return result;
}
