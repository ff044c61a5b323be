/* Finds an option by any of its spellings, and prints the help. */
#include "cli/perf/options.h"

#include <stdlib.h>
#include <string.h>

#include "cli/message.h"

/* clang-format off */
static const struct perf_action_row actions[] = {
	{ "host", "H", ACTION_HOST, "HOST", "the server for the tests that follow",
	  "HOST, HOST:PORT or [IPV6]:PORT" },
	{ "listen_port", "lp", ACTION_LISTEN_PORT, "PORT", "the control port; default 19765",
	  "0 to 65535" },
	{ "wait_server", "ws", ACTION_WAIT_SERVER, "TIME",
	  "wait for the server to listen; default 5 seconds", "0 to 1d" },
	{ "loop", "oo", ACTION_LOOP, "OPTION:FIRST:LAST:STEP", "run each test for each value",
	  "an option, a first and a last value, and a step, as in msg_size:1:64K:*2" },
	{ "min_bw", NULL, ACTION_MIN_BW, "RATE", "fail below this bandwidth",
	  "a rate in bytes or bits, as in 10GB/s or 100Gbps" },
	{ "max_latency", NULL, ACTION_MAX_LATENCY, "[pN:]TIME",
	  "fail above this mean latency, or percentile", "a time with its unit, as in 5us or p99:20us" },
	{ "json", NULL, ACTION_JSON, "", "print an array with an object for each test", NULL },
	{ "csv", NULL, ACTION_CSV, "", "print a header, and a line for each test", NULL },
	{ "details", NULL, ACTION_DETAILS, "", "keep percentiles and loss with -u... and -v...", NULL },
	{ "precision", "e", ACTION_PRECISION, "DIGITS", "significant digits; default 3", "0 to 20" },
	{ "unify_nodes", "un", ACTION_UNIFY_NODES, "", "say loc_ and rem_, not send_ and recv_", NULL },
	{ "unify_units", "uu", ACTION_UNIFY_UNITS, "", "always use the smallest unit", NULL },
	{ "use_bits_per_sec", "ub", ACTION_BITS, "", "give bandwidth in bits", NULL },
	{ "verbose", "v", ACTION_VERBOSE, "", "all of the next four", NULL },
	{ "verbose_conf", "vc", ACTION_VERBOSE, "", "accepted, and as in qperf adds nothing", NULL },
	{ "verbose_stat", "vs", ACTION_VERBOSE, "", "show the message rate", NULL },
	{ "verbose_time", "vt", ACTION_VERBOSE, "", "show the CPU cost", NULL },
	{ "verbose_used", "vu", ACTION_VERBOSE, "", "show the options that were given", NULL },
	{ "verbose_more", "vv", ACTION_VERBOSE, "", "all of the next four", NULL },
	{ "verbose_more_conf", "vvc", ACTION_VERBOSE, "", "as -vc", NULL },
	{ "verbose_more_stat", "vvs", ACTION_VERBOSE, "", "also the counts", NULL },
	{ "verbose_more_time", "vvt", ACTION_VERBOSE, "", "also where the CPU time went", NULL },
	{ "verbose_more_used", "vvu", ACTION_VERBOSE, "", "also the defaults", NULL },
	{ "debug", "D", ACTION_DEBUG, "", "trace the control protocol, and show raw counts", NULL },
	{ "help", "h", ACTION_HELP, "", "this text", NULL },
	{ "version", "V", ACTION_VERSION, "", "the version", NULL },
	{ "hosts", NULL, ACTION_HOSTS, "LIST", "test all pairs of: a,b,node[01-64], a file, or slurm",
	  "names, ranges, a file, or slurm" },
	{ "launcher", NULL, ACTION_LAUNCHER, "COMMAND", "ssh, srun, or a command with {} for the host",
	  "a command" },
	{ "ring", NULL, ACTION_RING, "", "test each host with its two neighbours only", NULL },
	{ "against", NULL, ACTION_AGAINST, "HOST", "test each host with this one only", "a host" },
	{ "tolerance", NULL, ACTION_TOLERANCE, "PERCENT",
	  "of a link's speed; default 30%, and 50% for latency", "more than 0%, up to 100%" },
	{ "listen", NULL, ACTION_LISTEN, "", "be the server", NULL },
	{ "agent", NULL, ACTION_AGENT, "", "be a far end; --hosts gives this itself", NULL },
	{ "bind", NULL, ACTION_BIND, "ADDRESS", "the server's address; default: all", "an address" },
	{ "ignore_quit", NULL, ACTION_IGNORE_QUIT, "", "the server stays when told to quit", NULL },
	{ "max_memory", NULL, ACTION_MAX_MEMORY, "SIZE",
	  "that a test may take of the server; default: a quarter", "a size from 1M" },
	{ "max_time", NULL, ACTION_MAX_TIME, "TIME", "likewise; default 1h, and 0 for any",
	  "0 to 365d" },
};

