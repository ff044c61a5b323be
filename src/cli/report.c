/* `adverb report`: turns results of `adverb perf --json` into a page, and checks for regressions.
 */
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/message.h"
#include "perf/report/page.h"

static _Noreturn void print_help(void)
{
	puts("Usage: adverb report [OPTION...] A.json [B.json...] >report.html\n\n"
	     "Makes one self-contained HTML page from up to 8 outputs of `adverb perf --json`.\n\n"
	     "Options:\n"
	     "  -o, --output FILE     write the page there, and not to standard output\n"
	     "  --fail-below PERCENT  exit with 1 if a result of the first file is missing from a\n"
	     "                        later one, or is worse there by more than this, such as 10%");
	cli_exit(EXIT_SUCCESS);
}

static double parse_percent(const char *text)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 100))
		cli_fail(EXIT_USAGE, "--fail-below must be 0%% to 100%%, not '%s'", text);
	return percent / 100;
}

static void read_options(int argc, char **argv, const char **output, double *allowed)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "fail-below", required_argument, NULL, 'f' },
		{ "help", no_argument, NULL, 'h' },
		{ .name = NULL },
	};

	for (int key; (key = getopt_long(argc, argv, ":o:h", options, NULL)) != -1;) {
		if (key == 'o')
			*output = optarg;
		else if (key == 'f')
			*allowed = parse_percent(optarg);
		else if (key == 'h')
			print_help();
		else if (key == ':')
			cli_fail(EXIT_USAGE, "%s needs a value", argv[optind - 1]);
		else
			cli_fail(EXIT_USAGE,
				 "unknown option '%s'; `adverb report --help` lists them",
				 optopt ? (char[]){ '-', (char)optopt, '\0' } : argv[optind - 1]);
	}
}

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

static void tell_regression(const struct report_run *base, const struct report_run *run,
			    const struct report_entry *was)
{
	const struct report_entry *entry = report_match(run, was);
	double loss = report_loss(was, entry);
	char *verdict = isnan(loss)
				? cli_format("%s", entry ? "has no figure" : "is missing")
				: cli_format("is %.1f%% worse than in %s", 100 * loss, base->path);

	cli_note("%s: %s at %.0f bytes %s", run->path, was->name, was->bytes, verdict);
	free(verdict);
}

static bool passes(const struct report_run *runs, size_t count, double allowed)
{
	size_t compared = 0, failed = 0;

	for (size_t run = 1; run < count; run++)
		for (const struct report_entry *was = runs->entries;
		     was < runs->entries + runs->count; was++) {
			compared += was->figure != PERF_NO_FIGURE;
			if (!report_regresses(was, report_match(&runs[run], was), allowed))
				continue;
			tell_regression(runs, &runs[run], was);
			failed++;
		}
	if (!compared)
		cli_fail(EXIT_FAILURE,
			 "every test of %s failed, so there is nothing to compare with",
			 runs->path);
	return !failed;
}

int report_main(int argc, char **argv)
{
	static struct report_run runs[REPORT_RUNS_MAX];
	const char *output = NULL;
	double allowed = -1;
	FILE *page = stdout;
	size_t count;
	bool passed;

	read_options(argc, argv, &output, &allowed);
	count = (size_t)(argc - optind);
	if (!count || count > REPORT_RUNS_MAX)
		cli_fail(EXIT_USAGE, "name 1 to %d files that `adverb perf --json` wrote",
			 REPORT_RUNS_MAX);
	if (allowed >= 0 && count < 2)
		cli_fail(EXIT_USAGE, "--fail-below needs a second file, to compare with the first");
	if (!output && allowed < 0 && isatty(STDOUT_FILENO))
		cli_fail(EXIT_USAGE, "the page is HTML; give --output report.html, or redirect it");
	for (size_t i = 0; i < count; i++)
		if (report_read_run(argv[optind + (int)i], &runs[i]))
			cli_fail(EXIT_FAILURE, "%s", perf_last_error());
	if (output)
		page = open_output(output);
	/* On a terminal a check gives only its verdict. */
	if (output || !isatty(STDOUT_FILENO))
		report_write_page(page, runs, count, allowed);
	if (output && (ferror(page) | fclose(page)))
		cli_fail(EXIT_FAILURE, "cannot write %s: %s", output, strerror(errno));
	passed = allowed < 0 || passes(runs, count, allowed);
	for (size_t i = 0; i < count; i++)
		report_free_run(&runs[i]);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
