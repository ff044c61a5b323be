/*
 * The shapes of traffic that real programs have and perftest's defaults do not, in plain verbs on
 * heap memory. It is linked to libibverbs alone, so that any build's `adverb run` can run it.
 *
 * usage: bench-shapes METHOD OPERATION BYTES [srq|extended|events]
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "group.h"

enum {
	PORT = 1,
	WINDOW = 64,
	RECEIVES = 256,
	POLL_BATCH = 16,
	MAX_READS = 16,
	SLOT_BYTES = 64 * 1024,
	MEMORY_BYTES = 2 * WINDOW * SLOT_BYTES,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		 IBV_ACCESS_REMOTE_ATOMIC,
};

#define RUN_NS (300 * NS_PER_MS)

struct address {
	uint64_t inbox;
	uint32_t qpn, rkey;
};

/* One QP with all that belongs to it. */
struct end {
	struct ibv_comp_channel *channel;
	struct ibv_cq_ex *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_ex *qp_ex;
	uint32_t lkey;
	char *outbox; /* a slot for each request of the window */
	uint64_t *inbox; /* one slot for all that arrives */
	struct address peer;
	uint64_t posted, completed, received;
};

static struct {
	enum ibv_wr_opcode opcode;
	uint32_t length_bytes;
	bool srq, extended, events;
	bool answered; /* the target sends a message for each that it receives */
	uint64_t window;
} shape;

static struct board {
	struct address addresses[2]; /* each by its rank, before a barrier */
	double rates[2]; /* requests a second, each by its rank as it ends */
	atomic_bool finished; /* by the initiator */
} * board;

static void *need(void *object, const char *what)
{
	if (!object)
		err(EXIT_FAILURE, "cannot get %s", what);
	return object;
}

static void check(int error, const char *action)
{
	if (error)
		errx(EXIT_FAILURE, "cannot %s: %s", action, strerror(error));
}

static struct ibv_pd *open_pd(void)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL), "the list of devices");
	struct ibv_context *context =
		need(ibv_open_device(need(devices[0], "a device")), "a device's context");

	ibv_free_device_list(devices);
	return need(ibv_alloc_pd(context), "a protection domain");
}

static struct address create_end(struct end *end, struct ibv_pd *pd)
{
	char *memory = memset(need(aligned_alloc(4096, MEMORY_BYTES), "memory"), 0, MEMORY_BYTES);
	struct ibv_mr *mr = need(ibv_reg_mr(pd, memory, MEMORY_BYTES, ACCESS), "a memory region");
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = RECEIVES, .max_sge = 1 } };
	struct ibv_cq_init_attr_ex cq = { .cqe = 4 * RECEIVES };
	struct ibv_qp_init_attr_ex qp = {
		.cap = { 2 * WINDOW, RECEIVES, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (shape.extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	*end = (struct end){ .lkey = mr->lkey,
			     .outbox = memory,
			     .inbox = (uint64_t *)(memory + MEMORY_BYTES / 2) };
	if (shape.events)
		cq.channel = end->channel = need(ibv_create_comp_channel(pd->context), "a channel");
	if (shape.srq)
		qp.srq = end->srq = need(ibv_create_srq(pd, &srq), "a shared receive queue");
	end->cq = need(ibv_create_cq_ex(pd->context, &cq), "a completion queue");
	qp.send_cq = qp.recv_cq = ibv_cq_ex_to_cq(end->cq);
	end->qp = need(ibv_create_qp_ex(pd->context, &qp), "a queue pair");
	if (shape.extended)
		end->qp_ex = need(ibv_qp_to_qp_ex(end->qp), "an extended queue pair");
	return (struct address){ (uintptr_t)end->inbox, end->qp->qp_num, mr->rkey };
}

static void post_receive(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->inbox, SLOT_BYTES, end->lkey };
	struct ibv_recv_wr request = { .sg_list = &sge, .num_sge = 1 }, *bad;

	check(end->srq ? ibv_post_srq_recv(end->srq, &request, &bad)
		       : ibv_post_recv(end->qp, &request, &bad),
	      "post a receive");
}

static void connect_end(struct end *end, struct address peer)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_port_attr port;

	check(ibv_query_port(end->qp->context, PORT, &port), "query the port");

	struct ibv_qp_attr attributes = {
		.path_mtu = port.active_mtu,
		.dest_qp_num = peer.qpn,
		.qp_access_flags = ACCESS,
		.ah_attr = { .dlid = port.lid, .port_num = PORT },
		.max_rd_atomic = MAX_READS,
		.max_dest_rd_atomic = MAX_READS,
		.min_rnr_timer = 1,
		.port_num = PORT,
		.timeout = 16,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	end->peer = peer;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		attributes.qp_state = state;
		check(ibv_modify_qp(end->qp, &attributes, IBV_QP_STATE | masks[state]),
		      "connect a queue pair");
	}
	for (int i = 0; i < RECEIVES; i++)
		post_receive(end);
	if (end->channel)
		check(ibv_req_notify_cq(ibv_cq_ex_to_cq(end->cq), 0), "arm the completion queue");
}

