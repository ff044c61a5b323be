/* Reads the command line of `adverb perf`, or of `qperf`, into steps. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/value.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/perf/loop.h"
#include "cli/perf/options.h"
#include "perf/session.h"

#define LOOPS_MAX 8
#define STEPS_MAX 10000
#define CLUSTER_TIME_NS (500 * NS_PER_MS)
#define CLUSTER_WAIT_NS (30 * NS_PER_S)
#define DAY_NS (86400 * NS_PER_S)

struct reader {
	struct perf_plan *plan;
	struct perf_step current;
	struct perf_loop loops[LOOPS_MAX];
	size_t loop_count, step_count;
	bool wants_details, is_cluster;
	const char *client_word, *server_word; /* the latest argument that suits only that role */
	const char *cluster_word; /* likewise, for a run with --hosts */
};

static bool parse_within(bool (*parse)(const char *, uint64_t *), const char *text, uint64_t least,
			 uint64_t most, uint64_t *value)
{
	return parse(text, value) && *value >= least && *value <= most;
}

/* A bare number would be seconds, which nobody means here. */
static bool demand_latency(struct perf_demands *demands, const char *text)
{
	char *colon = NULL;

	demands->latency_percentile = *text == 'p' ? strtod(text + 1, &colon) : -1;
	if (colon && (colon == text + 1 || *colon != ':' ||
		      !(demands->latency_percentile >= 0 && demands->latency_percentile <= 100)))
		return false;
	return strchr(text, 's') && parse_within(parse_time, colon ? colon + 1 : text, 1, DAY_NS,
						 &demands->most_latency_ns);
}

/* `letters` are those of the short option: v or vv, and then perhaps the kind of line. */
static void set_verbosity(struct perf_style *style, const char *letters)
{
	unsigned int level = (unsigned int)strspn(letters, "v");
	unsigned int *const levels[] = { &style->statistics, &style->times, &style->parameters };

	for (size_t i = 0; i < ARRAY_SIZE(levels); i++)
		if (!letters[level])
			*levels[i] = max_u32(*levels[i], level);
		else if (letters[level] == "stu"[i])
			*levels[i] = level;
}

static bool set_style(struct reader *reader, const struct perf_action_row *row)
{
	struct perf_style *style = &reader->current.style;

	reader->wants_details |= row->action == ACTION_DETAILS;
	style->details = reader->wants_details;
	style->unify_nodes |= row->action == ACTION_UNIFY_NODES;
	style->unify_units |= row->action == ACTION_UNIFY_UNITS;
	style->bits |= row->action == ACTION_BITS;
	if (row->action == ACTION_VERBOSE)
		set_verbosity(style, row->short_option);
	return true;
}

