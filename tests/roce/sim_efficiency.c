/* How much of a path the transport uses, in simulated time. The argument is a seed. */
#include "../seed.h"
#include "../unit.h"
#include "sim/plain.h"

#define MAX_SENDERS 8U
#define WRITE OPCODE_BIT(IBV_WR_RDMA_WRITE)
#define READ OPCODE_BIT(IBV_WR_RDMA_READ)
#define SEND OPCODE_BIT(IBV_WR_SEND)

#define LOCAL .delay_ns = 10 * NS_PER_US, .megabytes_per_s = 2000, .queue_bytes = 4 * MIB
#define SMALL_SOCKET .delay_ns = 10 * NS_PER_US, .megabytes_per_s = 2000, .queue_bytes = 208 * KIB
#define CAMPUS .delay_ns = 500 * NS_PER_US, .megabytes_per_s = 125, .queue_bytes = 256 * KIB
#define DISTANT .delay_ns = 25 * NS_PER_MS, .megabytes_per_s = 50, .queue_bytes = 2 * MIB
#define SHALLOW .delay_ns = 25 * NS_PER_MS, .megabytes_per_s = 50, .queue_bytes = 512 * KIB
#define JUMBLED .reorder = 50, .reorder_ns = 20 * NS_PER_US
#define JUMBLED_FAR .reorder = 50, .reorder_ns = 200 * NS_PER_US

/* The bounds catch regressions: each lies a little short of what five seeds gave. */
static const struct trial {
	const char *name;
	struct path path;
	uint32_t opcodes;
	uint32_t least_percent; /* of the path's rate */
	uint32_t most_sent; /* percent of the packets that arrive */
	uint32_t senders, message_bytes; /* if not 1 and 256 KiB */
	bool plain;
	bool sleepy; /* the first round trips take 3 ms */
} trials[] = {
	/* clang-format off */
	{ "writes fill a clean path", { LOCAL }, WRITE, 95, .most_sent = 100 },
	{ "reads fill a clean path", { LOCAL }, READ, 95, .most_sent = 100 },
	{ "writes bear 1% loss", { LOCAL, .drop = 10 }, WRITE, 85, .most_sent = 107 },
	{ "reads bear 1% loss", { LOCAL, .drop = 10 }, READ, 75, .most_sent = 105 },
	{ "writes bear 1% loss after a slow start", { LOCAL, .drop = 10 }, WRITE, 30, 107, .sleepy = true },
	{ "short sends bear 1% loss", { LOCAL, .drop = 10 }, SEND, 85, 110, .message_bytes = 4096 },
	{ "short reads bear 1% loss", { LOCAL, .drop = 10 }, READ, 70, 120, .message_bytes = 4096 },
	{ "writes bear 10% loss", { LOCAL, .drop = 100 }, WRITE, 18, .most_sent = 125 },
	{ "reads bear 10% loss", { LOCAL, .drop = 100 }, READ, 10, .most_sent = 155 },
	{ "writes bear reordering", { LOCAL, JUMBLED }, WRITE, 75, .most_sent = 120 },
	{ "reads bear reordering", { LOCAL, JUMBLED }, READ, 90, .most_sent = 105 },
	{ "writes bear duplication", { LOCAL, .duplicate = 200 }, WRITE, 95, .most_sent = 100 },
	{ "writes bear 1% loss at 1 ms", { CAMPUS, .drop = 10 }, WRITE, 50, .most_sent = 115 },
	{ "writes fill a long path", { DISTANT }, WRITE, 90, .most_sent = 105 },
	{ "reads fill a long path", { DISTANT }, READ, 80, .most_sent = 105 },
	{ "writes bear reordering on a long path", { DISTANT, JUMBLED_FAR }, WRITE, 80, .most_sent = 105 },
	{ "reads bear reordering on a long path", { DISTANT, JUMBLED_FAR }, READ, 70, .most_sent = 105 },
	{ "writes fill a long path with a short queue", { SHALLOW }, WRITE, 80, .most_sent = 105 },
	{ "a plain responder gets a full path", { LOCAL }, WRITE, 95, 100, .plain = true },
	{ "plain writes bear 1% loss", { LOCAL, .drop = 10 }, WRITE, 50, 125, .plain = true },
	{ "plain reads bear 1% loss", { LOCAL, .drop = 10 }, READ, 70, 107, .plain = true },
	{ "eight share a large socket", { LOCAL }, WRITE, 90, 105, .senders = 8 },
	{ "eight share a small socket", { SMALL_SOCKET }, WRITE, 85, 120, .senders = 8 },
	{ "eight share a slow link", { CAMPUS }, WRITE, 85, 115, .senders = 8 },
	/* clang-format on */
};

