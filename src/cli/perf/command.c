/* `adverb perf`, and `qperf` through a link: runs the steps of the plan, and prints the results. */
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/perf/cluster.h"
#include "cli/perf/json_array.h"
#include "cli/shell.h"
#include "perf/client.h"
#include "perf/cluster/agent.h"
#include "perf/output/json.h"

struct run {
	struct perf_plan plan;
	struct perf_step *steps;
	size_t step_count, result_count;
	const struct perf_step *step; /* the one that is running */
	char *command; /* the whole line */
	const struct perf_step *unreached; /* the latest whose server could not be reached */
	struct perf_local local;
	struct perf_result result;
	uint64_t used; /* the parameters that some test so far has used */
	char places[PERF_TEXT_BYTES]; /* as they were last announced */
	bool shows_progress;
	int exit_code;
};

static FILE *warning_stream(const struct perf_plan *plan)
{
	return plan->as_qperf && plan->format == PERF_TEXT ? stdout : stderr;
}

static void say(const struct perf_plan *plan, const char *kind, const char *format,
		va_list arguments) __attribute__((format(printf, 3, 0)));

static void say(const struct perf_plan *plan, const char *kind, const char *format,
		va_list arguments)
{
	char message[4 * PERF_TEXT_BYTES];

	vsnprintf(message, sizeof(message), format, arguments);
	fflush(stdout);
	fprintf(warning_stream(plan), "%s%s", plan->as_qperf ? "" : "adverb: ", kind);
	cli_put_line(warning_stream(plan), message);
}

void perf_warn(const struct perf_plan *plan, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(plan, "warning: ", format, arguments);
	va_end(arguments);
}

void perf_refuse(const struct perf_plan *plan, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(plan, "", format, arguments);
	va_end(arguments);
	exit(plan->as_qperf ? EXIT_FAILURE : EXIT_USAGE);
}

static void clear_progress(struct run *run)
{
	if (run->shows_progress)
		fputs("\r\033[K", stderr);
	run->shows_progress = false;
}

static void show_progress(void *context, const struct perf_progress *progress)
{
	struct run *run = context;
	uint64_t repeats = run->step->parameters->repeat;

	fprintf(stderr, "\r\033[K%s: ", run->step->test->name);
	if (!progress->round)
		fputs("warming up, ", stderr);
	else if (repeats > 1)
		fprintf(stderr, "repeat %u of %u, ", (unsigned int)progress->round,
			(unsigned int)repeats);
	fprintf(stderr, "%.1f s, %.3g GB", (double)progress->elapsed_ns / 1e9,
		(double)progress->messages * progress->message_bytes / 1e9);
	fprintf(stderr, " in %llu messages", (unsigned long long)progress->messages);
	run->shows_progress = true;
}

static void show_note(void *context, bool is_warning, const char *text)
{
	struct run *run = context;

	clear_progress(run);
	fprintf(stderr, "adverb: %s%s\n", is_warning ? "warning: " : "", text);
}

/* Returns a PERF_BIT for each parameter that an option has set. */
static uint64_t warn_of_unused_options(struct run *run, const struct perf_step *step)
{
	uint64_t spelled = 0;

	run->used |= perf_test_uses(step->test, step->parameters);
	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const char *local = step->spellings[id][PERF_LOCAL],
			   *remote = step->spellings[id][PERF_REMOTE];

		spelled |= *local || *remote ? PERF_BIT(id) : 0;
		if (run->used & PERF_BIT(id) || !strcmp(step->test->name, "conf"))
			continue;
		if (*local)
			perf_warn(&run->plan, "%s set but not used in test %s", local,
				  step->test->name);
		if (*remote && strcmp(local, remote) != 0)
			perf_warn(&run->plan, "%s set but not used in test %s", remote,
				  step->test->name);
	}
	return spelled;
}

/* Among qperf's own lines it would upset scripts, so then it goes to standard error. */
static void announce_places(struct run *run, bool among_results)
{
	char places[sizeof(run->places)];

	perf_describe_places(&run->result, places, sizeof(places));
	if (!*places || !strcmp(places, run->places))
		return;
	memcpy(run->places, places, sizeof(places));
	fflush(stdout);
	fprintf(among_results ? stdout : stderr, "%s\n", places);
}