/* False if the value is not as the row expects. */
static bool act(struct reader *reader, const struct perf_action_row *row, const char *value)
{
	struct perf_plan *plan = reader->plan;
	struct perf_limits *limits = &plan->server.limits;
	struct perf_step *step = &reader->current;
	uint64_t number = 0;
	bool valid = true;

	switch (row->action) {
	case ACTION_HOST:
		return parse_host_port(value, step->host, &step->port);
	case ACTION_LISTEN_PORT:
		valid = parse_within(parse_count, value, 0, UINT16_MAX, &number);
		plan->server.port = step->port = (uint16_t)number;
		return valid;
	case ACTION_WAIT_SERVER:
		return parse_within(parse_time, value, 0, DAY_NS, &step->wait_ns);
	case ACTION_LOOP:
		if (reader->loop_count == LOOPS_MAX)
			perf_refuse(plan, "at most %d loops can be nested", LOOPS_MAX);
		return perf_parse_loop(value, &reader->loops[reader->loop_count++]);
	case ACTION_MIN_BW:
		return parse_rate(value, &step->demands.least_bytes_per_second);
	case ACTION_MAX_LATENCY:
		return demand_latency(&step->demands, value);
	case ACTION_JSON:
	case ACTION_CSV:
		number = row->action == ACTION_JSON ? PERF_JSON : PERF_CSV;
		if (plan->format != number &&
		    (plan->format || (plan->as_qperf && reader->step_count)))
			perf_refuse(plan, "give one of --json and --csv, before the tests");
		plan->format = (enum perf_format)number;
		return true;
	case ACTION_PRECISION:
		valid = parse_within(parse_count, value, 0, 20, &number);
		step->style.precision = (unsigned int)number;
		return valid;
	case ACTION_DEBUG:
		plan->server.debug = step->style.debug = true;
		return true;
	case ACTION_HELP:
		if (!perf_print_help(value, plan->as_qperf) && plan->as_qperf)
			perf_refuse(plan,
				    "cannot find help category %s; try: qperf --help categories",
				    value);
		cli_exit(EXIT_SUCCESS);
	case ACTION_VERSION:
		puts(plan->as_qperf ? "qperf " PERF_QPERF_VERSION : "adverb " ADVERB_VERSION);
		cli_exit(EXIT_SUCCESS);
	case ACTION_HOSTS:
		plan->cluster.hosts = value;
		return *value;
	case ACTION_LAUNCHER:
		plan->cluster.launcher = value;
		return *value;
	case ACTION_RING:
		plan->cluster.is_ring = true;
		return true;
	case ACTION_AGAINST:
		plan->cluster.against = value;
		return *value;
	case ACTION_TOLERANCE:
		return parse_percent(value, &step->tolerance) && step->tolerance > 0;
	case ACTION_AGENT:
		plan->listens = plan->is_agent = true;
		return true;
	case ACTION_LISTEN:
		plan->listens = true;
		return true;
	case ACTION_BIND:
		return parse_host_port(value, plan->server.address, &plan->server.port);
	case ACTION_IGNORE_QUIT:
		limits->ignores_quit = true;
		return true;
	case ACTION_MAX_MEMORY:
		return parse_within(parse_size, value, MIB, INT64_MAX, &limits->memory_bytes);
	case ACTION_MAX_TIME:
		return parse_within(parse_time, value, 0, 365 * DAY_NS, &limits->time_ns);
	default:
		return set_style(reader, row);
	}
}

static bool set_parameter(struct perf_step *step, const struct perf_option *option,
			  const char *spelling, const char *value)
{
	enum perf_parameter id = option->parameter - perf_parameter_rows;

	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		if (!option->sides[side])
			continue;
		if (!perf_parameter_parse(&step->parameters[side], id,
					  option->takes_value ? value : "1"))
			return false;
		snprintf(step->spellings[id][side], sizeof(step->spellings[id][side]), "%s",
			 spelling);
	}
	return true;
}

static void note_role(struct reader *reader, const struct perf_option *option, const char *spelling)
{
	const struct perf_action_row *row = option->action;

	if (row && row->action >= ACTION_HOSTS && row->action < ACTION_LISTEN)
		reader->cluster_word = spelling;
	if (reader->cluster_word && reader->plan->as_qperf)
		perf_refuse(reader->plan, "%s needs the name `adverb perf`", spelling);
	if (row && row->action >= ACTION_LISTEN)
		reader->server_word = spelling;
	else if (row ? row->action != ACTION_LISTEN_PORT && row->action != ACTION_DEBUG
		     : option->parameter &&
				 (option->parameter != &perf_parameter_rows[PERF_TIMEOUT] ||
				  option->sides[PERF_REMOTE]))
		reader->client_word = spelling;
}

static void apply(struct reader *reader, const char *spelling, const char *value)
{
	struct perf_option option;
	const char *expected;
	bool valid;

	if (!perf_find_option(spelling, &option))
		perf_refuse(reader->plan,
			    reader->plan->as_qperf
				    ? "%s: bad option; try: qperf --help options"
				    : "unknown option '%s'; `adverb perf --help` lists them",
			    spelling);
	if (option.takes_value && !value)
		perf_refuse(reader->plan,
			    reader->plan->as_qperf ? "missing argument to %s" : "%s needs a value",
			    spelling);
	note_role(reader, &option, spelling);
	if (option.action) {
		expected = option.action->expected;
		valid = act(reader, option.action, value);
	} else if (option.parameter) {
		expected = option.parameter->expected;
		valid = set_parameter(&reader->current, &option, spelling, value);
	} else {
		expected = option.setting->expected;
		valid = option.setting->accepts(value) &&
			!setenv(option.setting->variable, value, 1);
	}
	if (!valid)
		perf_refuse(reader->plan, "%s must be %s, not '%s'", spelling, expected, value);
}