static const char *const obsolete[][2] = {
	{ "--affinity", "--cpu_affinity" }, { "--loc_affinity", "--loc_cpu_affinity" },
	{ "--rem_affinity", "--rem_cpu_affinity" }, { "--rate", "--static_rate" },
	{ "--loc_rate", "--loc_static_rate" }, { "--rem_rate", "--rem_static_rate" },
	{ "--poll", "--cq_poll" }, { "--loc_poll", "--loc_cq_poll" },
	{ "--rem_poll", "--rem_cq_poll" }, { "--port", "--ip_port" }, { "--wait", "--wait_server" },
	{ "-a", "-ca" }, { "-la", "-lca" }, { "-ra", "-rca" }, { "-r", "-sr" }, { "-lr", "-lsr" },
	{ "-rr", "-rsr" }, { "-P", "-cp" }, { "-lP", "-lcp" }, { "-rP", "-rcp" }, { "-R", "-nr" },
	{ "-lR", "-lnr" }, { "-rR", "-rnr" }, { "-T", "-to" }, { "-lT", "-lto" }, { "-rT", "-rto" },
	{ "-S", "-sb" }, { "-lS", "-lsb" }, { "-rS", "-rsb" }, { "-p", "-ip" }, { "-W", "-ws" },
	{ "-M", "-mt" }, { "-u", "-uu" }, { "-Ar", "-ar" }, { "-vC", "-vvc" }, { "-vS", "-vvs" },
	{ "-vT", "-vvt" }, { "-vU", "-vvu" }, { "-aro", "-ar1" }, { "-cmo", "-cm1" },
	{ "-fo", "-f1" }, { "-cpo", "-cp1" }, { "-lcpo", "-lcp1" }, { "-rcpo", "-rcp1" },
};
/* clang-format on */

const char *perf_newer_spelling(const char *spelling)
{
	for (size_t i = 0; i < ARRAY_SIZE(obsolete); i++)
		if (!strcmp(spelling, obsolete[i][0]))
			return obsolete[i][1];
	return NULL;
}

/* Moves past `part`. A dash may stand for qperf's underscore, as in adverb's other options. */
static bool skip_part(const char **spelling, const char *part)
{
	for (; *part; part++, ++*spelling)
		if (**spelling != *part && (**spelling != '-' || *part != '_'))
			return false;
	return true;
}

static bool is_spelled(const char *spelling, const char *prefix, const char *name,
		       const char *suffix)
{
	return name && skip_part(&spelling, prefix) && skip_part(&spelling, name) &&
	       !strcmp(spelling, suffix);
}

static bool find_form(const char *spelling, const struct perf_parameter_row *row,
		      struct perf_option *option)
{
	static const struct {
		const char *prefix, *short_prefix;
		bool local, remote;
	} forms[] = { { "--", "-", true, true },
		      { "--loc_", "-l", true, false },
		      { "--rem_", "-r", false, true } };

	for (size_t i = 0; i < (row->flags & PERF_SIDED ? ARRAY_SIZE(forms) : 1); i++) {
		bool plain = is_spelled(spelling, forms[i].prefix, row->option, "") ||
			     is_spelled(spelling, forms[i].short_prefix, row->short_option, "");

		*option =
			(struct perf_option){ .parameter = row,
					      .sides = { forms[i].local, forms[i].remote },
					      .takes_value = plain && row->kind != PERF_KIND_FLAG };
		if (plain || (row->kind == PERF_KIND_SWITCH &&
			      is_spelled(spelling, forms[i].short_prefix, row->short_option, "1")))
			return true;
	}
	return false;
}