/* One signalled request. Its first word is its number, which the receiver checks. */
static void post_request(struct end *end)
{
	uint64_t *slot = (uint64_t *)(end->outbox + end->posted % WINDOW * SLOT_BYTES);

	*slot = ++end->posted;
	if (end->qp_ex) {
		ibv_wr_start(end->qp_ex);
		end->qp_ex->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_send(end->qp_ex);
		ibv_wr_set_sge(end->qp_ex, end->lkey, (uintptr_t)slot, shape.length_bytes);
		check(ibv_wr_complete(end->qp_ex), "post a request");
		return;
	}

	struct ibv_sge sge = { (uintptr_t)slot, shape.length_bytes, end->lkey };
	struct ibv_send_wr *bad, request = { .sg_list = &sge,
					     .num_sge = 1,
					     .opcode = shape.opcode,
					     .send_flags = IBV_SEND_SIGNALED,
					     .wr.rdma = { end->peer.inbox, end->peer.rkey } };

	if (shape.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		request.wr.atomic.compare_add = 1;
		request.wr.atomic.rkey = end->peer.rkey;
	}
	check(ibv_post_send(end->qp, &request, &bad), "post a request");
}

static int poll_extended(struct ibv_cq_ex *cq, struct ibv_wc *completions)
{
	int count = 0, error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });

	if (error)
		return error == ENOENT ? 0 : -1;
	do {
		completions[count].status = cq->status;
		completions[count].opcode = ibv_wc_read_opcode(cq);
	} while (++count < POLL_BATCH && !ibv_next_poll(cq));
	ibv_end_poll(cq);
	return count;
}

static int poll_end(struct end *end)
{
	struct ibv_wc completions[POLL_BATCH];
	int count = end->qp_ex ? poll_extended(end->cq, completions)
			       : ibv_poll_cq(ibv_cq_ex_to_cq(end->cq), POLL_BATCH, completions);

	if (count < 0)
		errx(EXIT_FAILURE, "cannot poll the completion queue");
	for (int i = 0; i < count; i++) {
		if (completions[i].status != IBV_WC_SUCCESS)
			errx(EXIT_FAILURE, "a work request failed: %s",
			     ibv_wc_status_str(completions[i].status));
		if (!(completions[i].opcode & IBV_WC_RECV)) {
			end->completed++;
			continue;
		}
		if (*end->inbox < ++end->received)
			errx(EXIT_FAILURE, "a receive completed before its bytes had landed");
		post_receive(end);
	}
	return count;
}

static void make_progress(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	if (poll_end(end) || !end->channel)
		return;
	if (ibv_get_cq_event(end->channel, &cq, &context))
		err(EXIT_FAILURE, "cannot get a completion event");
	ibv_ack_cq_events(cq, 1);
	check(ibv_req_notify_cq(cq, 0), "arm the completion queue");
}

static double rate_since(uint64_t start_ns, uint64_t requests)
{
	return (double)requests * NS_PER_S / (double)(clock_now_ns() - start_ns);
}

static void run_initiator(struct end *end)
{
	const uint64_t *done = shape.answered ? &end->received : &end->completed;
	uint64_t start_ns = clock_now_ns();

	while (end->posted % WINDOW || clock_now_ns() - start_ns < RUN_NS) {
		post_request(end);
		while (end->posted - *done >= shape.window)
			make_progress(end);
	}
	board->rates[0] = rate_since(start_ns, end->posted);
	while (end->completed < end->posted)
		make_progress(end);
	board->finished = true;
	/* Wakes a target that sleeps on its channel. */
	if (end->channel)
		post_request(end);
}