static void print_object(struct run *run)
{
	json_t *object = perf_result_to_json(&run->result, run->command);

	if (!object)
		cli_fail(EXIT_FAILURE, "out of memory");
	if (run->plan.format == PERF_JSON) {
		json_element_begin();
		json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
		json_element_end();
	} else {
		if (!run->result_count)
			perf_print_csv_header(stdout, perf_result_columns);
		perf_print_csv_line(stdout, perf_result_columns, object);
	}
	json_decref(object);
	run->result_count++;
}

/* qperf prints its own failure on standard output, and the server's on standard error. */
static void print_failure(const struct run *run)
{
	const struct perf_result *result = &run->result;
	char text[3 * PERF_TEXT_BYTES];

	perf_describe_failure(result, text, sizeof(text));
	if (!run->plan.as_qperf)
		fprintf(stderr, "adverb: %s: %s\n", result->test->name, text);
	else if (*result->errors[PERF_LOCAL])
		fprintf(warning_stream(&run->plan), "%s\n",
			*result->errors[PERF_REMOTE] ? text : result->errors[PERF_LOCAL]);
	else
		fprintf(stderr, "%s\n", text);
}

static _Noreturn void finish(struct run *run)
{
	perf_local_end(&run->local, NULL, 0);
	json_array_close();
	free(run->steps);
	free(run->command);
	cli_exit(run->exit_code);
}

/* A server that was waited for in vain is not waited for again by each test that follows. */
static uint64_t wait_for(const struct run *run, const struct perf_step *step)
{
	const struct perf_step *unreached = run->unreached;

	return unreached && unreached->port == step->port && !strcmp(unreached->host, step->host)
		       ? 0
		       : step->wait_ns;
}

static void run_step(struct perf_plan *plan, const struct perf_step *step)
{
	struct run *run = container_of(plan, struct run, plan);
	const struct perf_client client = {
		.host = *step->host ? step->host : NULL,
		.port = step->port,
		.wait_ns = wait_for(run, step),
		.local = &run->local,
		.debug = step->style.debug,
		.wants_configuration = plan->format != PERF_TEXT,
		.on_note = show_note,
		.on_progress = !plan->as_qperf && isatty(STDERR_FILENO) ? show_progress : NULL,
		.context = run,
	};
	uint64_t spelled;
	int error;

	run->step = step;
	if (!client.host && !run->local.pid && perf_local_start(&run->local, plan->server.debug))
		cli_fail(EXIT_FAILURE, "%s", perf_last_error());
	if (plan->as_qperf && plan->format == PERF_TEXT)
		printf("%s:\n", step->test->name);
	spelled = warn_of_unused_options(run, step);
	fflush(stdout);
	error = perf_run_client(&client, step->test, step->parameters, &run->result);
	clear_progress(run);
	if (!error)
		perf_judge(&run->result, &step->demands);
	if (plan->format != PERF_TEXT) {
		print_object(run);
	} else if (!error) {
		announce_places(run, step->style.details && !plan->as_qperf);
		if (!plan->as_qperf)
			printf("%s:\n", step->test->name);
		perf_print_result(stdout, &run->result, &step->style, spelled);
	}
	fflush(stdout);
	if (error)
		print_failure(run);
	else if (*run->result.unmet)
		fprintf(stderr, "adverb: %s: %s\n", step->test->name, run->result.unmet);
	if (error || *run->result.unmet)
		run->exit_code = EXIT_FAILURE;
	run->unreached = error == -ECONNREFUSED || error == -ETIMEDOUT ? step : NULL;
	if ((error && plan->as_qperf) || !strcmp(step->test->name, "quit"))
		finish(run);
}

static void keep_step(struct perf_plan *plan, const struct perf_step *step)
{
	struct run *run = container_of(plan, struct run, plan);

	run->steps = reallocarray(run->steps, power_of_two((uint32_t)run->step_count + 1),
				  sizeof(*step));
	if (!run->steps)
		cli_fail(EXIT_FAILURE, "out of memory");
	run->steps[run->step_count++] = *step;
}

