/* The fixture of the endpoint's tests: three endpoints, each in a domain of its own. */
#pragma once
#include <adverb/endpoint.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "../unit.h"
#include "base/util.h"

#define PATIENCE (60 * ADV_SECOND)
#define LARGE (300 * KIB) /* waits for a grant */

struct end {
	struct adv_domain *domain;
	struct adv_queue *sends, *receives;
	struct adv_counter *counters[ADV_RESULT_REMOTE_READ + 1];
	struct adv_endpoint *endpoint;
};

/* Each knows all three, by these numbers. */
enum { A, B, C, ENDS };
extern struct end ends[ENDS];
extern bool with_lanes; /* unless the program's argument is "no-lanes" */
/* Two areas of 4 * LARGE bytes: one with a pattern, one with zeros. */
extern uint8_t *source, *sink;

int rig_set_up(void **state);
int rig_tear_down(void **state);

/* Replaces an end's endpoint, and introduces all to each other. */
void rig_remake(int end, struct adv_endpoint_options options);

#define RIGGED(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)
#define RIG_MAIN(...)                                                      \
	int main(int argc, char **argv)                                    \
	{                                                                  \
		const struct CMUnitTest tests[] = { __VA_ARGS__ };         \
                                                                           \
		with_lanes = argc < 2 || strcmp(argv[1], "no-lanes") != 0; \
		return cmocka_run_group_tests(tests, NULL, NULL);          \
	}

#define OK(call) assert_int_equal(call, 0)
#define OP(memory, bytes, ...) \
	(&(struct adv_operation){ &(struct iovec){ (void *)(memory), bytes }, 1, __VA_ARGS__ })
#define SEND(end, ...) OK(adv_endpoint_send(ends[end].endpoint, OP(__VA_ARGS__)))
#define RECEIVE(end, ...) OK(adv_endpoint_receive(ends[end].endpoint, OP(__VA_ARGS__)))

/* Waits for the next result, which must have that error. */
struct adv_result next_result(struct adv_queue *queue, int error);
#define sent(end) next_result(ends[end].sends, 0)
#define received(end) next_result(ends[end].receives, 0)

bool is_empty(struct adv_queue *queue);
struct adv_endpoint_info info_of(int end);

/* Returns when all that `from` has sent to `to` so far has arrived. */
void settle(int from, int to);
