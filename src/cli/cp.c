/* `adverb cp`. */
#include <adverb/copy.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/scan.h"
#include "base/util.h"
#include "base/value.h"
#include "cli/commands.h"
#include "cli/json_text.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/progress_bar.h"
#include "cli/remote.h"

static struct {
	const char *recursive, *archive, *quiet, *verbose, *dry_run, *dereference, *progress, *json;
	const char *exclude, *mkpath, *bwlimit;
	const char *rank, *ranks, *attempt, *keep_links, *allow_empty, *delete, *merge;
	struct connection connection;
} given;

static const struct own_option options[] = {
	{ "recursive", NULL, "or -r: copy directories and all that they hold", &given.recursive },
	{ "archive", NULL, "or -a: the same, since modes, times and links are always kept",
	  &given.archive },
	{ "quiet", NULL, "or -q: show no progress", &given.quiet },
	{ "verbose", NULL, "or -v: print each file that is copied or removed", &given.verbose },
	{ "dry-run", NULL, "or -n: only print them, and change nothing", &given.dry_run },
	{ "dereference", NULL, "or -L: copy what links lead to", &given.dereference },
	{ "progress", NULL, "show progress, even if not to a terminal", &given.progress },
	{ "json", NULL, "print what was copied, as JSON", &given.json },
	{ "exclude", "PATTERN", "leave out what matches; may be given many times", &given.exclude },
	{ "mkpath", NULL, "make the directories on the way to DEST", &given.mkpath },
	{ "bwlimit", "RATE", "such as 100MB/s or 1Gbit/s", &given.bwlimit },
	{ "rank", "N", "to save or restore; `all`; or `auto`, from srun, mpirun or torchrun",
	  &given.rank },
	{ "ranks", "N", "how many save the checkpoint; default 1", &given.ranks },
	{ "attempt", "N", "the same for all ranks, and new after each restart", &given.attempt },
	{ "keep-links", NULL, "save links as links, even if they lead outside", &given.keep_links },
	{ "allow-empty", NULL, "save a checkpoint that holds no data", &given.allow_empty },
	{ "delete", NULL, "restore, and remove the files that the checkpoint lacks",
	  &given.delete },
	{ "merge", NULL, "restore, and leave them", &given.merge },
	SSH_OPTIONS(given.connection),
	CONNECTION_OPTIONS(given.connection),
};

static const struct usage usage = {
	.operands = "SOURCE... DEST",
	.description =
		"Copies to or from `adverb serve`, and ends once all is on disk. Run it again to\n"
		"resume. One side is on the server, and the other is local paths or '-'.\n\n"
		"  HOST[:PORT]:PATH         a file, directory or pattern; HOST may be empty\n"
		"  USER@HOST[:PORT]:PATH    the same with no server running: by ssh, as for scp\n"
		"  HOST[:PORT]:@JOB         the job's next checkpoint, or its latest\n"
		"  HOST[:PORT]:@JOB/NUMBER  that checkpoint; NUMBER may be `latest`\n"
		"  HOST[:PORT]:@JOB/NUMBER/RANK/PATH  one file of it, to restore\n\n"
		"The exit code is 3 if the server answers that there is no such checkpoint.",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.letters = "raqvnL",
	.mixes = true,
};

struct order {
	char **sources;
	const char *destination;
	bool to_server;
	struct place place;
	struct adv_checkpoint_options checkpoint;
	struct adv_copy_options copy;
	struct progress_bar bar;
	bool has_rank;
};

/* Texts that end with NULL. */
struct words {
	char **at;
	size_t count;
};

static int add_word(void *context, const char *word)
{
	struct words *words = context;

	words->at = reallocarray(words->at, words->count + 2, sizeof(*words->at));
	if (!words->at)
		cli_fail(EXIT_FAILURE, "out of memory");
	words->at[words->count++] = cli_format("%s", word);
	words->at[words->count] = NULL;
	return 0;
}

static void words_free(struct words *words)
{
	while (words->count)
		free(words->at[--words->count]);
	free(words->at);
}

/* The parser of options keeps only the last. */
static void collect_excludes(char **argv, struct words *excludes)
{
	for (; *argv && strcmp(*argv, "--") != 0; argv++) {
		const char *rest = *argv;

		if (scan_word(&rest, "--exclude="))
			add_word(excludes, rest);
		else if (!strcmp(*argv, "--exclude") && argv[1])
			add_word(excludes, *++argv);
	}
}

