/* Reads the operands and options that name a server, and connects to it. */
#include "cli/remote.h"

#include <adverb/copy.h>
#include <adverb/server.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/scan.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/ssh.h"

void require_success(int result)
{
	if (result < 0)
		cli_fail(EXIT_FAILURE, "%s", adv_last_error());
}

int checkpoint_exit_code(int result)
{
	if (!result)
		return EXIT_SUCCESS;
	cli_note("%s", adv_last_error());
	return result == -ENOENT ? EXIT_NO_CHECKPOINT : EXIT_FAILURE;
}

static void parse_checkpoint(const char *operand, struct place *place)
{
	const char *rest = place->path + 1;
	size_t length = strcspn(rest, "/");

	snprintf(place->job, sizeof(place->job), "%.*s", (int)length, rest);
	rest += length;
	rest += strspn(rest, "/");
	if (!*rest)
		return;
	place->says_latest = scan_word(&rest, "latest");
	if (!length || !(place->says_latest || scan_number(&rest, 0, INT64_MAX, &place->number)) ||
	    (*rest && *rest != '/'))
		cli_fail(EXIT_USAGE,
			 "'%s' names no checkpoint; write HOST:@JOB, HOST:@JOB/NUMBER or "
			 "HOST:@JOB/latest",
			 operand);
	rest += strspn(rest, "/");
	place->member = *rest ? rest : NULL;
}

bool place_parse(const char *operand, struct place *place)
{
	const char *end = operand + strcspn(operand, "[:/");
	size_t digits;

	if (*end == '[' && (end == operand || end[-1] == '@'))
		end += strcspn(end, "]/");

	end += strcspn(end, ":/");
	if (*end != ':')
		return false;
	digits = strspn(end + 1, "0123456789");
	if (digits && end[1 + digits] == ':')
		end += 1 + digits;
	*place = (struct place){ .path = end + 1,
				 .is_checkpoint = end[1] == '@',
				 .number = ADV_CHECKPOINT_LATEST };
	snprintf(place->server, sizeof(place->server), "%.*s", (int)(end - operand), operand);
	if (place->is_checkpoint)
		parse_checkpoint(operand, place);
	return true;
}

struct place places_require(char **operands)
{
	struct place first = { 0 }, place;

	if (!*operands)
		cli_fail(EXIT_USAGE, "name a place on a server: HOST[:PORT]:PATH");
	for (size_t i = 0; operands[i]; i++) {
		if (!place_parse(operands[i], &place))
			cli_fail(EXIT_USAGE, "'%s' is not on a server; write HOST[:PORT]:PATH",
				 operands[i]);
		if (!i)
			first = place;
		else if (strcmp(first.server, place.server) != 0)
			cli_fail(EXIT_USAGE, "'%s' and '%s' name different servers", *operands,
				 operands[i]);
	}
	return first;
}

uint32_t key_flags(const char *key_file, const char *encrypt, const char *no_encrypt)
{
	struct stat status;

	if (!key_file && adv_key_default_path() && !stat(adv_key_default_path(), &status))
		key_file = adv_key_default_path();
	if (encrypt && !key_file)
		cli_fail(EXIT_USAGE, "--encrypt needs --key; make one with `adverb keygen`");
	if (encrypt && no_encrypt)
		cli_fail(EXIT_USAGE, "give --encrypt or --no-encrypt, not both");
	if (key_file && !stat(key_file, &status) && S_ISREG(status.st_mode) &&
	    status.st_mode & (S_IRGRP | S_IROTH))
		cli_note("warning: other users can read the key file '%s'; `chmod 600` it",
			 key_file);
	return (encrypt ? ADV_STORE_ENCRYPT : 0) | (no_encrypt ? ADV_STORE_NO_ENCRYPT : 0);
}

bool remote_glob(struct adv_store *store, const struct place *place,
		 int (*visit)(void *context, const char *path), void *context)
{
	int error = adv_store_glob(store, place->path, visit, context);

	if (error)
		cli_note("%s", adv_last_error());
	return !error;
}

void remote_close(struct adv_store *store)
{
	adv_store_close(store);
	ssh_stop();
}

struct adv_store_options remote_options(const struct connection *connection,
					const struct place *place)
{
	return *ADV_OPTIONS(
		adv_store_options, .server = place->server, .key_file = connection->key,
		.device = connection->device,
		.timeout_ns =
			option_time("timeout", connection->timeout, ADV_SECOND, ADV_TIMEOUT_MAX),
		.flags = key_flags(connection->key, connection->encrypt, connection->no_encrypt));
}

struct adv_store *remote_connect(const struct connection *connection, const struct place *place)
{
	bool by_ssh = connection->ssh || strchr(place->server, '@');
	struct connection own = *connection;
	struct adv_store_options options;
	struct adv_store *store = NULL;

	if (by_ssh && place->is_checkpoint)
		cli_fail(EXIT_USAGE, "checkpoints need a running `adverb serve`, and not ssh; "
				     "write ./@ for a file");
	if (by_ssh && connection->key)
		cli_fail(EXIT_USAGE, "by ssh each run has a key of its own; leave out --key");
	if (!by_ssh && connection->remote_adverb)
		cli_fail(EXIT_USAGE, "--remote-adverb is for USER@HOST:PATH or --ssh");
	if (by_ssh)
		own.encrypt = NULL;
	options = remote_options(&own, place);
	if (by_ssh)
		ssh_start(place->server, connection->remote_adverb ?: "adverb", &options);
	/* A write beyond `ulimit -f` is then an error like any other. */
	signal(SIGXFSZ, SIG_IGN);
	require_success(adv_store_connect(&options, &store));
	return store;
}
