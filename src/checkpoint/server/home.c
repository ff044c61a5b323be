/* Makes, locks and tidies the served directory. */
#include "checkpoint/server/home.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "checkpoint/store/files.h"
#include "checkpoint/store/partial.h"
#include "checkpoint/store/staging.h"
#include "common/error.h"

#define MEMORY_DIRECTORY "/dev/shm"
#define ABANDONED_S 86400

/* A killed server's lock lasts until its last write or sync has ended. */
#define LOCK_WAIT_MS 1000

static int sync_parent(int directory)
{
	int parent = openat(directory, "..", OPEN_DIRECTORY);
	int result = parent >= 0 ? directory_sync(parent) : errno == EACCES ? 0 : -1;

	close_if_open(parent);
	return result;
}

static int open_root(struct home *home, const char *path)
{
	bool made = !mkdir(path, 0777);
	int own;

	if (made || errno == EEXIST)
		home->root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (home->root < 0 || (made && sync_parent(home->root)))
		return fail_errno("cannot serve " PATH_FORMAT, path);
	own = directory_make(home->root, PRIVATE_DIRECTORY, 0700);
	home->states = own < 0 ? -1 : directory_make(own, "resume", 0700);
	if (home->states >= 0)
		home->lock = openat(own, "lock", O_RDWR | O_CREAT | OPEN_FILE, 0600);
	close_if_open(own);
	return home->lock < 0 ? fail_errno("cannot write in " PATH_FORMAT, path) : 0;
}

/* On a regular file, since NFS keeps a lock on a directory to the host that took it. */
static int lock_root(struct home *home, const char *path)
{
	if (!file_lock(home->lock, LOCK_WAIT_MS))
		return 0;
	if (errno == EWOULDBLOCK)
		return fail(-EBUSY,
			    "another server has " PATH_FORMAT
			    "; stop it, or serve another directory",
			    path);
	if (errno != ENOLCK)
		return fail_errno("cannot lock " PATH_FORMAT, path);
	catalog_notice(&home->catalog,
		       "the file system of " PATH_FORMAT
		       " has no locks, so see to it that no other server uses it",
		       path);
	return 0;
}

/* Its name follows from the served directory, so the next server clears what a killed one left. */
static int open_place(struct home *home, uint64_t bytes)
{
	char path[sizeof(home->memory_path)];
	struct statvfs space = { 0 };
	struct stat root;
	int fd;

	if (fstat(home->root, &root))
		return fail_errno("cannot look at the served directory");
	snprintf(path, sizeof(path), MEMORY_DIRECTORY "/adverb-%u-%jx-%jx", geteuid(),
		 (uintmax_t)root.st_dev, (uintmax_t)root.st_ino);
	tree_remove(AT_FDCWD, path, NULL);
	if (bytes && (statvfs(MEMORY_DIRECTORY, &space) || mkdir(path, 0700)))
		return fail_errno("cannot hold checkpoints in %s", path);
	if (bytes)
		memcpy(home->memory_path, path, sizeof(path));
	if (space.f_blocks && bytes > (uint64_t)space.f_bavail * space.f_frsize)
		return fail(-ENOSPC,
			    MEMORY_DIRECTORY " has only %" PRIu64 " MiB free; lower --memory",
			    (uint64_t)space.f_bavail * space.f_frsize / MIB);
	fd = openat(home->root, bytes ? path : ".", OPEN_DIRECTORY);
	return fd < 0 ? fail_errno("cannot open the directory for checkpoints") : fd;
}

int home_open(struct home *home, const struct adv_server_options *options)
{
	struct catalog *catalog = &home->catalog;
	int error;

	catalog->on_notice = options->on_notice;
	catalog->context = options->context;
	if (!options->directory)
		return 0;
	error = open_root(home, options->directory) ?: lock_root(home, options->directory);
	if (error)
		return error;
	catalog->root = open_place(home, options->memory_bytes);
	if (catalog->root < 0)
		return catalog->root;
	catalog->keep = options->keep;
	catalog->quota_bytes = options->memory_bytes;
	error = catalog_open(catalog);
	home->has_catalog = !error;
	return error;
}

void home_close(struct home *home)
{
	if (home->has_catalog) {
		catalog_empty_trash(&home->catalog);
		catalog_close(&home->catalog);
	}
	if (*home->memory_path)
		tree_remove(AT_FDCWD, home->memory_path, NULL);
	close_if_open(home->catalog.root);
	close_if_open(home->states);
	close_if_open(home->lock);
	close_if_open(home->root);
}

void home_sweep(struct home *home)
{
	int64_t before_s = time(NULL) - ABANDONED_S;

	staging_sweep(&home->catalog, before_s);
	partials_sweep(home->root, home->states, before_s);
}
