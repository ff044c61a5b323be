/* The table of parameters. */
#include "perf/parameters.h"

#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "base/value.h"
#include "perf/test.h"

#define MESSAGE_BYTES_MAX (UINT64_C(1) << 31)
#define DAY_NS (86400 * NS_PER_S)
#define SIZES "1 byte to 2G, where K and KiB are 1024, k and kB are 1000, and so for M and G"

bool perf_split_id(const char *id, char device[PERF_NAME_BYTES], uint32_t *port)
{
	int length = (int)strcspn(id, ":");
	uint64_t number = 0;
	bool valid = !id[length] ||
		     (parse_count(id + length + 1, &number) && number && number <= UINT8_MAX);

	snprintf(device, PERF_NAME_BYTES, "%.*s", length, id);
	*port = (uint32_t)number;
	return valid;
}

int perf_static_rate(const char *name)
{
	static const struct {
		const char *name;
		enum ibv_rate rate;
	} rates[] = {
		{ "", IBV_RATE_MAX },	       { "max", IBV_RATE_MAX },
		{ "2.5", IBV_RATE_2_5_GBPS },  { "5", IBV_RATE_5_GBPS },
		{ "10", IBV_RATE_10_GBPS },    { "20", IBV_RATE_20_GBPS },
		{ "25", IBV_RATE_25_GBPS },    { "30", IBV_RATE_30_GBPS },
		{ "40", IBV_RATE_40_GBPS },    { "50", IBV_RATE_50_GBPS },
		{ "56", IBV_RATE_56_GBPS },    { "60", IBV_RATE_60_GBPS },
		{ "80", IBV_RATE_80_GBPS },    { "100", IBV_RATE_100_GBPS },
		{ "120", IBV_RATE_120_GBPS },  { "200", IBV_RATE_200_GBPS },
		{ "400", IBV_RATE_400_GBPS },  { "1xSDR", IBV_RATE_2_5_GBPS },
		{ "1xDDR", IBV_RATE_5_GBPS },  { "1xQDR", IBV_RATE_10_GBPS },
		{ "4xSDR", IBV_RATE_10_GBPS }, { "4xDDR", IBV_RATE_20_GBPS },
		{ "4xQDR", IBV_RATE_40_GBPS }, { "8xSDR", IBV_RATE_20_GBPS },
		{ "8xDDR", IBV_RATE_40_GBPS }, { "8xQDR", IBV_RATE_80_GBPS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		if (!strcmp(name, rates[i].name))
			return (int)rates[i].rate;
	return -1;
}

static bool accepts_id(const struct perf_parameters *parameters)
{
	char device[PERF_NAME_BYTES];
	uint32_t port;

	return perf_split_id(parameters->id, device, &port);
}

static bool accepts_mtu(const struct perf_parameters *parameters)
{
	return !(parameters->mtu_size & (parameters->mtu_size - 1));
}

static bool accepts_rate(const struct perf_parameters *parameters)
{
	return perf_static_rate(parameters->static_rate) >= 0;
}

static bool accepts_gid(const struct perf_parameters *parameters)
{
	struct in6_addr address;
	uint64_t index;

	return (parse_count(parameters->gid, &index) && index <= UINT8_MAX) ||
	       inet_pton(AF_INET, parameters->gid, &address) == 1 ||
	       inet_pton(AF_INET6, parameters->gid, &address) == 1;
}

static bool accepts_memory(const struct perf_parameters *parameters)
{
	return !strcmp(parameters->memory, "pool") || !strcmp(parameters->memory, "heap");
}

static bool accepts_load(const struct perf_parameters *parameters)
{
	const struct perf_test *test = perf_find_test(parameters->load);

	return !strcmp(parameters->load, "none") || (test && test->figure == PERF_BANDWIDTH);
}

#define AT(field) offsetof(struct perf_parameters, field)
#define FLAG(name, field, its_flags, its_help)                                              \
	{                                                                                   \
		name, name, NULL, PERF_KIND_FLAG, its_flags, AT(field), 0, 1, "", its_help, \
			"0 or 1", NULL                                                      \
	}
#define SWITCH(key, option, short_option, its_flags, its_help)                                   \
	{                                                                                        \
#key, option, short_option, PERF_KIND_SWITCH, its_flags, AT(key), 0, UINT32_MAX, \
			"0|1", its_help, "0 or 1", NULL                                          \
	}

/* clang-format off */
const struct perf_parameter_row perf_parameter_rows[PERF_PARAMETERS] = {
	[PERF_ACCESS_RECV] = SWITCH(access_recv, "access_recv", "ar", 0, "read what was received"),
	[PERF_AFFINITY] = { "affinity", "cpu_affinity", "ca", PERF_KIND_COUNT, PERF_SIDED,
		AT(affinity), 0, CPU_SETSIZE, "N", "run on CPU N, counted from 1; 0 for any",
		"0 to 1024", NULL },
	[PERF_ALT_PORT] = { "alt_port", "alt_port", "ap", PERF_KIND_COUNT, PERF_SIDED,
		AT(alt_port), 0, UINT8_MAX, "PORT", "load an alternate path through this port",
		"0 to 255", NULL },
	[PERF_FLIP] = SWITCH(flip, "flip", "f", 0, "let the server play the client's part"),
	[PERF_ID] = { "id", "id", "i", PERF_KIND_TEXT, PERF_SIDED,
		AT(id), 0, 0, "DEVICE[:PORT]", "default: chosen by the route to the peer",
		"a device's name, then perhaps a colon and a port from 1", accepts_id },
	[PERF_MSG_SIZE] = { "msg_size", "msg_size", "m", PERF_KIND_SIZE, 0,
		AT(msg_size), 1, MESSAGE_BYTES_MAX, "SIZE", "message size", SIZES, NULL },
	[PERF_MTU_SIZE] = { "mtu_size", "mtu_size", "mt", PERF_KIND_SIZE, 0,
		AT(mtu_size), 256, 4096, "SIZE", "path MTU; default: the most that both ports allow",
		"256, 512, 1K, 2K or 4K", accepts_mtu },
	[PERF_NO_MSGS] = { "no_msgs", "no_msgs", "n", PERF_KIND_COUNT, 0,
		AT(no_msgs), 0, UINT32_MAX, "COUNT", "end after so many messages from each thread",
		"0 to 4294967295", NULL },
	[PERF_POLL_MODE] = SWITCH(poll_mode, "cq_poll", "cp", PERF_SIDED,
		"1 spins, 0 waits for events; default: spin briefly, then wait"),
	[PERF_PORT] = { "port", "ip_port", "ip", PERF_KIND_COUNT, 0,
		AT(port), 0, UINT16_MAX, "PORT", "the data port of a socket test; default: any",
		"0 to 65535", NULL },
	[PERF_RD_ATOMIC] = { "rd_atomic", "rd_atomic", "nr", PERF_KIND_COUNT, PERF_SIDED,
		AT(rd_atomic), 0, UINT8_MAX, "COUNT", "READs and atomics in flight; default: the most",
		"0 to 255", NULL },
	[PERF_SERVICE_LEVEL] = { "service_level", "service_level", "sl", PERF_KIND_COUNT, PERF_SIDED,
		AT(service_level), 0, 15, "LEVEL", "service level", "0 to 15", NULL },
	[PERF_SOCK_BUF_SIZE] = { "sock_buf_size", "sock_buf_size", "sb", PERF_KIND_SIZE, PERF_SIDED,
		AT(sock_buf_size), 0, 1024 * MIB, "SIZE", "a socket's send and receive buffers",
		"0 to 1G", NULL },
	[PERF_SRC_PATH_BITS] = { "src_path_bits", "src_path_bits", "sp", PERF_KIND_SIZE, PERF_SIDED,
		AT(src_path_bits), 0, 127, "BITS", "which of the port's LIDs to use", "0 to 127",
		NULL },
	[PERF_STATIC_RATE] = { "static_rate", "static_rate", "sr", PERF_KIND_TEXT, PERF_SIDED,
		AT(static_rate), 0, 0, "RATE", "the path's static rate, in Gb/s or as 4xQDR",
		"max, 2.5, 5, 10, 20, 25, 30, 40, 50, 56, 60, 80, 100, 120, 200, 400, or 1x, 4x or 8x "
		"with SDR, DDR or QDR", accepts_rate },
	[PERF_TIME] = { "time", "time", "t", PERF_KIND_TIME, 0,
		AT(time_ns), NS_PER_MS, 365 * DAY_NS, "TIME", "how long to measure; default 2 seconds",
		"0.001 seconds to 365d, with ms, s, m, h or d", NULL },
	[PERF_TIMEOUT] = { "timeout", "timeout", "to", PERF_KIND_TIME, PERF_SIDED,
		AT(timeout_ns), 100 * NS_PER_MS, DAY_NS / 2, "TIME",
		"how long the peer may be silent; default 5 seconds", "0.1 seconds to 12h", NULL },
	[PERF_USE_CM] = SWITCH(use_cm, "use_cm", "cm", 0,
		"connect RC through the connection manager"),

	[PERF_GID] = { "gid", "gid", NULL, PERF_KIND_TEXT, PERF_SIDED,
		AT(gid), 0, 0, "GID", "an index or an address; default: by the route",
		"an index up to 255, or an IPv4 or IPv6 address", accepts_gid },
	[PERF_TRAFFIC_CLASS] = { "traffic_class", "traffic_class", NULL, PERF_KIND_COUNT, PERF_SIDED,
		AT(traffic_class), 0, UINT8_MAX, "CLASS", "the GRH's traffic class, or IP's TOS",
		"0 to 255", NULL },
	[PERF_DEPTH] = { "depth", "depth", NULL, PERF_KIND_COUNT, 0,
		AT(depth), 1, 32768, "COUNT", "requests in flight on a QP; default up to 128",
		"1 to 32768", NULL },
	[PERF_INLINE] = { "inline", "inline", NULL, PERF_KIND_SIZE, PERF_SIDED,
		AT(inline_bytes), 0, 4096, "SIZE", "send messages up to this size inline; default 128",
		"0 to 4K", NULL },
	[PERF_MEMORY] = { "memory", "memory", NULL, PERF_KIND_TEXT, 0,
		AT(memory), 0, 0, "pool|heap", "a pool (the default), or what perftest registers",
		"pool or heap", accepts_memory },
	[PERF_IMMEDIATE] = FLAG("immediate", immediate, 0,
		"rc_rdma_write_bw writes with immediate data, as qperf does"),
	[PERF_MIGRATE] = FLAG("migrate", migrate, PERF_NEEDS_ADVERB,
		"move to the alternate path after the warm-up"),
	[PERF_QPS] = { "qps", "qps", NULL, PERF_KIND_COUNT, PERF_NEEDS_ADVERB,
		AT(qps), 1, 1024, "COUNT", "QPs for each thread", "1 to 1024", NULL },
	[PERF_THREADS] = { "threads", "threads", NULL, PERF_KIND_COUNT, PERF_NEEDS_ADVERB,
		AT(threads), 1, PERF_THREADS_MAX, "COUNT", "threads, each with its own connections",
		"1 to 64", NULL },
	[PERF_WARM_UP] = { "warm_up", "warm_up", NULL, PERF_KIND_TIME, PERF_NEEDS_ADVERB,
		AT(warm_up_ns), 0, DAY_NS, "TIME", "default: a tenth of the time, at most 0.1 seconds",
		"0 to 1d", NULL },
	[PERF_REPEAT] = { "repeat", "repeat", NULL, PERF_KIND_COUNT, PERF_NEEDS_ADVERB,
		AT(repeat), 1, PERF_REPEATS_MAX, "COUNT", "measure so often, and give the spread",
		"1 to 1000", NULL },
	[PERF_VERIFY] = FLAG("verify", verify, PERF_NEEDS_ADVERB, "check every byte that arrives"),
	[PERF_LOAD] = { "load", "load", NULL, PERF_KIND_TEXT, PERF_NEEDS_ADVERB,
		AT(load), 0, 0, "TEST", "run this bandwidth test beside each latency test",
		"a bandwidth test, or none", accepts_load },
	[PERF_LOAD_SIZE] = { "load_size", "load_size", NULL, PERF_KIND_SIZE, 0,
		AT(load_size), 1, MESSAGE_BYTES_MAX, "SIZE", "the load's message size", SIZES, NULL },
};
/* clang-format on */

uint64_t perf_parameter_number(const struct perf_parameters *parameters, enum perf_parameter id)
{
	const struct perf_parameter_row *row = &perf_parameter_rows[id];

	if (row->kind == PERF_KIND_TEXT)
		return 0;
	return *(const uint64_t *)((const char *)parameters + row->offset);
}

const char *perf_parameter_text(const struct perf_parameters *parameters, enum perf_parameter id)
{
	const struct perf_parameter_row *row = &perf_parameter_rows[id];

	return row->kind == PERF_KIND_TEXT ? (const char *)parameters + row->offset : NULL;
}

static bool accept_parameter(struct perf_parameters *parameters, enum perf_parameter id)
{
	parameters->given |= PERF_BIT(id);
	return !perf_parameter_rows[id].accepts || perf_parameter_rows[id].accepts(parameters);
}

bool perf_parameter_set_number(struct perf_parameters *parameters, enum perf_parameter id,
			       uint64_t value)
{
	const struct perf_parameter_row *row = &perf_parameter_rows[id];

	if (row->kind == PERF_KIND_TEXT || value < row->minimum || value > row->maximum)
		return false;
	*(uint64_t *)((char *)parameters + row->offset) = value;
	return accept_parameter(parameters, id);
}

bool perf_parameter_set_text(struct perf_parameters *parameters, enum perf_parameter id,
			     const char *text)
{
	const struct perf_parameter_row *row = &perf_parameter_rows[id];
	size_t length = strlen(text);

	if (row->kind != PERF_KIND_TEXT || length >= PERF_NAME_BYTES)
		return false;
	for (size_t i = 0; i < length; i++)
		if (text[i] < ' ' || text[i] > '~')
			return false;
	memcpy((char *)parameters + row->offset, text, length + 1);
	return accept_parameter(parameters, id);
}

bool perf_parameter_parse(struct perf_parameters *parameters, enum perf_parameter id,
			  const char *text)
{
	enum perf_kind kind = perf_parameter_rows[id].kind;
	char gigabits[PERF_NAME_BYTES];
	uint64_t value;

	/* A stock qperf knows it only as a bare number of Gb/s. */
	if (id == PERF_STATIC_RATE && parse_rate(text, &value)) {
		snprintf(gigabits, sizeof(gigabits), "%g", (double)value * 8 / 1e9);
		text = gigabits;
	}
	if (kind == PERF_KIND_TEXT)
		return perf_parameter_set_text(parameters, id, text);
	return (kind == PERF_KIND_SIZE	 ? parse_size(text, &value)
		: kind == PERF_KIND_TIME ? parse_time(text, &value)
					 : parse_count(text, &value)) &&
	       perf_parameter_set_number(parameters, id, value);
}
