/* `adverb top`: live counters of the processes that use the engine or the software device. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/top/export.h"
#include "cli/top/screen.h"
#include "cli/top/table.h"

enum form { FORM_SCREEN, FORM_TABLES, FORM_JSON, FORM_PROMETHEUS };

struct request {
	enum form form;
	pid_t pid;
	uint64_t interval_ns;
};

static struct request parse(char **argv)
{
	const char *once = NULL, *json = NULL, *prometheus = NULL, *interval = "1", *pid = NULL;
	const struct own_option options[] = {
		{ "once", NULL, "print the tables once; the default without a terminal", &once },
		{ "json", NULL, "print totals and rates once, as JSON", &json },
		{ "prometheus", NULL, "print totals at once, in Prometheus's text format",
		  &prometheus },
		{ "interval", "TIME", "the time over which rates are taken; default 1s",
		  &interval },
		{ "pid", "PID", "show this process alone", &pid },
	};
	const struct usage usage = {
		.description = "Shows the counters of each process, QP, CQ and pool: of programs "
			       "that use adverb's\n"
			       "engine on any device, and of any program on the software device.",
		.options = options,
		.option_count = ARRAY_SIZE(options),
		.has_no_settings = true,
	};
	bool has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);

	options_parse(&usage, argv);
	if (json && prometheus)
		cli_fail(EXIT_USAGE, "give either --json or --prometheus");
	return (struct request){
		.form = json			? FORM_JSON
			: prometheus		? FORM_PROMETHEUS
			: once || !has_terminal ? FORM_TABLES
						: FORM_SCREEN,
		.pid = (pid_t)option_number("pid", pid, 1, INT32_MAX),
		.interval_ns = option_time("interval", interval, 10 * NS_PER_MS, 3600 * NS_PER_S),
	};
}

static void sample_again(struct top_sample *sample, const struct request *request)
{
	const struct timespec due = timespec_from_ns(sample->time_ns + request->interval_ns);

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
		;
	top_sample_renew(sample, request->pid);
}

int top_main(int argc __attribute__((unused)), char **argv)
{
	struct request request = parse(argv);
	struct top_sample sample = { 0 };

	top_sample_renew(&sample, request.pid);
	switch (request.form) {
	case FORM_SCREEN:
		top_run_screen(&sample, request.pid, request.interval_ns);
		break;
	case FORM_TABLES:
		sample_again(&sample, &request);
		top_print_tables(stdout, &sample, TOP_ALL, SIZE_MAX);
		break;
	case FORM_JSON:
		sample_again(&sample, &request);
		top_print_json(stdout, &sample);
		break;
	case FORM_PROMETHEUS:
		top_print_prometheus(stdout, &sample);
		break;
	}
	top_sample_free(&sample);
	return EXIT_SUCCESS;
}