/* Many pairs take turns, so a test is shorter by default. */
static void add_step(struct reader *reader)
{
	struct perf_step step = reader->current;

	if (!reader->is_cluster) {
		reader->plan->on_step(reader->plan, &step);
		return;
	}
	if (*step.host)
		perf_refuse(reader->plan,
			    "'%s' is one server; put it among the --hosts, with commas", step.host);
	if (!step.test->driver)
		perf_refuse(reader->plan, "%s measures nothing, and so is no test for --hosts",
			    step.test->name);
	for (enum perf_side side = 0; side < PERF_SIDES; side++)
		if (!step.parameters[side].time_ns && !step.parameters[side].no_msgs)
			perf_parameter_set_number(&step.parameters[side], PERF_TIME,
						  CLUSTER_TIME_NS);
	reader->plan->on_step(reader->plan, &step);
}

static void add_test(struct reader *reader, const struct perf_test *test)
{
	uint64_t values[LOOPS_MAX] = { 0 };
	char text[24];

	reader->current.test = test;
	reader->client_word = test->name;
	for (size_t i = 0; i < reader->loop_count; i++)
		values[i] = reader->loops[i].first;
	do {
		for (size_t i = 0; i < reader->loop_count; i++) {
			snprintf(text, sizeof(text), "%" PRIu64, values[i]);
			apply(reader, reader->loops[i].spelling, text);
		}
		if (++reader->step_count > STEPS_MAX && !reader->plan->as_qperf)
			perf_refuse(reader->plan, "that is more than %d tests; take larger steps",
				    STEPS_MAX);
		add_step(reader);
	} while (perf_advance_loops(reader->loops, reader->loop_count, values));
}

/* Not with an underscore, which nearly every test's name has. */
static bool may_be_host(const char *word)
{
	size_t length = 0;

	while (isalnum((unsigned char)word[length]) ||
	       (word[length] && strchr(".-:%[]", word[length])))
		length++;
	return length && !word[length];
}

static void read_word(struct reader *reader, const char *word)
{
	const struct perf_test *test = perf_find_test(word);
	bool as_qperf = reader->plan->as_qperf;

	if (!*reader->current.host &&
	    (as_qperf || (!test && !reader->step_count && may_be_host(word)))) {
		reader->client_word = word;
		if (!parse_host_port(word, reader->current.host, &reader->current.port))
			perf_refuse(reader->plan, "'%s' is not HOST, HOST:PORT or [IPV6]:PORT",
				    word);
	} else if (test) {
		add_test(reader, test);
	} else {
		perf_refuse(reader->plan,
			    as_qperf ? "%s: bad test; try: qperf --help tests"
				     : "unknown test '%s'; `adverb perf --help` lists the tests",
			    word);
	}
}

/* How many arguments belong together, from this one on. */
static int span(char **argv)
{
	struct perf_option option;

	return perf_find_option(perf_newer_spelling(*argv) ?: *argv, &option) &&
			       option.takes_value && argv[1]
		       ? 2
		       : 1;
}

static void read_option(struct reader *reader, char **argv)
{
	char *equals = argv[0][1] == '-' ? strchr(*argv, '=') : NULL;
	struct perf_option option;
	const char *newer;

	if (equals)
		*equals = '\0';
	newer = perf_newer_spelling(*argv);
	if (newer)
		perf_warn(reader->plan, "obsolete option: %s; use %s instead", *argv, newer);
	if (perf_find_option(*argv, &option) && option.setting && option.setting->bare_value) {
		apply(reader, *argv, equals ? equals + 1 : option.setting->bare_value);
		return;
	}
	if (equals && perf_find_option(newer ?: *argv, &option) && !option.takes_value)
		perf_refuse(reader->plan, "%s takes no value", *argv);
	if (!reader->plan->as_qperf && argv[1] && !perf_find_test(argv[1]) &&
	    (!strcmp(*argv, "--help") || !strcmp(*argv, "-h")))
		argv[1] = NULL;
	apply(reader, newer ?: *argv, equals ? equals + 1 : argv[1]);
}

