/* Once it is set up, the engine allocates nothing. This program counts by replacing malloc. */
#include <stdlib.h>

#include "rig.h"

#define EXPORTED __attribute__((visibility("default")))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

/* The device's thread allocates when its timers say. */
static __thread __attribute__((tls_model("initial-exec"))) volatile uint32_t allocations;

EXPORTED void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
	allocations++;
	return __libc_calloc(count, size);
}

EXPORTED void *realloc(void *memory, size_t size)
{
	allocations++;
	return __libc_realloc(memory, size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
	allocations++;
	return __libc_memalign(alignment, size);
}

static void do_nothing(void *context __attribute__((unused)))
{
}

static void work(struct adv_timer *timer, uint32_t rounds)
{
	for (uint32_t round = 0; round < rounds; round++) {
		adv_timer_start(timer, round % 2 * ADV_SECOND, 0);
		ok(adv_engine_call(rig.engine, do_nothing, NULL));
		stream(&rig.a, 40, round % 2 ? 8 : 600);
		run_until(rig.b.received == rig.a.posted);
		release_kept(&rig.b);
		run_for(50 * ADV_MICROSECOND);
	}
}

static void expect_no_allocation(enum adv_transport transport, struct adv_srq *srq)
{
	uint32_t before = allocations;
	struct adv_timer *timer;

	ok(adv_timer_create(rig.engine, do_nothing, NULL, &timer));
	assert_true(allocations > before);
	open_pair(QP(.transport = transport, .send_depth = 16), QP(.srq = srq));
	rig.b.keeps = true;
	work(timer, 4);
	before = allocations;
	work(timer, 300);
	assert_int_equal(allocations, before);
}

TEST(reliable_traffic_allocates_nothing)
{
	expect_no_allocation(ADV_RC, NULL);
}

TEST(datagrams_allocate_nothing)
{
	expect_no_allocation(ADV_UD, NULL);
}

TEST(an_srq_allocates_nothing)
{
	struct adv_srq *srq;

	ok(adv_srq_create(rig.engine, NULL, &srq));
	expect_no_allocation(ADV_RC, srq);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(reliable_traffic_allocates_nothing),
		RIGGED(datagrams_allocate_nothing),
		RIGGED(an_srq_allocates_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