static uint64_t seed;
static struct end ends[MAX_SENDERS][2];
static struct stream streams[MAX_SENDERS];

static void start(const struct trial *trial, uint32_t senders)
{
	struct terms terms = usual_terms;
	struct load load = { trial->opcodes, trial->message_bytes ?: 256 * KIB / senders, true,
			     .requests = UINT64_MAX };

	terms.mtu = IBV_MTU_4096;
	terms.depth = trial->message_bytes ? 256 : 32;
	network_reset(seed, &trial->path);
	if (trial->path.delay_ns < 100 * NS_PER_US)
		network.socket_bytes = trial->path.queue_bytes;
	for (uint32_t i = 0; i < senders; i++) {
		if (trial->plain) {
			end_open(&ends[i][0], 1 + i, &terms);
			end_connect(&ends[i][0], 0, PLAIN_QP_NUM, &terms);
			plain_responder_start(0, &streams[i], &terms);
		} else {
			ends_join(ends[i], 1 + i, 0, &terms);
		}
		stream_open(&streams[i], &ends[i][0], &ends[i][1], &load);
	}
}

static void start_slowly(const struct trial *trial)
{
	network.to[0].delay_ns = 3 * NS_PER_MS;
	network.to[0].drop = network.to[1].drop = 0;
	streams_run(streams, 1, 60 * NS_PER_MS);
	network.to[0].delay_ns = trial->path.delay_ns;
	network.to[0].drop = network.to[1].drop = trial->path.drop;
}

/* Times are those in which the path could carry so many bytes. */
static void run_trial(void **state)
{
	const struct trial *trial = *state;
	const struct path *data_path = &network.to[trial->opcodes == READ];
	uint32_t senders = trial->senders ?: 1;
	uint64_t bytes = 128 * MIB, ns = bytes * 1000 / trial->path.megabytes_per_s;
	uint64_t total = 0, least = UINT64_MAX;

	start(trial, senders);
	if (trial->sleepy)
		start_slowly(trial);
	streams_run(streams, senders, ns / 2);
	for (uint32_t i = 0; i < senders; i++)
		streams[i].completed_bytes = 0;

	uint64_t offered = data_path->offered;

	streams_run(streams, senders, ns);
	for (uint32_t i = 0; i < senders; i++) {
		assert_int_equal(streams[i].error, IBV_WC_SUCCESS);
		total += streams[i].completed_bytes;
		least = min_u64(least, streams[i].completed_bytes);
	}
	assert_true(total);

	uint64_t percent = total * 100 / bytes, share = least * senders * 100 / total;
	uint64_t sent_percent = (data_path->offered - offered) * MTU_BYTES * 100 / total;

	printf("%s: %" PRIu64 "%% of the rate, %" PRIu64 "%% sent, least share %" PRIu64 "%%\n",
	       trial->name, percent, sent_percent, share);
	assert_in_range(percent, trial->least_percent, 105);
	assert_in_range(sent_percent, 95, trial->most_sent);
	assert_in_range(share, 50, 100);
}

static int close_all(void **state)
{
	(void)state;
	for (uint32_t i = 0; i < MAX_SENDERS; i++) {
		end_close(&ends[i][0]);
		end_close(&ends[i][1]);
		stream_close(&streams[i]);
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct CMUnitTest tests[ARRAY_SIZE(trials)];

	seed = seed_from_arguments(argc, argv);
	for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
		tests[i] = (struct CMUnitTest){ trials[i].name, run_trial, NULL, close_all,
						(void *)&trials[i] };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
