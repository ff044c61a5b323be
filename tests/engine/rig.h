/*
 * The fixture of the engine's tests: one engine and one pool, and two QPs that record what happens
 * to them. Its teardown checks that every buffer is back, so each test also tests the balance.
 */
#pragma once
#include <adverb/engine.h>
#include <errno.h>
#include <string.h>

#include "../unit.h"
#include "base/clock.h"
#include "base/util.h"

#define PATIENCE (20 * ADV_SECOND)
#define POOL_BUFFERS 512
#define BUFFER_BYTES 2048
#define ALL_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

struct end {
	struct adv_qp *qp;
	uint32_t received;
	uint32_t disordered; /* messages whose first word was not their place in the stream */
	struct adv_message last;
	unsigned char last_data[BUFFER_BYTES];
	bool keeps; /* hold each message's buffer */
	uint32_t kept_count;
	struct adv_buffer *kept[POOL_BUFFERS];

	uint32_t posted, succeeded, cancelled, failed; /* by post_numbered() */
	struct adv_completion last_failure;
	uint32_t rooms;
	uint32_t errors;
	int error;
	char error_text[512];
};

struct rig {
	struct adv_device *device;
	struct adv_pool *pool;
	struct adv_engine *engine;
	struct end a, b;
	uint32_t batches;
	uint32_t events[IBV_EVENT_WQ_FATAL + 1];
	struct adv_event last_event;
};

extern struct rig rig;

int rig_set_up(void **state);
int rig_tear_down(void **state);

#define RIGGED(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)
#define DEVICE(...) ADV_OPTIONS(adv_device_options, __VA_ARGS__)
#define QP(...) ADV_OPTIONS(adv_qp_options, __VA_ARGS__)
#define REQUEST(...) (&(struct adv_request){ __VA_ARGS__ })

/* Each of these fails the test at its caller's line. */
#define ok(result) check_ok((result), __FILE__, __LINE__)
#define refused(result, error, words) check_refused((result), (error), (words), __FILE__, __LINE__)
#define mentions(text, words) check_mentions((text), (words), __FILE__, __LINE__)
#define run_until(condition)                                                  \
	for (uint64_t deadline_ns = clock_now_ns() + PATIENCE; !(condition);) \
	run_once(deadline_ns, __FILE__, __LINE__)

void check_ok(int result, const char *file, int line);
void check_refused(int result, int error, const char *words, const char *file, int line);
void check_mentions(const char *text, const char *words, const char *file, int line);
void run_once(uint64_t deadline_ns, const char *file, int line);

/* Runs the engine for a while, to show that something does not happen. */
void run_for(uint64_t duration_ns);

/* Replaces the engine. The device, pool and hooks are filled in. */
void remake_engine(struct adv_engine_options *options);

/* Makes the end's QP. Handlers that `options` lacks are the recording ones. */
void open_end(struct end *end, struct adv_qp_options *options);
void connect_qps(struct adv_qp *one, struct adv_qp *other);

/* Opens and connects `a` and `b`. NULL is defaults; `b` takes the transport of `a`. */
void open_pair(struct adv_qp_options *a, struct adv_qp_options *b);
void close_end(struct end *end);
void release_kept(struct end *end);

void record_message(void *end, const struct adv_message *message);
void record_done(void *end, const struct adv_completion *completion);

/* Sends `length` bytes, at least 4, that begin with their place in the stream. */
int post_numbered(struct end *end, uint32_t length, uint32_t flags);

/* Posts `count` of those, waiting for room. */
void stream(struct end *end, uint32_t count, uint32_t length);

/* Returns when all that the end has posted is at its peer, without running the engine. */
void land(struct end *end);

static inline uint32_t reported(const struct end *end)
{
	return end->succeeded + end->cancelled + end->failed;
}

/* Skips the test on a device that lacks XRC. */
void need_transport(enum adv_transport transport);
