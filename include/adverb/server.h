/* The server of checkpoints and files, as `adverb serve` runs it, and its keys. */
#ifndef ADVERB_SERVER_H
#define ADVERB_SERVER_H

#include <adverb/checkpoint.h>

struct adv_server;

/* Beside enum adv_store_flags. */
enum adv_server_flags {
	/*
	 * As the far end of ssh: serves no directory and no checkpoints, but every path of this
	 * user. It stops when its first client has left, or if none comes within a minute. Needs
	 * `key_file`.
	 */
	ADV_SERVER_ANY_PATH = 1 << 16,
};

struct adv_server_options {
	size_t size;
	const char *directory; /* required; made if its parent exists */
	/* ADDRESS or ADDRESS:PORT, where port 0 takes a free one; default: 127.0.0.1 */
	const char *listen;
	const char
		*key_file; /* default: on loopback none, for its own user; else the default key */
	const char *device; /* default: the one that has the address */
	/* Told of commits, removals, damage and refused or lost clients. Called on any thread. */
	void (*on_notice)(void *context, const char *text);
	void *context;
	uint64_t memory_bytes; /* if set, checkpoints and mounts' files are held in that much RAM */
	uint64_t pool_bytes; /* default 32 MiB; you get what the locked-memory limit allows */
	uint32_t keep; /* how many checkpoints of each job; default: all */
	uint32_t threads; /* for I/O; default 8, at most 256 */
	uint32_t clients; /* at once; default 1,024, or what the device has QPs for */
	uint32_t flags; /* enum adv_store_flags, for all clients */
};

/* What was chosen. The library owns this struct, and may add to its end. */
struct adv_server_info {
	const char *address; /* ADDRESS:PORT, in digits */
	const char *device;
	uint64_t pool_bytes;
	uint32_t clients;
};

/* Locks and tidies the directory, and listens. -EBUSY if another server has the directory. */
ADV_API ADV_MUST_CHECK int adv_server_create(const struct adv_server_options *options,
					     struct adv_server **server);

/* Valid until the server is destroyed. */
ADV_API const struct adv_server_info *adv_server_query(const struct adv_server *server);

/* Serves on this thread, and on threads of its own that block all signals, until it is stopped. */
ADV_API ADV_MUST_CHECK int adv_server_run(struct adv_server *server);

/*
 * Takes no new client or checkpoint, and gives transfers up to 30 seconds to end. A second call
 * ends that wait. Any thread, or a signal's handler.
 */
ADV_API void adv_server_stop(struct adv_server *server);

/* Not while it runs. Checkpoints in RAM end here. Ignores NULL. */
ADV_API void adv_server_destroy(struct adv_server *server);

/* Writes a new key to a new file that only its owner can read. -EEXIST if `path` exists. */
ADV_API ADV_MUST_CHECK int adv_key_generate(const char *path);

/* The same to a descriptor, such as a memfd's, for a key that is to be on no disk. */
ADV_API ADV_MUST_CHECK int adv_key_write(int fd);

/*
 * Where a key is looked for when one is needed and none is given: $ADVERB_KEY, or else adverb/key
 * in $XDG_CONFIG_HOME or ~/.config. NULL without a home. Valid until this thread next uses a key.
 */
ADV_API const char *adv_key_default_path(void);

#endif
