/* `adverb ls`. */
#include <adverb/copy.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/json_text.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/remote.h"

#define TIME_TEXT_BYTES 32

static struct {
	const char *verify, *json, *all;
	struct connection connection;
} given;

static const struct own_option options[] = {
	{ "verify", NULL, "have the server read and check each checkpoint", &given.verify },
	{ "json", NULL, "print JSON", &given.json },
	{ "all", NULL, "list unfinished checkpoints in JSON too", &given.all },
	SSH_OPTIONS(given.connection),
	CONNECTION_OPTIONS(given.connection),
};

static const struct usage usage = {
	.operands = "PLACE",
	.description = "Lists what `adverb serve` holds.\n\n"
		       "  HOST[:PORT]:[PATH]       a file or pattern, or the files of a directory\n"
		       "  HOST[:PORT]:@[JOB]       the checkpoints of all jobs, or of one\n"
		       "  HOST[:PORT]:@JOB/NUMBER  the files of that checkpoint",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.mixes = true,
};

struct lister {
	struct adv_store *store;
	json_t *rows; /* NULL for text */
	bool in_checkpoint, found_damage;
	uint32_t rank;
};

static const char *time_text(int64_t seconds, char text[TIME_TEXT_BYTES])
{
	struct tm parts;

	if (!localtime_r(&(time_t){ seconds }, &parts) ||
	    !strftime(text, TIME_TEXT_BYTES, "%F %T", &parts))
		return "?";
	return text;
}

static void put_row(char *row)
{
	cli_put_line(stdout, row);
	free(row);
}

static const char *type_of(uint32_t mode)
{
	return S_ISREG(mode)   ? "file"
	       : S_ISDIR(mode) ? "directory"
	       : S_ISLNK(mode) ? "link"
			       : "other";
}

static int show_file(void *context, const struct adv_file_info *file)
{
	char when[TIME_TEXT_BYTES], rank[16] = "";
	const struct lister *lister = context;
	json_t *row;

	if (!lister->rows) {
		if (lister->in_checkpoint)
			snprintf(rank, sizeof(rank), "%u/", lister->rank);
		put_row(cli_format("%-9s %04o %13" PRIu64 "  %s  %s%s%s%s", type_of(file->mode),
				   file->mode & ALLPERMS, file->bytes,
				   time_text(file->modified_s, when), rank, file->name,
				   file->target ? " -> " : "", file->target ?: ""));
		return 0;
	}
	row = json_pack("{ss si sI sI}", "type", type_of(file->mode), "mode", file->mode & ALLPERMS,
			"bytes", (json_int_t)file->bytes, "modified_s",
			(json_int_t)file->modified_s);
	json_set_text(row, "name", file->name);
	if (file->target)
		json_set_text(row, "target", file->target);
	if (lister->in_checkpoint)
		json_object_set_new(row, "rank", json_integer(lister->rank));
	json_array_append_new(lister->rows, row);
	return 0;
}

static int open_checkpoint(const struct lister *lister, const char *job, uint64_t number,
			   struct adv_checkpoint **checkpoint)
{
	return adv_checkpoint_open(lister->store, job, number,
				   ADV_OPTIONS(adv_checkpoint_options,
					       .flags = given.verify ? ADV_CHECKPOINT_VERIFY : 0),
				   checkpoint);
}

static void put_checkpoint(struct lister *lister, const struct adv_checkpoint_info *info,
			   const char *state)
{
	bool in_memory = info->state & ADV_CHECKPOINT_IN_MEMORY;
	char when[TIME_TEXT_BYTES];
	bool is_pinned = info->state & ADV_CHECKPOINT_PINNED;
	json_t *row;

	if (!lister->rows) {
		char *lack = !info->missing ? NULL
					    : cli_format(" (attempt %" PRIu64 " lacks rank%s %s)",
							 info->attempt,
							 info->ranks_missing == 1 ? "" : "s",
							 info->missing);

		put_row(cli_format("%-10s %5u ranks %7" PRIu64 " files %13" PRIu64
				   " bytes  %-19s  @%s/%" PRIu64 "%s%s%s",
				   state, info->ranks, info->files, info->bytes,
				   info->committed_s ? time_text(info->committed_s, when) : "-",
				   info->job, info->number, lack ?: "",
				   is_pinned ? " (pinned)" : "", in_memory ? " (in memory)" : ""));
		free(lack);
		return;
	}
	row = json_pack("{sI sI sI sI sI ss sb sb}", "number", (json_int_t)info->number, "ranks",
			(json_int_t)info->ranks, "files", (json_int_t)info->files, "bytes",
			(json_int_t)info->bytes, "committed_s", (json_int_t)info->committed_s,
			"state", state, "in_memory", in_memory, "pinned", is_pinned);
	if (info->missing)
		json_object_update_new(row, json_pack("{sI ss si}", "attempt",
						      (json_int_t)(info->attempt & INT64_MAX),
						      "missing", info->missing, "ranks_missing",
						      (int)info->ranks_missing));
	json_set_text(row, "job", info->job);
	json_array_append_new(lister->rows, row);
}

