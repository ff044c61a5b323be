/* Encodes qperf's messages, and decodes them into checked structs. */
#include "perf/protocol/qperf.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "perf/error.h"

#define VERSION_MAJOR 0
#define VERSION_MINOR 4
#define VERSION_PATCH 11
#define NO_STOCK_TEST UINT16_MAX
#define STOCK_DEFAULT_TIME_NS (2 * NS_PER_S)
#define COUNT_MAX (UINT64_C(1) << 62)
#define CLOCK_MAX_NS 0x1p62

/* The end of the request: after the NUL of the static rate's name, which is never this long. */
static const char offer[] = "adverb-2";
#define OFFER_AT (PERF_REQUEST_BYTES - sizeof(offer))

/* A request names its test by its place here. */
static const char *const stock_tests[] = {
	"conf",
	"quit",
	"rds_bw",
	"rds_lat",
	"sctp_bw",
	"sctp_lat",
	"sdp_bw",
	"sdp_lat",
	"tcp_bw",
	"tcp_lat",
	"udp_bw",
	"udp_lat",
	"rc_bi_bw",
	"rc_bw",
	"rc_compare_swap_mr",
	"rc_fetch_add_mr",
	"rc_lat",
	"rc_rdma_read_bw",
	"rc_rdma_read_lat",
	"rc_rdma_write_bw",
	"rc_rdma_write_lat",
	"rc_rdma_write_poll_lat",
	"uc_bi_bw",
	"uc_bw",
	"uc_lat",
	"uc_rdma_write_bw",
	"uc_rdma_write_lat",
	"uc_rdma_write_poll_lat",
	"ud_bi_bw",
	"ud_bw",
	"ud_lat",
	"ver_rc_compare_swap",
	"ver_rc_fetch_add",
};

static void put(uint8_t **at, uint64_t value, size_t bytes)
{
	for (; bytes; bytes--, value >>= 8)
		*(*at)++ = (uint8_t)value;
}

static uint64_t get(const uint8_t **at, size_t bytes)
{
	uint64_t value = 0;

	for (size_t i = 0; i < bytes; i++)
		value |= (uint64_t) * (*at)++ << 8 * i;
	return value;
}

/* The message starts out as zeroes. */
static void put_text(uint8_t **at, const char *text)
{
	memcpy(*at, text, strnlen(text, PERF_NAME_BYTES - 1));
	*at += PERF_NAME_BYTES;
}

static void get_text(const uint8_t **at, char text[PERF_NAME_BYTES])
{
	perf_copy_as_text(text, PERF_NAME_BYTES, *at, PERF_NAME_BYTES);
	*at += PERF_NAME_BYTES;
}

static uint16_t index_of(const struct perf_test *test)
{
	for (size_t i = 0; i < ARRAY_SIZE(stock_tests); i++)
		if (!strcmp(test->name, stock_tests[i]))
			return (uint16_t)i;
	return NO_STOCK_TEST;
}

bool perf_is_stock_test(const struct perf_test *test)
{
	return index_of(test) != NO_STOCK_TEST;
}

static uint64_t to_whole_seconds(uint64_t ns)
{
	return (ns + NS_PER_S - 1) / NS_PER_S * NS_PER_S;
}

void perf_restrict_to_stock(const struct perf_test *test, struct perf_parameters *parameters)
{
	if (!(test->flags & PERF_STOCK_COUNTS)) {
		parameters->no_msgs = 0;
		parameters->time_ns = parameters->time_ns ?: STOCK_DEFAULT_TIME_NS;
	}
	if (perf_test_uses(test, parameters) & PERF_BIT(PERF_MTU_SIZE))
		parameters->mtu_size = parameters->mtu_size ?: PERF_STOCK_MTU_BYTES;
	parameters->time_ns = to_whole_seconds(parameters->time_ns);
	parameters->flip = 0;
	parameters->warm_up_ns = 0;
}

