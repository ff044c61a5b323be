/* `adverb report`: turns results of `adverb perf --json` into a page, and checks for regressions.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "base/value.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "perf/error.h"
#include "perf/report/page.h"

#define FAILURES_SHOWN 100

static struct {
	const char *output, *fail_below, *compare_unlike;
} given;

static const struct own_option options[] = {
	{ "output", "FILE", "or -o: write the page there, and not to standard output",
	  &given.output },
	{ "fail-below", "PERCENT",
	  "exit with 1 if a later file lacks a result, or it is that much worse",
	  &given.fail_below },
	{ "compare-unlike", NULL, "let that compare other hosts, devices and parameters too",
	  &given.compare_unlike },
};

static const struct usage usage = {
	.operands = "A.json [B.json...] >report.html",
	.description = "Makes one self-contained HTML page from outputs of `adverb perf --json`,\n"
		       "and compares the later ones with the first.",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.letters = "o",
	.mixes = true,
	.has_no_settings = true,
};

/* So that a slip, as in `-o *.json`, loses no results. */
static FILE *open_output(const char *path)
{
	FILE *file = NULL;
	struct stat status;
	char first = 0;

	if (!stat(path, &status) && S_ISREG(status.st_mode) && (file = fopen(path, "re"))) {
		bool holds_results = fscanf(file, " %c", &first) == 1 && first == '[';

		fclose(file);
		if (holds_results)
			cli_fail(EXIT_USAGE, "%s holds JSON; give --output another name", path);
	}
	file = fopen(path, "we");
	if (!file)
		cli_fail(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
	return file;
}

static void tell_failure(void *context __attribute__((unused)), const char *text)
{
	cli_note("%s", text);
}

static bool passes(const struct report *report)
{
	struct report_tally tally = report_run_gate(report, FAILURES_SHOWN, tell_failure, NULL);

	if (!tally.compared)
		cli_note("every test of %s failed, so there is nothing to compare with",
			 report->runs->path);
	if (tally.failed > FAILURES_SHOWN)
		cli_note("and %zu more", tally.failed - FAILURES_SHOWN);
	return tally.compared && !tally.failed;
}

static void write_page(const struct report *report)
{
	FILE *page = given.output ? open_output(given.output) : stdout;

	/* On a terminal a check gives only its verdict. */
	if (given.output || !isatty(STDOUT_FILENO))
		report_write_page(page, report);
	if (given.output && (ferror(page) | fclose(page)))
		cli_fail(EXIT_FAILURE, "cannot write %s: %s", given.output, strerror(errno));
}

int report_main(int argc __attribute__((unused)), char **argv)
{
	static struct report_run *runs;
	char **paths = options_parse(&usage, argv);
	struct report report = { .allowed = -1, .compares_unlike = given.compare_unlike };
	bool passed;

	while (paths[report.count])
		report.count++;
	if (given.fail_below && !parse_percent(given.fail_below, &report.allowed))
		cli_fail(EXIT_USAGE, "--fail-below must be 0%% to 100%%, not '%s'",
			 given.fail_below);
	if (!report.count)
		cli_fail(EXIT_USAGE, "name the files that `adverb perf --json` wrote");
	if (given.fail_below && report.count < 2)
		cli_fail(EXIT_USAGE, "--fail-below needs a second file, to compare with the first");
	if (!given.output && !given.fail_below && isatty(STDOUT_FILENO))
		cli_fail(EXIT_USAGE, "the page is HTML; give --output report.html, or redirect it");
	if (!(report.runs = runs = calloc(report.count, sizeof(*runs))))
		cli_fail(EXIT_FAILURE, "out of memory");
	for (size_t i = 0; i < report.count; i++)
		if (report_read_run(paths[i], &runs[i]))
			cli_fail(EXIT_FAILURE, "%s", perf_last_error());
	if (report_name_entries(runs, report.count))
		cli_fail(EXIT_FAILURE, "%s", perf_last_error());
	write_page(&report);
	passed = !given.fail_below || passes(&report);
	for (size_t i = 0; i < report.count; i++)
		report_free_run(&runs[i]);
	free(runs);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
