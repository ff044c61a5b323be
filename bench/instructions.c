/*
 * The paths of 8-byte messages, for callgrind to count. One thread works both ends in turn, so that
 * no poll is empty, the target is always polling, and the count does not depend on the machine's
 * load. Laps are counted singly, since in some the progress thread has just taken a lock's bias.
 *
 * usage: bench-instructions rc|ud|engine MESSAGES
 */
#include <adverb/engine.h>
#include <err.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"

#define QKEY 0x11111111U

enum { TURN_MESSAGES = 64, WARM_TURNS = 512, LAPS = 16, MESSAGE_BYTES = 8 };

static struct end {
	struct adv_engine *engine;
	struct adv_pool *pool;
	struct adv_qp *qp;
	struct ibv_qp *verbs;
	struct ibv_sge sge;
} sender, receiver;
static struct ibv_send_wr request;
static uint32_t arrived;

static _Atomic uint64_t own_time_ns; /* 0 during the set-up */

/*
 * The device distrusts a thread that has not polled for a while, and takes its slow path then. So
 * here time passes only as the clock is read, and none while this thread is off its CPU.
 */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (!own_time_ns)
		return (int)syscall(SYS_clock_gettime, clock, now);
	*now = timespec_from_ns(atomic_fetch_add(&own_time_ns, 10));
	return 0;
}

static void check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", adv_last_error());
}

static inline void complete_one(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		;
	if (count < 0 || wc.status)
		errx(EXIT_FAILURE, "a request failed");
}

static inline void post_receive(void)
{
	struct ibv_recv_wr receive = { .sg_list = &receiver.sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(receiver.verbs, &receive, &bad))
		errx(EXIT_FAILURE, "cannot post a receive");
}

/* As perftest's latency tests work: one request a call, each signalled and none inline. */
static void raw_turn(void)
{
	struct ibv_send_wr *bad;

	for (int i = 0; i < TURN_MESSAGES; i++) {
		if (ibv_post_send(sender.verbs, &request, &bad))
			errx(EXIT_FAILURE, "cannot post a send");
		complete_one(receiver.verbs->recv_cq);
		post_receive();
		complete_one(sender.verbs->send_cq);
	}
}

static void count_arrival(void *context __attribute__((unused)),
			  const struct adv_message *message __attribute__((unused)))
{
	arrived++;
}

static void engine_turn(void)
{
	uint64_t number = 0;

	while (number++ < TURN_MESSAGES)
		check(adv_send(sender.qp, &number, MESSAGE_BYTES, ADV_MORE));
	check(adv_engine_poll(sender.engine));
	for (arrived = 0; arrived < TURN_MESSAGES;)
		check(adv_engine_poll(receiver.engine));
}

static const struct scenario {
	const char *name;
	enum adv_transport transport;
	void (*turn)(void);
	void (*on_receive)(void *context, const struct adv_message *message);
} scenarios[] = {
	{ "rc", ADV_RC, raw_turn, NULL },
	{ "ud", ADV_UD, raw_turn, NULL },
	{ "engine", ADV_RC, engine_turn, count_arrival },
}, *scenario;

/* Callgrind counts from its entry to its exit. */
static __attribute__((noinline)) void counted_lap(long turns)
{
	while (turns-- > 0)
		scenario->turn();
}

static void open_end(struct end *end)
{
	check(adv_engine_create(ADV_OPTIONS(adv_engine_options, .wait = ADV_WAIT_SPIN),
				&end->engine));
	check(adv_pool_create(
		adv_engine_device(end->engine),
		ADV_OPTIONS(adv_pool_options, .buffers = 16 * TURN_MESSAGES, .buffer_bytes = 64),
		&end->pool));
	check(adv_qp_create(
		end->engine,
		ADV_OPTIONS(adv_qp_options, .pool = end->pool, .qkey = QKEY,
			    .transport = scenario->transport, .on_receive = scenario->on_receive,
			    .flags = scenario->on_receive ? 0 : ADV_QP_NO_RECEIVES,
			    .send_depth = 4 * TURN_MESSAGES, .receive_depth = 4 * TURN_MESSAGES),
		&end->qp));

	struct adv_buffer *buffer = adv_pool_get(end->pool);

	if (!buffer)
		errx(EXIT_FAILURE, "the pool is empty");
	end->verbs = adv_qp_query(end->qp)->verbs;
	end->sge = (struct ibv_sge){ (uintptr_t)buffer->data, buffer->capacity, buffer->lkey };
}

static void connect_end(struct end *end, const struct end *other)
{
	struct adv_address address;

	adv_qp_address(other->qp, &address);
	check(adv_qp_connect(end->qp, &address));
}

static void prepare_raw(void)
{
	struct ibv_port_attr port;

	if (ibv_query_port(sender.verbs->context, 1, &port))
		errx(EXIT_FAILURE, "cannot query the port");
	sender.sge.length = MESSAGE_BYTES;
	request = (struct ibv_send_wr){ .sg_list = &sender.sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };
	post_receive();
	if (scenario->transport != ADV_UD)
		return;
	request.wr.ud.ah = ibv_create_ah(sender.verbs->pd,
					 &(struct ibv_ah_attr){ .dlid = port.lid, .port_num = 1 });
	request.wr.ud.remote_qpn = receiver.verbs->qp_num;
	request.wr.ud.remote_qkey = QKEY;
}

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 3 && i < ARRAY_SIZE(scenarios); i++)
		if (!strcmp(argv[1], scenarios[i].name))
			scenario = &scenarios[i];
	if (!scenario)
		errx(2, "usage: bench-instructions rc|ud|engine MESSAGES");
	open_end(&sender);
	open_end(&receiver);
	connect_end(&sender, &receiver);
	connect_end(&receiver, &sender);
	if (!scenario->on_receive)
		prepare_raw();
	scenario->turn();
	own_time_ns = clock_now_ns();
	for (int turn = 0; turn < WARM_TURNS; turn++)
		scenario->turn();
	for (int lap = 0; lap < LAPS; lap++)
		counted_lap(strtol(argv[2], NULL, 10) / TURN_MESSAGES / LAPS);
	return EXIT_SUCCESS;
}
