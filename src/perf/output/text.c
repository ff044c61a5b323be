/* Chooses the lines of a result, by the levels of verbosity. */
#include "perf/output/text.h"

#include <string.h>

#include "perf/output/table.h"

struct page {
	struct perf_table table;
	const struct perf_style *style;
	const struct perf_result *result;
	struct perf_figures figures;
};

static const char *const side_prefixes[PERF_SIDES] = { "loc_", "rem_" };

static void add(struct page *page, const char *name, enum perf_unit unit, double value)
{
	perf_table_add(&page->table, "", name, unit, value);
}

/* A line that only verbosity brings is left out when its value is 0. */
static void add_if(struct page *page, bool wanted, const char *prefix, const char *name,
		   enum perf_unit unit, double value)
{
	if (wanted && value > 0)
		perf_table_add(&page->table, prefix, name, unit, value);
}

static void add_configuration(struct page *page)
{
	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		const struct perf_host *host = &page->result->hosts[side];

		perf_table_add_text(&page->table, side_prefixes[side], "node", host->node);
		perf_table_add_text(&page->table, side_prefixes[side], "cpu", host->cpu);
		perf_table_add_text(&page->table, side_prefixes[side], "os", host->os);
		perf_table_add_text(&page->table, side_prefixes[side], "qperf", host->qperf);
		if (page->style->details && *host->adverb)
			perf_table_add_text(&page->table, side_prefixes[side], "adverb",
					    host->adverb);
	}
}

static void add_latency(struct page *page)
{
	static const struct {
		const char *name;
		double percent;
	} points[] = { { "latency_min", 0 },
		       { "latency_median", 50 },
		       { "latency_p99", 99 },
		       { "latency_p99.9", 99.9 },
		       { "latency_max", 100 } };

	add(page, "latency", PERF_NANOSECONDS, page->figures.latency_ns);
	for (size_t i = 0; i < ARRAY_SIZE(points) && page->style->details; i++)
		add(page, points[i].name, PERF_NANOSECONDS,
		    perf_latency_percentile_ns(&page->figures, points[i].percent));
}

static void add_figures(struct page *page)
{
	const struct perf_test *test = page->result->test;
	const struct perf_figures *figures = &page->figures;
	bool details = page->style->details;

	if (test->figure == PERF_LATENCY) {
		add_latency(page);
	} else if (test->figure == PERF_BANDWIDTH && test->flags & PERF_UNRELIABLE) {
		add(page, "send_bw", PERF_BYTES_PER_SECOND, figures->send_bw);
		add(page, "recv_bw", PERF_BYTES_PER_SECOND, figures->recv_bw);
	} else if (test->figure == PERF_BANDWIDTH) {
		add(page, "bw", PERF_BYTES_PER_SECOND, figures->recv_bw);
	}
	add_if(page,
	       test->figure == PERF_RATE || page->style->statistics ||
		       (details && test->figure == PERF_BANDWIDTH),
	       "", "msg_rate", PERF_PER_SECOND, figures->msg_rate);
	add_if(page, details, "", "retransmissions", PERF_NUMBER, (double)figures->retransmissions);
	if (details && perf_knows_loss(page->result)) {
		add(page, "lost_msgs", PERF_NUMBER, (double)figures->messages_lost);
		add(page, "loss", PERF_FRACTION,
		    (double)figures->messages_lost / (double)max_u64(figures->messages_sent, 1));
	}
}

/* These answer options that qperf lacks, so no script of qperf's meets them. */
static void add_extras(struct page *page)
{
	static const enum perf_unit units[] = { [PERF_LATENCY] = PERF_NANOSECONDS,
						[PERF_BANDWIDTH] = PERF_BYTES_PER_SECOND,
						[PERF_RATE] = PERF_PER_SECOND };
	const struct perf_result *result = page->result;
	struct perf_spread spread = perf_spread_of(result);
	enum perf_unit unit = units[result->test->figure];

	if (result->repeat_count > 1) {
		add(page, "repeat_min", unit, spread.minimum);
		add(page, "repeat_median", unit, spread.median);
		add(page, "repeat_max", unit, spread.maximum);
		add(page, "repeat_stddev", PERF_FRACTION, spread.deviation);
	}
	if (perf_load_of(result->parameters))
		add(page, "load_bw", PERF_BYTES_PER_SECOND, page->figures.load_bw);
	if (result->parameters->verify)
		add(page, "verified_msgs", PERF_NUMBER, (double)page->figures.messages_received);
}

