/* A directory of `adverb serve`, or a job's checkpoints, as a FUSE file system: `adverb mount`. */
#ifndef ADVERB_MOUNT_H
#define ADVERB_MOUNT_H

#include <adverb/checkpoint.h>

struct adv_mount;

enum adv_mount_flags {
	ADV_MOUNT_MAKE_PATH = 1 << 0, /* make `path` on the server if it is missing */
	ADV_MOUNT_READ_ONLY = 1 << 1,
};

struct adv_mount_options {
	size_t size;
	/* For each connection that it makes. It and its texts must last as long as the mount. */
	const struct adv_store_options *store;
	const char *path; /* beneath the served directory, or @JOB; default: that directory */
	const char *mount_point; /* required */
	/* Told of what a system call's errno cannot say, and of reconnections. Any thread. */
	void (*on_notice)(void *context, const char *text);
	void *context;
	uint64_t flags; /* enum adv_mount_flags */
};

/* Connects and mounts. -ENODEV, with the cure, if this host or user has no FUSE. */
ADV_API ADV_MUST_CHECK int adv_mount_create(const struct adv_mount_options *options,
					    struct adv_mount **mount);

/* Serves on threads of its own until the file system is unmounted, or is stopped. */
ADV_API ADV_MUST_CHECK int adv_mount_run(struct adv_mount *mount);

/* From the handler of a signal that interrupts the thread in adv_mount_run(). */
ADV_API void adv_mount_stop(struct adv_mount *mount);

/* Unmounts; what open files have not synced is dropped. Not while it runs. Ignores NULL. */
ADV_API void adv_mount_destroy(struct adv_mount *mount);

#endif