static void read_range(struct reader *reader, char **from, char **to)
{
	for (int count; from < to; from += count) {
		count = span(from);
		if (**from == '-')
			read_option(reader, from);
		else
			read_word(reader, *from);
	}
}

static void finish_as_qperf(const struct reader *reader)
{
	const char *host = reader->current.host;

	reader->plan->listens = !reader->client_word;
	if (reader->plan->listens || reader->step_count)
		return;
	if (!*host)
		perf_refuse(reader->plan, "that option is for a client, and no server is named");
	perf_refuse(reader->plan, "must specify %s; try: qperf --help",
		    perf_find_test(host) ? "host name first" : "a test type");
}

static void finish(struct reader *reader)
{
	static const char *const defaults[][5] = {
		{ "rc_lat", "rc_bw", "rc_rdma_write_bw", "rc_rdma_read_bw" },
		{ "rc_bw", "rc_lat" }, /* for --hosts */
	};
	const struct perf_plan *plan = reader->plan;

	if (plan->listens && reader->client_word)
		perf_refuse(plan, "'%s' is for the client; a server takes its tests from there",
			    reader->client_word);
	if (!plan->listens && reader->server_word)
		perf_refuse(plan, "%s is for the server; add --listen", reader->server_word);
	if (reader->cluster_word && !reader->is_cluster)
		perf_refuse(plan, "%s needs --hosts", reader->cluster_word);
	if (plan->cluster.is_ring && plan->cluster.against)
		perf_refuse(plan, "give either --ring or --against");
	if (!plan->listens && !reader->step_count)
		for (const char *const *name = defaults[reader->is_cluster]; *name; name++)
			add_test(reader, perf_find_test(*name));
}

void perf_read_arguments(struct perf_plan *plan, int argc, char **argv)
{
	struct reader reader = {
		.plan = plan,
		.current = { .style = { .precision = 3, .details = !plan->as_qperf },
			     .port = PERF_DEFAULT_PORT,
			     .wait_ns = 5 * NS_PER_S },
	};
	const struct perf_parameters *local = &reader.current.parameters[PERF_LOCAL];
	char **end = argv + argc, **trailing = end;

	plan->server.port = PERF_DEFAULT_PORT;
	plan->server.limits = (struct perf_limits){ .memory_bytes = perf_host_memory_bytes() / 4,
						    .time_ns = 3600 * NS_PER_S };
	/* qperf waits for events, and its WRITEs carry an immediate. */
	for (enum perf_side side = 0; plan->as_qperf && side < PERF_SIDES; side++) {
		perf_parameter_set_number(&reader.current.parameters[side], PERF_POLL_MODE, 0);
		perf_parameter_set_number(&reader.current.parameters[side], PERF_IMMEDIATE, 1);
	}
	/* Options after the last test are read first, so that any other overrides them. */
	for (char **at = argv; !plan->as_qperf && at < end; at += span(at)) {
		if (**at != '-')
			trailing = perf_find_test(*at) ? at + 1 : end;
		reader.is_cluster |=
			!strcmp(*at, "--hosts") || !strncmp(*at, "--hosts=", strlen("--hosts="));
	}
	if (reader.is_cluster)
		reader.current.wait_ns = CLUSTER_WAIT_NS;
	read_range(&reader, trailing, end);
	read_range(&reader, argv, trailing);
	plan->server.patience_ns = local->timeout_ns ?: 5 * NS_PER_S;
	if (plan->as_qperf)
		finish_as_qperf(&reader);
	else
		finish(&reader);
}