static void add_parameter(struct page *page, enum perf_parameter id, enum perf_side side,
			  const char *prefix)
{
	const struct perf_parameter_row *row = &perf_parameter_rows[id];
	const struct perf_parameters *parameters = &page->result->parameters[side];
	const char *text = perf_parameter_text(parameters, id);

	if (text && *text)
		perf_table_add_text(&page->table, prefix, row->key, text);
	add_if(page, true, prefix, row->key,
	       row->kind == PERF_KIND_SIZE   ? PERF_BYTES
	       : row->kind == PERF_KIND_TIME ? PERF_NANOSECONDS
					     : PERF_NUMBER,
	       (double)perf_parameter_number(parameters, id));
}

static bool sides_agree(const struct perf_parameters parameters[PERF_SIDES], enum perf_parameter id)
{
	const char *text = perf_parameter_text(&parameters[PERF_LOCAL], id);

	if (text)
		return !strcmp(text, perf_parameter_text(&parameters[PERF_REMOTE], id));
	return perf_parameter_number(&parameters[PERF_LOCAL], id) ==
	       perf_parameter_number(&parameters[PERF_REMOTE], id);
}

static void add_parameters(struct page *page, uint64_t spelled)
{
	uint64_t shown = page->style->parameters ? spelled : 0;

	if (page->style->parameters > 1)
		shown |= PERF_BIT(PERF_QPERF_PARAMETERS) - 1;
	if (page->style->details)
		shown |= PERF_BIT(PERF_MSG_SIZE);
	/* qperf never shows this one. */
	shown &= ~PERF_BIT(PERF_STATIC_RATE);
	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		if (!(shown & PERF_BIT(id)))
			continue;
		/* To qperf's checked atomics, --msg_size is the room for their results. */
		if (id == PERF_MSG_SIZE && page->style->details) {
			add(page, "msg_size", PERF_BYTES, page->result->message_bytes);
			continue;
		}
		if (sides_agree(page->result->parameters, id)) {
			add_parameter(page, id, PERF_LOCAL, "");
			continue;
		}
		for (enum perf_side side = 0; side < PERF_SIDES; side++)
			add_parameter(page, id, side, side_prefixes[side]);
	}
}

static void add_times(struct page *page, const char *prefix, const struct perf_tally *tally)
{
	const uint64_t *ns = tally->clocks_ns;
	double real = (double)max_u64(ns[PERF_REAL], 1);
	double user = (double)(ns[PERF_USER] + ns[PERF_NICE]) / real;
	double interrupts = (double)(ns[PERF_IRQ] + ns[PERF_SOFTIRQ]) / real;
	double kernel = (double)(ns[PERF_KERNEL] + ns[PERF_STEAL]) / real;
	double waiting = (double)ns[PERF_IOWAIT] / real;
	bool more = page->style->times > 1;

	add_if(page, page->style->times, prefix, "cpus_used", PERF_CPUS,
	       user + interrupts + kernel + waiting);
	add_if(page, more, prefix, "cpus_user", PERF_CPUS, user);
	add_if(page, more, prefix, "cpus_intr", PERF_CPUS, interrupts);
	add_if(page, more, prefix, "cpus_kernel", PERF_CPUS, kernel);
	add_if(page, more, prefix, "cpus_iowait", PERF_CPUS, waiting);
	add_if(page, more, prefix, "real_time", PERF_NANOSECONDS, (double)ns[PERF_REAL]);
	add_if(page, more, prefix, "cpu_time", PERF_NANOSECONDS, perf_cpu_seconds(tally) * 1e9);
}

static void add_role(struct page *page, const char *prefix, enum perf_side side,
		     const struct perf_count *count)
{
	const struct perf_tally *tally = &page->result->tallies[side];
	bool more = page->style->statistics > 1;

	add_times(page, prefix, tally);
	add_if(page, more, prefix, "errors", PERF_NUMBER, (double)count->errors);
	add_if(page, more, prefix, "bytes", PERF_BYTES, (double)count->bytes);
	add_if(page, more, prefix, "msgs", PERF_NUMBER, (double)count->messages);
	add_if(page, more, prefix, "max_cqe", PERF_NUMBER, tally->max_cqes);
}

static void add_side(struct page *page, enum perf_side side)
{
	const struct perf_count *sent = &page->figures.sent[side];
	const struct perf_count *received = &page->figures.received[side];
	const struct perf_tally *tally = &page->result->tallies[side];
	const char *prefix = side_prefixes[side];
	bool more = page->style->statistics > 1;

	add_times(page, prefix, tally);
	add_if(page, more, prefix, "send_errors", PERF_NUMBER, (double)sent->errors);
	add_if(page, more, prefix, "recv_errors", PERF_NUMBER, (double)received->errors);
	add_if(page, more, prefix, "send_bytes", PERF_BYTES, (double)sent->bytes);
	add_if(page, more, prefix, "recv_bytes", PERF_BYTES, (double)received->bytes);
	add_if(page, more, prefix, "send_msgs", PERF_NUMBER, (double)sent->messages);
	add_if(page, more, prefix, "recv_msgs", PERF_NUMBER, (double)received->messages);
	add_if(page, more, prefix, "max_cqe", PERF_NUMBER, tally->max_cqes);
}