static void read_operands(struct order *order, char **operands)
{
	struct place place;
	size_t count = 0;

	while (operands[count])
		count++;
	if (count < 2)
		cli_fail(EXIT_USAGE, "name a source and a destination; see `adverb cp --help`");
	order->destination = operands[count - 1];
	order->sources = operands;
	operands[--count] = NULL;
	order->to_server = place_parse(order->destination, &order->place);
	if (!order->to_server)
		order->place = places_require(operands);
	for (size_t i = 0; i < count; i++) {
		if (!place_parse(operands[i], &place))
			continue;
		if (order->to_server)
			cli_fail(EXIT_USAGE,
				 "'%s' and '%s' are both on a server; put ./ before a local name "
				 "that has a colon",
				 operands[i], order->destination);
		if (place.is_checkpoint && count > 1)
			cli_fail(EXIT_USAGE, "a checkpoint must be the only source");
		operands[i] = (char *)place.path;
	}
}

/* A bare number is kilobits to scp and kilobytes to rsync, so it is refused. */
static uint64_t read_bwlimit(void)
{
	uint64_t rate = 0;

	if (given.bwlimit &&
	    (parse_count(given.bwlimit, &rate) ||
	     !(parse_rate(given.bwlimit, &rate) || parse_size(given.bwlimit, &rate)) || !rate))
		cli_fail(EXIT_USAGE,
			 "--bwlimit must be a rate with its unit, such as 100MB/s or 1Gbit/s, not "
			 "'%s'",
			 given.bwlimit);
	return rate;
}

static void show_file(void *context, const char *from, const char *to)
{
	const struct order *order = container_of(context, struct order, bar);
	char *line = from ? cli_format("'%s' -> '%s'", from, to) : cli_format("removed '%s'", to);
	FILE *stream = given.json || !strcmp(order->destination, "-") ? stderr : stdout;

	flockfile(stream);
	cli_put_line(stream, line);
	funlockfile(stream);
	free(line);
}

static void show_notice(void *context, const char *text)
{
	(void)context;
	cli_note("%s", text);
}

/* A member begins with its rank, as `ls` shows it; that may be left out before another name. */
static void read_member(struct order *order)
{
	const char *rest = order->place.member;
	uint64_t rank;

	if (!given.rank && scan_number(&rest, 0, UINT32_MAX - 1, &rank) &&
	    (!*rest || *rest == '/')) {
		order->checkpoint.rank = (uint32_t)rank;
		order->has_rank = true;
		order->place.member = rest + strspn(rest, "/");
	}
	order->copy.member = *order->place.member ? order->place.member : NULL;
}

static void read_checkpoint_options(struct order *order)
{
	bool saves = order->place.is_checkpoint && order->to_server;
	bool restores = order->place.is_checkpoint && !order->to_server;
	bool of_all = restores && given.rank && !strcmp(given.rank, "all");
	bool is_auto = given.rank && !strcmp(given.rank, "auto");

	if ((given.rank || given.ranks || given.attempt) && !order->place.is_checkpoint)
		cli_fail(EXIT_USAGE,
			 "--rank, --ranks and --attempt are for a checkpoint: HOST:@JOB");
	if ((given.keep_links || given.allow_empty) && !saves)
		cli_fail(EXIT_USAGE, "--keep-links and --allow-empty are for saving a checkpoint");
	if (saves && (order->place.member || order->place.says_latest))
		cli_fail(EXIT_USAGE, "save to HOST:@JOB or HOST:@JOB/NUMBER");
	order->checkpoint = *ADV_OPTIONS(
		adv_checkpoint_options,
		.attempt = option_number("attempt", given.attempt, 1, INT64_MAX),
		.rank = of_all ? ADV_ALL_RANKS
			       : (uint32_t)option_number("rank", is_auto ? NULL : given.rank, 0,
							 (1U << 20) - 1),
		.ranks = (uint32_t)option_number("ranks", given.ranks, 1, 1U << 20),
		.flags = given.allow_empty ? ADV_CHECKPOINT_ALLOW_EMPTY : 0);
	if (is_auto && given.ranks)
		cli_fail(EXIT_USAGE, "with --rank auto, the launcher gives --ranks too");
	if (is_auto)
		require_success(adv_checkpoint_ask_launcher(&order->checkpoint));
	order->has_rank = given.rank;
	if (order->place.member)
		read_member(order);
	if ((given.delete || given.merge) && (!restores || order->copy.member))
		cli_fail(EXIT_USAGE, "--delete and --merge are for restoring a whole rank");
	if (given.dereference && restores)
		cli_fail(EXIT_USAGE, "-L is for saving a checkpoint, which is restored as it is");
}

static void read_options(struct order *order, const struct words *excludes)
{
	order->copy = *ADV_OPTIONS(
		adv_copy_options, .on_progress = progress_bar_update, .context = &order->bar,
		.flags = (given.recursive || given.archive ? ADV_COPY_RECURSIVE : 0) |
			 (given.dereference ? ADV_COPY_FOLLOW_LINKS : 0) |
			 (given.keep_links ? ADV_COPY_KEEP_LINKS : 0) |
			 (given.delete ? ADV_COPY_DELETE : 0) | (given.merge ? ADV_COPY_MERGE : 0) |
			 (given.mkpath ? ADV_COPY_MAKE_PARENTS : 0) |
			 (given.dry_run ? ADV_COPY_DRY_RUN : 0),
		.on_file = given.verbose || given.dry_run ? show_file : NULL,
		.on_notice = show_notice, .excludes = (const char *const *)excludes->at,
		.bytes_per_second = read_bwlimit());
	read_checkpoint_options(order);
	if (given.json && !strcmp(order->destination, "-"))
		cli_fail(EXIT_USAGE, "--json and the data cannot both go to standard output");
}