/* A demand that no test answers could never fail. */
static void check_demands(const struct run *run)
{
	bool bandwidth = false, latency = false;

	for (const struct perf_step *step = run->steps; step < run->steps + run->step_count;
	     step++) {
		bandwidth |= step->demands.least_bytes_per_second &&
			     step->test->figure == PERF_BANDWIDTH;
		latency |= step->demands.most_latency_ns && step->test->figure == PERF_LATENCY;
	}
	for (const struct perf_step *step = run->steps; step < run->steps + run->step_count;
	     step++) {
		if (step->demands.least_bytes_per_second && !bandwidth)
			perf_refuse(&run->plan, "--min_bw needs a bandwidth test after it");
		if (step->demands.most_latency_ns && !latency)
			perf_refuse(&run->plan, "--max_latency needs a latency test after it");
	}
}

static void log_failure(const char *client, const char *side, const char *cause)
{
	fprintf(stderr, "adverb: a test for %s failed on the %s: %s\n", client, side, cause);
}

static _Noreturn void serve(struct perf_plan *plan)
{
	bool tells_port = !plan->as_qperf || !plan->server.port;

	plan->server.on_failure = log_failure;
	if (perf_listen(&plan->server)) {
		if (plan->as_qperf)
			perf_refuse(plan, "%s", perf_last_error());
		cli_fail(EXIT_FAILURE, "%s", perf_last_error());
	}
	if (tells_port)
		fprintf(stderr, "adverb: listening on port %u\n", plan->server.port);
	perf_run_server(&plan->server);
	cli_exit(EXIT_SUCCESS);
}

static _Noreturn void be_agent(const struct perf_plan *plan)
{
	if (cluster_run_agent(plan->server.port))
		cli_fail(EXIT_FAILURE, "%s", perf_last_error());
	cli_exit(EXIT_SUCCESS);
}

static _Noreturn void survey_cluster(struct run *run)
{
	for (size_t i = 0; i < run->step_count; i++)
		warn_of_unused_options(run, &run->steps[i]);
	run->exit_code = perf_run_cluster(&run->plan, run->steps, run->step_count, run->command);
	finish(run);
}

/* As a shell would take it back. Bytes that are not printable ASCII are shown as \xNN. */
static char *join_arguments(const char *name, char **arguments)
{
	char *line = cli_format("%s", name), *text;

	for (; *arguments; arguments++) {
		char *word = shell_quote(*arguments), *longer = cli_format("%s %s", line, word);

		free(word);
		free(line);
		line = longer;
	}
	text = cli_format("%*s", 4 * (int)strlen(line), "");
	perf_copy_as_text(text, 4 * strlen(line) + 1, line, SIZE_MAX);
	free(line);
	return text;
}

static int run_plan(int argc, char **argv, bool as_qperf)
{
	/* Too large for a stack. */
	static struct run run;
	const struct setting *invalid;

	run.plan = (struct perf_plan){ .as_qperf = as_qperf,
				       .on_step = as_qperf ? run_step : keep_step };
	run.command = join_arguments(as_qperf ? "qperf" : "adverb perf", argv + 1);
	perf_read_arguments(&run.plan, argc - 1, argv + 1);
	invalid = settings_first_invalid();
	if (invalid)
		perf_refuse(&run.plan, "%s must be %s, not '%s'", invalid->variable,
			    invalid->expected, getenv(invalid->variable));
	check_demands(&run);
	if (run.plan.is_agent)
		be_agent(&run.plan);
	if (run.plan.listens)
		serve(&run.plan);
	if (run.plan.cluster.hosts)
		survey_cluster(&run);
	for (size_t i = 0; i < run.step_count; i++)
		run_step(&run.plan, &run.steps[i]);
	finish(&run);
}

int perf_main(int argc, char **argv)
{
	return run_plan(argc, argv, false);
}

static void on_quit(int number)
{
	(void)number;
	_exit(EXIT_SUCCESS);
}

int qperf_main(int argc, char **argv)
{
	signal(SIGQUIT, on_quit);
	return run_plan(argc, argv, true);
}