static int show_checkpoint(void *context, const struct adv_checkpoint_info *info)
{
	const char *state = info->state & ADV_CHECKPOINT_DAMAGED ? "damaged" : "complete";
	struct adv_checkpoint *checkpoint = NULL;
	struct lister *lister = context;

	if (given.verify) {
		int error = open_checkpoint(lister, info->job, info->number, &checkpoint);

		adv_checkpoint_close(checkpoint);
		if (error && error != -EBADMSG)
			return error == -ENOENT ? 0 : error; /* removed meanwhile */
		if (error)
			cli_note("%s", adv_last_error());
		lister->found_damage |= error != 0;
		state = error ? "damaged" : "verified";
	}
	put_checkpoint(lister, info, info->state & ADV_CHECKPOINT_BAD ? "bad" : state);
	return 0;
}

static int show_unfinished(void *lister, const struct adv_checkpoint_info *info)
{
	put_checkpoint(lister, info, "unfinished");
	return 0;
}

static int show_path(void *context, const char *path)
{
	struct lister *lister = context;

	return adv_store_list(lister->store, path, show_file, lister);
}

/* Scripts take the last row of the JSON for the latest, so unfinished ones are there on request. */
static int list_checkpoints(struct lister *lister, const char *job)
{
	int error = adv_checkpoint_list(lister->store, job, show_checkpoint, lister);

	if (error || (given.json && !given.all))
		return error;
	return adv_checkpoint_list_unfinished(lister->store, job, show_unfinished, lister);
}

/* Returns an exit code. */
static int list(struct lister *lister, const struct place *place)
{
	struct adv_checkpoint *checkpoint = NULL;
	int error;

	if (!place->is_checkpoint)
		return remote_glob(lister->store, place, show_path, lister) ? EXIT_SUCCESS
									    : EXIT_FAILURE;
	if (place->number == ADV_CHECKPOINT_LATEST && !place->says_latest)
		return checkpoint_exit_code(
			list_checkpoints(lister, *place->job ? place->job : NULL));
	lister->in_checkpoint = true;
	error = open_checkpoint(lister, place->job, place->number, &checkpoint);
	for (; !error && lister->rank < adv_checkpoint_query(checkpoint)->ranks; lister->rank++)
		error = adv_checkpoint_files(checkpoint, lister->rank, show_file, lister);
	adv_checkpoint_close(checkpoint);
	return checkpoint_exit_code(error);
}

int ls_main(int argc, char **argv)
{
	char **operands = options_parse(&usage, argv);
	struct place place = places_require(operands);
	struct lister lister = { 0 };
	int exit_code;

	(void)argc;
	if (place.member)
		cli_fail(EXIT_USAGE, "list the whole checkpoint: HOST:@JOB/NUMBER");
	if (operands[1])
		cli_fail(EXIT_USAGE, "name one place to list");
	if (given.verify && !place.is_checkpoint)
		cli_fail(EXIT_USAGE, "only checkpoints have checksums to verify: HOST:@[JOB]");
	lister.store = remote_connect(&given.connection, &place);
	lister.rows = given.json ? json_array() : NULL;
	exit_code = list(&lister, &place);
	if (exit_code)
		json_decref(lister.rows);
	else if (lister.rows)
		json_print(lister.rows);
	remote_close(lister.store);
	return exit_code ?: lister.found_damage ? EXIT_FAILURE : EXIT_SUCCESS;
}
