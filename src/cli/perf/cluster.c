/* Starts the far ends through the launcher, and surveys each rail with each test. */
#include "cli/perf/cluster.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/settings.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/perf/host_list.h"
#include "cli/perf/json_array.h"
#include "cli/shell.h"
#include "perf/cluster/survey.h"
#include "perf/error.h"

#define ALL_PAIRS_HOSTS_MAX 1024

struct coordinator {
	const struct perf_plan *plan;
	const char *command;
	struct fleet fleet;
	uint32_t hub;
	size_t printed;
	bool has_findings;
};

static unsigned int columns_of(int fd)
{
	struct winsize size;

	return !ioctl(fd, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : 80;
}

static void show_progress(const char *text)
{
	fprintf(stderr, "\r\033[K%.*s", (int)columns_of(STDERR_FILENO) - 1, text);
}

/* The launcher gets the one word `sh`, so it does not matter whether it has a shell read that. */
static char *make_launcher(const struct perf_cluster_options *options)
{
	const char *launcher = options->launcher
				       ?: strcmp(options->hosts, "slurm") ? "ssh"
									  : "srun";
	const char *mark;
	char *line, *longer;

	if (!strcmp(launcher, "ssh"))
		launcher = "ssh -T -o BatchMode=yes -o ConnectTimeout=20";
	else if (!strcmp(launcher, "srun"))
		launcher =
			"srun --nodes=1 --ntasks=1 --overlap --cpu-bind=none --quiet --nodelist={}";
	line = cli_format("%s%s sh", launcher, strstr(launcher, "{}") ? "" : " {}");
	for (; (mark = strstr(line, "{}")); line = longer) {
		longer = cli_format("%.*s\"$1\"%s", (int)(mark - line), line, mark + strlen("{}"));
		free(line);
	}
	return line;
}

/* One line, since a shell may read ahead: nothing else is sent until the agent has answered. */
static char *make_script(uint16_t port)
{
	char path[PATH_MAX] = "", *word, *script;
	size_t length;
	FILE *text = open_memstream(&script, &length);

	if (!text || readlink("/proc/self/exe", path, sizeof(path) - 1) < 0)
		cli_fail(EXIT_FAILURE, "cannot find this program: %s", strerror(errno));
	for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
		if (!setting_value(id))
			continue;
		fprintf(text, "export %s=%s; ", settings[id].variable,
			word = shell_quote(setting_value(id)));
		free(word);
	}
	fprintf(text, "a=%s; [ -x \"$a\" ] || a=adverb; exec \"$a\" perf --agent -lp %u",
		word = shell_quote(path), port);
	free(word);
	if (fclose(text))
		cli_fail(EXIT_FAILURE, "out of memory");
	return script;
}

static int print_matrix(struct coordinator *coordinator, const struct cluster_matrix *matrix,
			time_t date)
{
	enum perf_format format = coordinator->plan->format;
	int error = 0;

	fleet_tell(&coordinator->fleet, "%s", "");
	if (format == PERF_JSON) {
		json_element_begin();
		error = cluster_print_json(stdout, matrix, date, coordinator->command);
		json_element_end();
	} else if (format == PERF_CSV) {
		cluster_print_csv(stdout, matrix, date, coordinator->command,
				  !coordinator->printed);
	} else {
		fputs(coordinator->printed ? "\n" : "", stdout);
		cluster_print_text(stdout, matrix, columns_of(STDOUT_FILENO));
	}
	fflush(stdout);
	if (format != PERF_TEXT && matrix->finding_count)
		cli_note("%s: %s%s", matrix->test, matrix->findings->text,
			 matrix->finding_count > 1 ? "; and more" : "");
	coordinator->printed++;
	coordinator->has_findings |= matrix->finding_count != 0;
	return error;
}

static int survey_rail(struct coordinator *coordinator, const struct perf_step *step,
		       const struct cluster_rail *rail)
{
	const struct perf_cluster_options *options = &coordinator->plan->cluster;
	const struct cluster_survey survey = {
		.fleet = &coordinator->fleet,
		.rail = rail,
		.test = step->test,
		.parameters = step->parameters,
		.demands = step->demands,
		.pattern = options->against   ? CLUSTER_AGAINST_ONE
			   : options->is_ring ? CLUSTER_RING
					      : CLUSTER_ALL_PAIRS,
		.hub = coordinator->hub,
		.tolerance = step->tolerance,
	};
	struct cluster_matrix matrix;
	time_t date = time(NULL);
	int error =
		cluster_run_survey(&survey, &matrix) ?: print_matrix(coordinator, &matrix, date);

	cluster_free_matrix(&matrix);
	return error;
}

/* A test that goes where the address leads needs rails with addresses, or else runs once. */
static int run_step(struct coordinator *coordinator, const struct perf_step *step)
{
	const char *const ids[] = { step->parameters[PERF_LOCAL].id,
				    step->parameters[PERF_REMOTE].id };
	bool goes_by_address = !(perf_test_uses(step->test, step->parameters) & PERF_BIT(PERF_ID));
	size_t printed = coordinator->printed;
	struct cluster_rails rails;
	int error = cluster_find_rails(&coordinator->fleet, ids, &rails);

	for (uint32_t i = 0; i < rails.count && !error; i++)
		if (!goes_by_address || rails.rails[i].has_addresses)
			error = survey_rail(coordinator, step, &rails.rails[i]);
	if (!error && coordinator->printed == printed)
		error = survey_rail(coordinator, step, &(struct cluster_rail){ 0 });
	free(rails.ports);
	return error;
}

int perf_run_cluster(const struct perf_plan *plan, const struct perf_step *steps, size_t count,
		     const char *command)
{
	const struct perf_cluster_options *options = &plan->cluster;
	struct coordinator coordinator = { .plan = plan, .command = command };
	char *launcher, *script;
	struct host_list list;
	int error;

	host_list_read(options->hosts, &list);
	if (options->against &&
	    (coordinator.hub = host_list_find(&list, options->against)) == list.count)
		cli_fail(EXIT_USAGE, "--against names '%s', which is not among the --hosts",
			 options->against);
	if (!options->against && !options->is_ring && list.count > ALL_PAIRS_HOSTS_MAX)
		cli_fail(EXIT_USAGE,
			 "all pairs can have %d hosts; give --ring, or test them in parts",
			 ALL_PAIRS_HOSTS_MAX);
	coordinator.fleet = (struct fleet){
		.names = list.names,
		.count = list.count,
		.launcher = launcher = make_launcher(options),
		.script = script = make_script(steps->port),
		.wait_ns = steps->wait_ns,
		.on_progress = isatty(STDERR_FILENO) ? show_progress : NULL,
	};
	error = fleet_start(&coordinator.fleet);
	for (size_t i = 0; i < count && !error; i++)
		error = run_step(&coordinator, &steps[i]);
	fleet_tell(&coordinator.fleet, "%s", "");
	if (error)
		cli_note("%s", perf_last_error());
	fleet_end(&coordinator.fleet);
	free(script);
	free(launcher);
	host_list_free(&list);
	return error || coordinator.has_findings ? EXIT_FAILURE : EXIT_SUCCESS;
}