static void run_target(struct end *end)
{
	while (!atomic_load_explicit(&board->finished, memory_order_relaxed)) {
		make_progress(end);
		if (shape.answered && end->posted < end->received)
			post_request(end);
	}
}

static void run_pair(int rank)
{
	struct end end;

	board->addresses[rank] = create_end(&end, open_pd());
	group_barrier();
	connect_end(&end, board->addresses[!rank]);
	group_barrier();
	if (rank)
		run_target(&end);
	else
		run_initiator(&end);
	group_barrier();
}

/* Streams between two QPs of its own. Two threads that do so share nothing but the PD. */
static void run_worker(int rank, struct ibv_pd *pd)
{
	struct end sender, receiver;
	struct address from = create_end(&sender, pd), to = create_end(&receiver, pd);

	connect_end(&sender, to);
	connect_end(&receiver, from);

	uint64_t start_ns = clock_now_ns();

	while (clock_now_ns() - start_ns < 2 * RUN_NS) {
		for (int i = 0; i < POLL_BATCH; i++)
			post_request(&sender);
		while (sender.completed < sender.posted || receiver.received < sender.posted) {
			poll_end(&sender);
			poll_end(&receiver);
		}
	}
	board->rates[rank] = rate_since(start_ns, sender.posted);
}

static void run_worker_process(int rank)
{
	run_worker(rank, open_pd());
}

static void *run_second_thread(void *pd)
{
	group_pin(1, 2);
	run_worker(1, pd);
	return NULL;
}

static void run_worker_threads(void)
{
	struct ibv_pd *pd = open_pd();
	pthread_t thread;

	check(pthread_create(&thread, NULL, run_second_thread, pd), "start a thread");
	group_pin(0, 2);
	run_worker(0, pd);
	pthread_join(thread, NULL);
}

static _Noreturn void usage(void)
{
	errx(2, "usage: bench-shapes ping_pong|round_trip|stream|processes|threads "
		"send|write|write_imm|read|atomic BYTES [srq|extended|events]");
}

static size_t choose(const char *word, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (words[i] && !strcmp(word, words[i]))
			return i;
	usage();
}

/* Prints microseconds for the first two methods, and else millions of requests a second. */
int main(int argc, char **argv)
{
	enum method { PING_PONG, ROUND_TRIP, STREAM, PROCESSES, THREADS };
	enum variant { PLAIN, SRQ, EXTENDED, EVENTS };
	static const char *const methods[] = { "ping_pong", "round_trip", "stream", "processes",
					       "threads" };
	static const char *const variants[] = { "plain", "srq", "extended", "events" };
	static const char *const operations[] = {
		[IBV_WR_SEND] = "send",
		[IBV_WR_RDMA_WRITE] = "write",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "write_imm",
		[IBV_WR_RDMA_READ] = "read",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "atomic",
	};

	if (argc != 4 && argc != 5)
		usage();

	enum method method = choose(argv[1], methods, ARRAY_SIZE(methods));
	enum variant variant = argv[4] ? choose(argv[4], variants, ARRAY_SIZE(variants)) : PLAIN;
	unsigned long length_bytes = strtoul(argv[3], NULL, 10);

	shape.opcode = choose(argv[2], operations, ARRAY_SIZE(operations));
	shape.length_bytes = (uint32_t)length_bytes;
	shape.srq = variant == SRQ;
	shape.extended = variant == EXTENDED;
	shape.events = variant == EVENTS;
	shape.answered = method == PING_PONG;
	shape.window = method == STREAM ? WINDOW : 1;
	if (length_bytes < sizeof(uint64_t) || length_bytes > SLOT_BYTES)
		errx(2, "a message has 8 to %d bytes", SLOT_BYTES);
	if (variant != PLAIN && shape.opcode != IBV_WR_SEND)
		errx(2, "%s is for send alone", argv[4]);

	board = group_shared_memory(sizeof(*board));
	if (method == THREADS)
		run_worker_threads();
	else
		group_run(2, method == PROCESSES ? run_worker_process : run_pair);

	double millions = (board->rates[0] + board->rates[1]) / 1e6;

	printf("%.4f\n", method >= STREAM ? millions : (shape.answered ? 0.5 : 1) / millions);
	return EXIT_SUCCESS;
}