/* The numbers come in the order of enum perf_parameter, and then the texts. */
void perf_encode_request(uint8_t bytes[PERF_REQUEST_BYTES], const struct perf_test *test,
			 const struct perf_parameters *parameters)
{
	struct perf_parameters stock = *parameters;
	uint8_t *at = memset(bytes, 0, PERF_REQUEST_BYTES);

	perf_restrict_to_stock(test, &stock);
	put(&at, VERSION_MAJOR, 2);
	put(&at, VERSION_MINOR, 2);
	put(&at, VERSION_PATCH, 2);
	put(&at, index_of(test), 2);
	for (enum perf_parameter id = 0; id < PERF_QPERF_PARAMETERS; id++) {
		enum perf_kind kind = perf_parameter_rows[id].kind;
		uint64_t value = perf_parameter_number(&stock, id);

		if (kind != PERF_KIND_TEXT)
			put(&at,
			    kind == PERF_KIND_TIME ? to_whole_seconds(value) / NS_PER_S : value, 4);
	}
	put_text(&at, stock.id);
	put_text(&at, stock.static_rate);
	memcpy(bytes + OFFER_AT, offer, sizeof(offer));
}

int perf_check_request_version(const uint8_t *bytes, size_t length)
{
	uint64_t major, minor;

	if (length < 4)
		return 0;
	major = get(&bytes, 2);
	minor = get(&bytes, 2);
	if (major == VERSION_MAJOR && minor == VERSION_MINOR)
		return 0;
	return fail(-EPROTO,
		    "this server speaks the protocol of qperf 0.4, and the request "
		    "claims %" PRIu64 ".%" PRIu64,
		    major, minor);
}

bool perf_request_offers_extension(const uint8_t bytes[PERF_REQUEST_BYTES])
{
	return !memcmp(bytes + OFFER_AT, offer, sizeof(offer));
}

static int refuse_parameter(enum perf_parameter id)
{
	return fail(-EINVAL, "--%s must be %s", perf_parameter_rows[id].option,
		    perf_parameter_rows[id].expected);
}

/* A stock client sends whatever was last set, so only what the test uses can be at fault. */
static int get_parameters(const uint8_t *at, uint64_t uses, struct perf_parameters *parameters)
{
	static const enum perf_parameter texts[] = { PERF_ID, PERF_STATIC_RATE };
	char text[PERF_NAME_BYTES];

	for (enum perf_parameter id = 0; id < PERF_QPERF_PARAMETERS; id++) {
		enum perf_kind kind = perf_parameter_rows[id].kind;
		uint64_t value = kind == PERF_KIND_TEXT ? 0 : get(&at, 4);

		if (kind == PERF_KIND_TIME)
			value *= NS_PER_S;
		if (uses & PERF_BIT(id) && (value || id == PERF_POLL_MODE || id == PERF_MSG_SIZE) &&
		    !perf_parameter_set_number(parameters, id, value))
			return refuse_parameter(id);
	}
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		get_text(&at, text);
		if (uses & PERF_BIT(texts[i]) &&
		    !perf_parameter_set_text(parameters, texts[i], text))
			return refuse_parameter(texts[i]);
	}
	return 0;
}

int perf_decode_request(const uint8_t bytes[PERF_REQUEST_BYTES], const struct perf_test **test,
			struct perf_parameters *parameters)
{
	const uint8_t *at = bytes + 6;
	uint64_t index = get(&at, 2), uses;
	int error = perf_check_request_version(bytes, PERF_REQUEST_BYTES);

	if (error)
		return error;
	if (index >= ARRAY_SIZE(stock_tests))
		return fail(-ENOENT, "there is no test number %" PRIu64 " for a stock qperf",
			    index);
	*test = perf_find_test(stock_tests[index]);
	*parameters = (struct perf_parameters){ 0 };
	uses = perf_test_uses(*test, parameters) & ~PERF_BIT(PERF_FLIP);
	if (!((*test)->flags & PERF_STOCK_COUNTS))
		uses &= ~PERF_BIT(PERF_NO_MSGS);
	error = get_parameters(at, uses, parameters);
	if (error)
		return error;
	if ((*test)->driver && !parameters->time_ns && !parameters->no_msgs)
		return fail(-EINVAL, "this test would never end; a stock qperf needs a --time "
				     "of 1 second or more");
	perf_settle_parameters(*test, parameters);
	perf_restrict_to_stock(*test, parameters);
	return 0;
}