bool perf_find_option(const char *spelling, struct perf_option *option)
{
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		*option = (struct perf_option){ .action = &actions[i],
						.takes_value = *actions[i].placeholder };
		if (is_spelled(spelling, "--", actions[i].option, "") ||
		    is_spelled(spelling, "-", actions[i].short_option, ""))
			return true;
	}
	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++)
		if (find_form(spelling, &perf_parameter_rows[id], option))
			return true;
	for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
		*option = (struct perf_option){ .setting = &settings[id],
						.takes_value = !settings[id].bare_value };
		if (is_spelled(spelling, "--", settings[id].option, ""))
			return true;
	}
	return false;
}

static void print_option(const char *short_name, const char *name, const char *placeholder,
			 bool sided, const char *help)
{
	char *names = cli_format("%s%s%s--%s %s", short_name ? "-" : "", short_name ?: "",
				 short_name ? ", " : "", name, placeholder);

	printf("%c %-30s %s\n", sided ? '*' : ' ', names, help);
	free(names);
}

static void print_options(void)
{
	puts("\nOptions. Those with * also have forms for one side, such as -li and --loc_id for "
	     "the\n"
	     "client and -ri and --rem_id for the server. -cp1 is short for -cp 1, and so for all "
	     "0|1.");
	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const struct perf_parameter_row *row = &perf_parameter_rows[id];

		print_option(row->short_option, row->option, row->placeholder,
			     row->flags & PERF_SIDED, row->help);
	}
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		print_option(actions[i].short_option, actions[i].option, actions[i].placeholder,
			     false, actions[i].help);
	for (enum setting_id id = 0; id < SETTING_COUNT; id++)
		print_option(NULL, settings[id].option, settings[id].placeholder, false,
			     settings[id].help);
}

static void print_test(const struct perf_test *test)
{
	const struct perf_parameters defaults = { 0 };
	uint64_t uses = test->driver ? perf_test_uses(test, &defaults) : 0;

	printf("%s: %s\n", test->name, test->summary);
	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const struct perf_parameter_row *row = &perf_parameter_rows[id];

		if (uses & PERF_BIT(id))
			print_option(row->short_option, row->option, row->placeholder, false,
				     row->help);
	}
}

bool perf_print_help(const char *topic, bool as_qperf)
{
	static const char *const topics[] = { "main", "author",	 "categories", "examples",
					      "opts", "options", "tests",      "+RDMA" };
	const struct perf_test *test = topic ? perf_find_test(topic) : NULL;
	bool known = !topic;

	for (size_t i = 0; !known && i < ARRAY_SIZE(topics); i++)
		known = !strcmp(topic, topics[i]);
	if (test)
		print_test(test);
	if (!known)
		return test;
	puts(as_qperf ? "Usage: qperf\n"
			"       qperf HOST [[OPTION...] TEST]...\n\n"
			"This is adverb perf, with qperf's command line. With no argument it is "
			"the server.\n"
			"An option acts on the tests that follow it."
		      : "Usage: adverb perf [HOST] [[OPTION...] TEST]...\n"
			"       adverb perf --hosts LIST [[OPTION...] TEST]...\n"
			"       adverb perf --listen [OPTION...]\n\n"
			"Measures RDMA and sockets against a server, which may be a stock qperf, "
			"or with no host\n"
			"against a process of its own. With no test it runs rc_lat, rc_bw, "
			"rc_rdma_write_bw and\n"
			"rc_rdma_read_bw. An option acts on the tests that follow it; one after "
			"the last test\n"
			"acts on every test that was given no other.\n\n"
			"With --hosts it starts the far ends itself, runs rc_bw and rc_lat or the "
			"tests that are\n"
			"named between all pairs, and names the hosts and links that are slow or "
			"dead.");
	puts("\nTests (`--help TEST` lists the options of one):");
	for (size_t i = 0; (test = perf_test_at(i)); i++)
		printf("  %-30s %s\n", test->name, test->summary);
	print_options();
	return true;
}
