/*
 * The endpoint's traffic with --verify. Results may come in any order, so each names its slot.
 *
 * A message is keyed by its number, and so is a write, which its writer reads back. A read fetches
 * the pattern of its slot, and an atomic adds 1 to the word of its slot.
 */
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "perf/endpoint/station.h"
#include "perf/pattern.h"

struct slot {
	struct list node; /* among the idle or the written, unless it is in flight */
	uint32_t index;
	struct iovec source, sink;
	struct adv_span span;
	uint64_t number; /* of its operation */
	uint64_t awaited; /* the message that its receive will get */
	uint64_t added; /* to its word so far */
};

struct station_ledger {
	struct list idle, written;
	uint64_t receives; /* posted so far */
	struct slot slots[];
};

static struct slot *first_of(struct list *slots)
{
	return container_of(slots->next, struct slot, node);
}

static struct adv_operation request_of(const struct station *station, struct slot *slot,
				       const struct iovec *memory)
{
	struct adv_operation request = station->request;

	request.iov = memory;
	request.spans = &slot->span;
	request.context = slot;
	return request;
}

static int post_receive(struct station *station, struct slot *slot)
{
	struct adv_operation receive = station->receive;

	receive.iov = &slot->sink;
	receive.context = slot;
	slot->awaited = station->ledger->receives++;
	return perf_check(adv_endpoint_receive(station->endpoint, &receive));
}

/* What an earlier operation left there cannot pass for this one's. */
static int post_read(struct station *station, struct slot *slot)
{
	struct adv_operation request = request_of(station, slot, &slot->sink);

	memset(slot->sink.iov_base, 0, slot->sink.iov_len);
	return adv_endpoint_read(station->endpoint, &request);
}

static int post(struct perf_flow *flow, struct station *station, struct slot *slot)
{
	struct adv_operation request = request_of(station, slot, &slot->source);

	slot->number = station->started;
	if (flow->test->operation == READ)
		return post_read(station, slot);
	if (flow->test->operation == ADD) {
		*(uint64_t *)slot->source.iov_base = 1;
		return adv_endpoint_atomic(station->endpoint, &request,
					   &(struct adv_atomic){ ADV_ATOMIC_SUM, ADV_UINT64,
								 .fetch = &slot->sink,
								 .fetch_count = 1 });
	}
	perf_pattern_fill(slot->source.iov_base, flow->message_bytes, slot->number);
	return (flow->test->operation == WRITE ? adv_endpoint_write
					       : adv_endpoint_send)(station->endpoint, &request);
}

static int start(struct perf_flow *flow, struct station *station)
{
	struct slot *slot = first_of(&station->ledger->idle);
	int error = post(flow, station, slot);

	if (!error)
		list_remove(&slot->node);
	return error;
}

/* The peer's last message shows that it has all of ours, so the one slot is free. */
static int answer(struct perf_flow *flow)
{
	struct station *station = flow->state;
	struct slot *slot = station->ledger->slots;
	int error = perf_check(post(flow, station, slot));

	station->started++;
	perf_flow_count(flow, PERF_SENT, 1);
	return error ?: post_receive(station, slot);
}

static int take_message(struct perf_flow *flow, struct station *station, struct slot *slot)
{
	if (perf_pattern_check(slot->sink.iov_base, flow->message_bytes, slot->awaited,
			       slot->awaited))
		return -EBADMSG;
	station->arrived++;
	perf_flow_count(flow, PERF_RECEIVED, 1);
	if (flow->test->figure == PERF_LATENCY)
		return flow->leads ? 0 : answer(flow);
	return post_receive(station, slot);
}

static int check_fetched(const struct perf_flow *flow, struct slot *slot)
{
	if (flow->test->operation != ADD)
		return perf_pattern_check(
			slot->sink.iov_base, flow->message_bytes,
			flow->test->operation == READ ? slot->index : slot->number, slot->number);
	return perf_pattern_check_word(*(uint64_t *)slot->sink.iov_base, slot->added++,
				       slot->number);
}

static int take_result(struct perf_flow *flow, struct station *station,
		       const struct adv_result *result)
{
	struct slot *slot = result->context;

	if (result->kind == ADV_RESULT_RECEIVE)
		return take_message(flow, station, slot);
	if (result->kind == ADV_RESULT_WRITE) {
		list_append(&station->ledger->written, &slot->node);
		return 0;
	}
	list_append(&station->ledger->idle, &slot->node);
	station_count_completion(flow, station);
	return result->kind == ADV_RESULT_READ ? check_fetched(flow, slot) : 0;
}

static int await_work(struct perf_flow *flow)
{
	struct station *station = flow->state;
	struct list *written = &station->ledger->written;
	int error = 0;

	while (!list_empty(written) && !(error = post_read(station, first_of(written))))
		list_remove(written->next);
	if (error && error != -EAGAIN)
		return perf_check(error);
	return station_await_results(flow, take_result);
}

static int await_answer(struct perf_flow *flow)
{
	return station_await_message(flow, await_work);
}

int station_run_verified(struct perf_flow *flow)
{
	if (!flow->leads)
		return station_follow(flow, await_work);
	return flow->test->figure == PERF_LATENCY ? perf_flow_ping_pong(flow, answer, await_answer)
						  : station_lead_stream(flow, start, await_work);
}

int station_open_verified(struct perf_flow *flow, struct station *station)
{
	struct station_ledger *ledger =
		calloc(1, sizeof(*ledger) + station->slot_count * sizeof(struct slot));
	int error = 0;

	if (!ledger)
		return fail_no_memory();
	station->ledger = ledger;
	list_init(&ledger->idle);
	list_init(&ledger->written);
	for (uint32_t i = 0; i < station->slot_count && !error; i++) {
		struct slot *slot = &ledger->slots[i];
		size_t offset = i * station->stride, bytes = flow->message_bytes;

		*slot = (struct slot){
			.index = i,
			.source = { (char *)station->source.iov_base + offset, bytes },
			.sink = { (char *)station->sink.iov_base + offset, bytes },
			.span = { offset, bytes, station->span.key },
		};
		list_append(&ledger->idle, &slot->node);
		perf_pattern_fill(slot->source.iov_base, bytes, i);
		if (flow->test->operation == TAGGED && !flow->leads)
			error = post_receive(station, slot);
	}
	return error;
}
