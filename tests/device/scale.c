/* Many queue pairs and many processes, within fixed budgets of memory and descriptors. */
#include "fixture/fixture.h"

#include <sys/resource.h>

#define AT_SCALE .needs = (OWN_PROCESSES | SOFTWARE_DEVICE)

/* Queue pairs that share an end's CQ and memory, each with a peer of its own. */
struct fleet {
	struct ibv_qp **qps;
	uint32_t *numbers;
	size_t count;
};

static struct fleet create_fleet(struct end *end, size_t count, uint32_t depth)
{
	struct fleet fleet = { must(calloc(count, sizeof(struct ibv_qp *))),
			       must(calloc(count, sizeof(uint32_t))), count };

	for (size_t i = 0; i < count; i++) {
		struct ibv_qp_init_attr init = small_qp(end);

		init.cap.max_send_wr = init.cap.max_recv_wr = depth;
		fleet.qps[i] = must(ibv_create_qp(end->pd, &init));
		fleet.numbers[i] = fleet.qps[i]->qp_num;
	}
	return fleet;
}

static void destroy_fleet(struct fleet *fleet)
{
	for (size_t i = 0; i < fleet->count; i++)
		check_ok(ibv_destroy_qp(fleet->qps[i]));
	free(fleet->qps);
	free(fleet->numbers);
}

static void connect_to(const struct end *end, struct ibv_qp *qp, uint32_t peer_qpn)
{
	struct ibv_qp_attr attr = end->attr;

	attr.dest_qp_num = peer_qpn;
	raise_qp(qp, attr, IBV_QPS_RTS);
}

/* A copy of `end` that posts to `qp`. */
static struct end through(const struct end *end, struct ibv_qp *qp)
{
	struct end view = *end;

	view.qp = qp;
	return view;
}

TEST(ten_thousand_queue_pairs_take_no_descriptor_and_under_4_kib_each, AT_SCALE,
     .modes = MODE_PLAIN | MODE_REFUSED, .queues.cq_depth = 16)
{
	enum { COUNT = 10000 };
	struct fleet fleet;
	int descriptors;
	size_t before;

	warm_up(end);
	descriptors = count_descriptors();
	before = resident_bytes();
	fleet = create_fleet(end, COUNT, 1);
	publish(fleet.numbers, COUNT * sizeof(uint32_t));
	for (size_t i = 0; i < COUNT; i++) {
		struct end view = through(end, fleet.qps[i]);

		connect_to(end, view.qp, ((const uint32_t *)published_by(end->peer_rank))[i]);
		receive(&view, .id = i, .offset = 8 * i, .length = 8);
	}
	check_ok(ibv_resize_cq(end->cq, COUNT));
	for (int sender = REQUESTER; sender <= RESPONDER; sender++) {
		on(sender) {
			for (size_t i = 0; i < COUNT; i++) {
				struct end view = through(end, fleet.qps[i]);

				perform(&view, SEND, .offset = 100000, .length = 8);
			}
		}
		on(!sender)
			for (size_t i = 0; i < COUNT; i++)
				check_equal(expect_message(end, i, 8).qp_num, fleet.numbers[i]);
	}
	/* The queues, of one entry each, are counted in. */
	check_at_most((resident_bytes() - before) / COUNT, 4 * KIB - 1);
	check_at_most(count_descriptors(), descriptors + link_is("tcp")); /* a crossed dial */
	meet();
	destroy_fleet(&fleet);
}

TEST(queue_pairs_run_out_with_an_error_and_come_back, AT_SCALE, .modes = MODE_PLAIN)
{
	struct ibv_qp_init_attr init = small_qp(end);
	struct ibv_device_attr device;
	struct fleet fleet;

	check_ok(ibv_query_device(end->context, &device));
	fleet = create_fleet(end, device.max_qp - 1, 1);
	check_refused(ibv_create_qp(end->pd, &init), ENOMEM);
	check_connection(end);
	destroy_fleet(&fleet);
	check_connection(add_queues(end, .transport = RC));
}

enum { RANKS = 64, BURST = 16, MESSAGE = 4000, ROUNDS = 6 };

/* Together. Every end sends a burst to every end, itself included. */
static void exchange_bursts(struct end *end, const struct fleet *fleet)
{
	for (size_t rank = 0; rank < RANKS; rank++) {
		struct end view = through(end, fleet->qps[rank]);

		for (int i = 0; i < BURST; i++)
			receive(&view, .id = rank, .offset = (1 + rank) * PAGE, .length = MESSAGE);
	}
	meet();
	for (size_t step = 0; step < RANKS; step++) {
		struct end view = through(end, fleet->qps[(end->rank + step) % RANKS]);

		for (int i = 0; i < BURST; i++)
			post(&view, SEND, .length = MESSAGE, .unsignalled = i < BURST - 1);
	}
	for (int i = 0; i < RANKS * (BURST + 1); i++)
		check_equal(wait_by_events(end).status, IBV_WC_SUCCESS);
	for (int rank = 0; rank < RANKS; rank++)
		check_pattern(end->memory->bytes + (1 + rank) * PAGE, MESSAGE, rank, 0);
	restore(end, PAGE, RANKS * PAGE);
}

/* Each pair exchanges enough to touch all of a ring of 256 KiB. */
TEST(sixty_four_processes_talk_all_to_all_within_1024_descriptors_and_32_mib,
     .queues.channel = true, AT_SCALE, .ends = RANKS, .closed = true,
     .modes = MODE_PLAIN | MODE_MAPPED | MODE_REFUSED, .queues.cq_depth = RANKS * (BURST + 1))
{
	struct fleet fleet;

	check_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 }));
	open_end(end, (1 + RANKS) * PAGE);
	fleet = create_fleet(end, RANKS, BURST);
	publish(fleet.numbers, RANKS * sizeof(uint32_t));
	for (int rank = 0; rank < RANKS; rank++)
		connect_to(end, fleet.qps[rank], ((const uint32_t *)published_by(rank))[end->rank]);
	for (int round = 0; round < ROUNDS; round++)
		exchange_bursts(end, &fleet);
	check_at_least(device_shared_bytes(), 1);
	check_at_most(device_shared_bytes(), 32 * MIB);
	meet();
	destroy_fleet(&fleet);
}
