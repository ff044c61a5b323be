/* The ring of records, with its two ends in two threads or taking turns in one. */
#include "device/shm/ring.h"
#include "../random.h"
#include "../unit.h"

#include <pthread.h>
#include <sched.h>

#define RING_BYTES (128U * 1024)
#define REQUESTS 100000U

static _Alignas(4096) char memory[RING_BYTES + RING_SLACK_BYTES];
static struct ring_request requests[RING_REQUESTS];
static struct ring_shared shared;
static struct ring_writer writer;
static struct ring_reader reader;
static _Atomic uint32_t next_due;

static int open_ring(void **state __attribute__((unused)))
{
	memset(memory, 0, sizeof(memory));
	memset(&shared, 0, sizeof(shared));
	writer =
		(struct ring_writer){ memory, RING_BYTES, .requests = requests, .shared = &shared };
	reader = (struct ring_reader){ memory, RING_BYTES, .shared = &shared };
	next_due = 0;
	return 0;
}

static void consume(const struct record *record)
{
	reader.head += record_bytes(record->payload_bytes);
}

/* Each payload is full of the stamps that its lines will have on the next lap. */
static void records_arrive_whole_and_old_payload_is_never_a_record(void **state)
{
	struct random random = { 1 };

	(void)state;
	for (uint32_t i = 0; i < 20000; i++) {
		uint32_t bytes = random_length(&random, FRAGMENT_BYTES);
		struct record *record = ring_reserve(&writer, bytes);

		assert_non_null(record);
		for (uint32_t at = CACHE_LINE; at + 4 <= sizeof(*record) + bytes; at += CACHE_LINE)
			memcpy((char *)record + at,
			       &(uint32_t){ ring_stamp(writer.tail + at + RING_BYTES) }, 4);
		record->offset_bytes = i;
		assert_null(ring_peek(&reader));
		ring_publish(&writer, record, bytes);
		assert_ptr_equal(ring_peek(&reader), record);
		assert_int_equal(record->offset_bytes, i);
		assert_int_equal(record->payload_bytes, bytes);
		consume(record);
		ring_release(&reader);
	}
}

static bool put_request(uint32_t number)
{
	struct record *record = ring_reserve_request(&writer, 0);

	if (record) {
		record->offset_bytes = number;
		ring_publish_request(&writer, record, 0, NULL, 0);
	}
	return record;
}

static void claim_prevents_withdrawal_and_withdrawal_voids_requests(void **state)
{
	(void)state;
	assert_true(put_request(0) && put_request(1));
	assert_true(ring_claim(&reader, ring_peek(&reader)));
	assert_false(ring_withdraw(&writer));
	consume(ring_peek(&reader));
	reader.executed++;
	ring_release(&reader);
	assert_true(ring_withdraw(&writer));
	assert_int_equal(ack_count(shared.ack), 1);
	assert_false(ring_claim(&reader, ring_peek(&reader)));
}

static void carry_out(uint32_t number)
{
	if (atomic_fetch_add(&next_due, 1) != number)
		abort();
}

static void *read_and_decline(void *unused)
{
	struct random random = { 2 };

	while (next_due < REQUESTS) {
		struct record *record;

		for (int n = 8; n-- && (record = ring_peek(&reader)); consume(record)) {
			if (!ring_claim(&reader, record))
				continue;
			if (random_one_in(&random, 200)) {
				ring_decline(&reader);
				continue;
			}
			carry_out(record->offset_bytes);
			reader.executed++;
		}
		ring_release(&reader);
		if (!ring_peek(&reader))
			sched_yield();
	}
	return unused;
}

static void each_request_is_carried_out_once_and_in_order_by_one_end(void **state)
{
	struct random random = { 3 };
	uint32_t done = 0;
	pthread_t thread;

	(void)state;
	assert_int_equal(pthread_create(&thread, NULL, read_and_decline, NULL), 0);
	while (done < REQUESTS) {
		uint32_t next = done + ring_unretired(&writer);
		bool has_put = next < REQUESTS && put_request(next);
		bool withdrew = random_one_in(&random, 100) && ring_withdraw(&writer);
		uint64_t ack = load_acquire(&shared.ack);

		done += ack_count(ack) - writer.retired;
		writer.retired = ack_count(ack);
		if (withdrew || ack_ends_round(ack, &writer)) {
			ring_start_round(&writer);
			if (done < REQUESTS)
				carry_out(done++);
		} else if (!has_put && random_one_in(&random, 20)) {
			sched_yield();
		}
	}
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_int_equal(next_due, REQUESTS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(records_arrive_whole_and_old_payload_is_never_a_record,
				       open_ring),
		cmocka_unit_test_setup(claim_prevents_withdrawal_and_withdrawal_voids_requests,
				       open_ring),
		cmocka_unit_test_setup(each_request_is_carried_out_once_and_in_order_by_one_end,
				       open_ring),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
