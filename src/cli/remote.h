/* What `serve`, `cp`, `ls` and `rm` share: places on a server, and the way there. */
#pragma once
#include <adverb/checkpoint.h>
#include <stdbool.h>

/* The values of the options that every client takes. */
struct connection {
	const char *key, *encrypt, *no_encrypt, *device, *timeout, *ssh, *remote_adverb;
};

/* clang-format off */
#define CONNECTION_OPTIONS(values)                                                              \
	{ "key", "FILE", "the server's key; default: see `adverb help keygen`", &(values).key }, \
	{ "encrypt", NULL, "fail without a key; with one it is the default", &(values).encrypt }, \
	{ "no-encrypt", NULL, "send data in the clear, if the server agrees", &(values).no_encrypt }, \
	{ "device", "NAME", "default: the one on the way to the server", &(values).device },    \
	{ "timeout", "SECONDS", "give up on a silent server; default 120", &(values).timeout }
#define SSH_OPTIONS(values)                                                                     \
	{ "ssh", NULL, "start the far end by ssh, as USER@HOST:PATH does", &(values).ssh },     \
	{ "remote-adverb", "PATH", "the program that ssh starts there", &(values).remote_adverb }
/* clang-format on */

/* HOST[:PORT]:PATH, where a path of @, @JOB or @JOB/NUMBER[/MEMBER] names checkpoints. */
struct place {
	char server[1100];
	const char *path;
	bool is_checkpoint;
	char job[256]; /* "" for all */
	uint64_t number; /* ADV_CHECKPOINT_LATEST if none is given */
	bool says_latest; /* by that word, in place of a number */
	const char *member; /* or NULL */
};

/* False for a local path, which has no colon before its first slash. */
bool place_parse(const char *operand, struct place *place);
/* All of `operands` must be places, on one server. Returns the first. */
struct place places_require(char **operands);

/* They point into `connection` and `place`. */
struct adv_store_options remote_options(const struct connection *connection,
					const struct place *place);
/* For USER@HOST or --ssh it first starts the server, which remote_close() ends. */
struct adv_store *remote_connect(const struct connection *connection, const struct place *place);

void remote_close(struct adv_store *store);

/* The store's flags for --encrypt and --no-encrypt. Warns of a key file that others can read. */
uint32_t key_flags(const char *key_file, const char *encrypt, const char *no_encrypt);

/* Calls `visit` for each match of the place's path. Prints the message of a failure. */
bool remote_glob(struct adv_store *store, const struct place *place,
		 int (*visit)(void *context, const char *path), void *context);

/* For the result of a call that names a checkpoint. Prints the message of a failure. */
int checkpoint_exit_code(int result);

/* Ends the command with libadverb's message if `result` is an error. */
void require_success(int result);