/* Where the traffic goes one way, the sides are named by their roles. */
static void add_sides(struct page *page)
{
	const struct perf_count *sent = page->figures.sent, *received = page->figures.received;

	for (enum perf_side side = 0; side < PERF_SIDES && !page->style->unify_nodes; side++) {
		if (!sent[side].bytes || sent[!side].bytes || received[side].bytes ||
		    !received[!side].bytes)
			continue;
		add_role(page, "send_", side, &sent[side]);
		add_role(page, "recv_", !side, &received[!side]);
		return;
	}
	add_side(page, PERF_LOCAL);
	add_side(page, PERF_REMOTE);
}

static void add_raw_tally(struct page *page, enum perf_side side)
{
	static const char *const clocks[PERF_CLOCKS] = {
		"timer_real",	"timer_user", "timer_nice",    "timer_system", "timer_idle",
		"timer_iowait", "timer_irq",  "timer_softirq", "timer_steal",
	};
	static const char *const directions[PERF_DIRECTIONS] = { "s", "r", "rem_s", "rem_r" };
	const struct perf_tally *tally = &page->result->tallies[side];
	const char *prefix = side == PERF_LOCAL ? "l_" : "r_";

	add_if(page, true, prefix, "no_cpus", PERF_NUMBER, tally->cpus);
	add_if(page, true, prefix, "no_ticks", PERF_NUMBER, 1e9);
	add_if(page, true, prefix, "max_cqes", PERF_NUMBER, tally->max_cqes);
	for (enum perf_clock clock = 0; clock < PERF_CLOCKS; clock++)
		add_if(page, true, prefix, clocks[clock], PERF_NANOSECONDS,
		       (double)tally->clocks_ns[clock]);
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		const struct perf_count *count = direction == PERF_SENT ? &page->figures.sent[side]
						 : direction == PERF_RECEIVED
							 ? &page->figures.received[side]
							 : &tally->counts[direction];
		char both[16];

		snprintf(both, sizeof(both), "%s%s", prefix, directions[direction]);
		add_if(page, true, both, "_no_bytes", PERF_BYTES, (double)count->bytes);
		add_if(page, true, both, "_no_msgs", PERF_NUMBER, (double)count->messages);
		add_if(page, true, both, "_no_errs", PERF_NUMBER, (double)count->errors);
	}
}

void perf_print_result(FILE *stream, const struct perf_result *result,
		       const struct perf_style *style, uint64_t spelled)
{
	struct page page = { .table = { .style = style }, .style = style, .result = result };

	if (result->test->driver) {
		perf_compute_figures(result->test, result->tallies, &page.figures);
		add_figures(&page);
		add_extras(&page);
		add_parameters(&page, spelled);
		add_if(&page, style->times, "", "send_cost", PERF_SECONDS_PER_GB,
		       page.figures.send_cost);
		add_if(&page, style->times, "", "recv_cost", PERF_SECONDS_PER_GB,
		       page.figures.recv_cost);
		add_sides(&page);
		for (enum perf_side side = 0; side < PERF_SIDES && style->debug; side++)
			add_raw_tally(&page, side);
	} else if (!strcmp(result->test->name, "conf")) {
		add_configuration(&page);
	}
	perf_table_print(&page.table, stream);
}

static void describe_place(const struct perf_place *place, char *text, size_t size)
{
	if (*place->gid)
		snprintf(text, size, "%s:%u, GID %u (%s)", place->device, place->port,
			 place->gid_index, place->gid);
	else
		snprintf(text, size, "%s:%u", place->device, place->port);
}

void perf_describe_places(const struct perf_result *result, char *text, size_t size)
{
	const struct perf_place *places = result->places;
	char local[3 * PERF_NAME_BYTES], remote[3 * PERF_NAME_BYTES];
	bool differ;

	*text = '\0';
	if (!*places[PERF_LOCAL].device)
		return;
	describe_place(&places[PERF_LOCAL], local, sizeof(local));
	describe_place(&places[PERF_REMOTE], remote, sizeof(remote));
	differ = *places[PERF_REMOTE].device && strcmp(local, remote) != 0;
	snprintf(text, size, "device: %s%s%s%s", local, differ ? "; server's: " : "",
		 differ ? remote : "",
		 perf_used_software(result)
			 ? " (software device: these figures are a CPU's, not a card's)"
			 : "");
}