static int save(struct order *order, struct adv_store *store, struct adv_checkpoint **checkpoint)
{
	int error = adv_checkpoint_begin(store, order->place.job, order->place.number,
					 &order->checkpoint, checkpoint);

	if (error || (error = adv_copy_to_checkpoint(
			      *checkpoint, (const char *const *)order->sources, &order->copy)))
		return error;
	return given.dry_run ? 0 : adv_checkpoint_commit(*checkpoint);
}

static int restore(struct order *order, struct adv_checkpoint *checkpoint)
{
	const struct adv_checkpoint_info *info = adv_checkpoint_query(checkpoint);

	if (info->fallback)
		cli_note("falling back to checkpoint %" PRIu64 ": %s", info->number,
			 info->fallback);
	if (info->ranks > 1 && !order->has_rank)
		cli_fail(EXIT_FAILURE,
			 "the checkpoint has %u ranks; choose one with --rank, or give --rank all",
			 info->ranks);
	return adv_copy_from_checkpoint(checkpoint, order->checkpoint.rank, order->destination,
					&order->copy);
}

static int fetch(struct order *order, struct adv_store *store)
{
	struct words sources = { 0 };
	int error = 0;

	for (size_t i = 0; !error && order->sources[i]; i++)
		error = adv_store_glob(store, order->sources[i], add_word, &sources);
	error = error
			?: adv_copy_from_store(store, (const char *const *)sources.at,
					       order->destination, &order->copy);
	words_free(&sources);
	return error;
}

/* Returns an exit code. */
static int carry_out(struct order *order, struct adv_store *store,
		     struct adv_checkpoint **checkpoint)
{
	int error;

	if (!order->place.is_checkpoint)
		error = order->to_server
				? adv_copy_to_store(store, (const char *const *)order->sources,
						    order->place.path, &order->copy)
				: fetch(order, store);
	else if (order->to_server)
		error = save(order, store, checkpoint);
	else if ((error = adv_checkpoint_open(store, order->place.job, order->place.number,
					      &order->checkpoint, checkpoint)))
		return checkpoint_exit_code(error);
	else
		error = restore(order, *checkpoint);
	progress_bar_end(&order->bar);
	if (error)
		cli_note("%s", adv_last_error());
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void print_json(const struct adv_copy_progress *done, const struct adv_checkpoint_info *info)
{
	json_t *result =
		json_pack("{sI sI sI}", "files", (json_int_t)done->files_done, "bytes",
			  (json_int_t)done->bytes_done, "bytes_sent", (json_int_t)done->bytes_sent);

	if (info) {
		json_set_text(result, "job", info->job);
		json_object_update_new(
			result, json_pack("{sI sb sb}", "number", (json_int_t)info->number,
					  "complete", info->state & ADV_CHECKPOINT_COMPLETE,
					  "in_memory", info->state & ADV_CHECKPOINT_IN_MEMORY));
	}
	json_print(result);
}

static void report(const struct order *order, const struct adv_checkpoint_info *info)
{
	if (info && order->to_server && info->state & ADV_CHECKPOINT_IN_MEMORY)
		cli_note("the server holds this checkpoint in memory: it is not on disk");
	if (given.json) {
		print_json(&order->bar.last, info);
	} else if (info && strcmp(order->destination, "-") != 0) {
		char *name = cli_format("@%s/%" PRIu64, info->job, info->number);

		cli_put_line(stdout, name);
		free(name);
	}
}

int cp_main(int argc, char **argv)
{
	struct adv_checkpoint *checkpoint = NULL;
	struct order order = { 0 };
	struct words excludes = { 0 };
	struct adv_store *store;
	int exit_code;

	(void)argc;
	collect_excludes(argv, &excludes);
	read_operands(&order, options_parse(&usage, argv));
	read_options(&order, &excludes);
	store = remote_connect(&given.connection, &order.place);
	progress_bar_start(&order.bar,
			   !given.quiet && !given.dry_run &&
				   (given.progress || (!given.verbose && isatty(STDERR_FILENO))));
	exit_code = carry_out(&order, store, &checkpoint);
	if (!exit_code)
		report(&order, checkpoint ? adv_checkpoint_query(checkpoint) : NULL);
	adv_checkpoint_close(checkpoint);
	remote_close(store);
	words_free(&excludes);
	return exit_code;
}