void perf_encode_node(uint8_t bytes[PERF_NODE_BYTES], const struct perf_node *node)
{
	const uint32_t numbers[] = { node->lid,	 node->qp_number, node->psn,	  node->srq_number,
				     node->rkey, node->alt_lid,	  node->rd_atomic };
	uint8_t *at = memset(bytes, 0, PERF_NODE_BYTES);

	put(&at, node->address, 8);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		put(&at, numbers[i], 4);
}

int perf_decode_node(const uint8_t bytes[PERF_NODE_BYTES], struct perf_node *node)
{
	uint32_t *const numbers[] = { &node->lid,	 &node->qp_number, &node->psn,
				      &node->srq_number, &node->rkey,	   &node->alt_lid,
				      &node->rd_atomic };

	node->address = get(&bytes, 8);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		*numbers[i] = (uint32_t)get(&bytes, 4);
	if ((node->lid | node->alt_lid) >> 16 || (node->qp_number | node->psn) >> 24)
		return fail(-EPROTO, "the peer named a LID, QP or PSN that cannot be");
	return 0;
}

/* A tick is a nanosecond, and every clock starts at 0. */
void perf_encode_tally(uint8_t bytes[PERF_TALLY_BYTES], const struct perf_tally *tally)
{
	uint8_t *at = memset(bytes, 0, PERF_TALLY_BYTES);

	put(&at, tally->cpus, 4);
	put(&at, NS_PER_S, 4);
	put(&at, tally->max_cqes, 4);
	at += 8 * PERF_CLOCKS;
	for (enum perf_clock clock = 0; clock < PERF_CLOCKS; clock++)
		put(&at, tally->clocks_ns[clock], 8);
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		put(&at, tally->counts[direction].bytes, 8);
		put(&at, tally->counts[direction].messages, 8);
		put(&at, tally->counts[direction].errors, 8);
	}
}

int perf_decode_tally(const uint8_t bytes[PERF_TALLY_BYTES], struct perf_tally *tally)
{
	const uint8_t *starts = bytes + 12, *at = bytes;
	uint64_t ticks_per_second;
	bool sound = true;

	memset(tally, 0, sizeof(*tally));
	tally->cpus = (uint32_t)get(&at, 4);
	ticks_per_second = get(&at, 4);
	tally->max_cqes = (uint32_t)get(&at, 4);
	at += 8 * PERF_CLOCKS;
	for (enum perf_clock clock = 0; clock < PERF_CLOCKS && ticks_per_second; clock++) {
		/* The kernel lets iowait run backwards. */
		uint64_t start = get(&starts, 8), end = max_u64(get(&at, 8), start);
		double ns = (double)(end - start) * (1e9 / (double)ticks_per_second);

		sound &= ns < CLOCK_MAX_NS;
		tally->clocks_ns[clock] = sound ? (uint64_t)ns : 0;
	}
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		struct perf_count *count = &tally->counts[direction];

		count->bytes = get(&at, 8);
		count->messages = get(&at, 8);
		count->errors = get(&at, 8);
		sound &= (count->bytes | count->messages | count->errors) < COUNT_MAX;
	}
	return sound && ticks_per_second ? 0 : fail(-EPROTO, "the peer's results make no sense");
}

void perf_encode_host(uint8_t bytes[PERF_HOST_BYTES], const struct perf_host *host)
{
	uint8_t *at = memset(bytes, 0, PERF_HOST_BYTES);

	put_text(&at, host->node);
	put_text(&at, host->cpu);
	put_text(&at, host->os);
	put_text(&at, host->qperf);
}

void perf_decode_host(const uint8_t bytes[PERF_HOST_BYTES], struct perf_host *host)
{
	*host = (struct perf_host){ 0 };
	get_text(&bytes, host->node);
	get_text(&bytes, host->cpu);
	get_text(&bytes, host->os);
	get_text(&bytes, host->qperf);
}
