/* Sets a mount up, runs it, and takes it down. */
#include "checkpoint/mount/mount.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "common/options.h"

#define FUSE_DEVICE "/dev/fuse"
#define IDLE_THREADS 10

static int check_host(const char *mount_point)
{
	int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return fail(-ENODEV,
			    "cannot open " FUSE_DEVICE
			    ": %m. Install the package fuse3, and as root run `modprobe fuse` "
			    "and `chmod 666 " FUSE_DEVICE
			    "`; give a container `--device " FUSE_DEVICE " --cap-add SYS_ADMIN`");
	close(fd);
	if (!stat(mount_point, &status))
		return S_ISDIR(status.st_mode)
			       ? 0
			       : fail(-ENOTDIR,
				      "cannot mount on " PATH_FORMAT ", which is not a directory",
				      mount_point);
	if (errno == ENOTCONN)
		return fail(-ENOTCONN,
			    "a mount on " PATH_FORMAT " has died; clear it with `fusermount3 -uz`",
			    mount_point);
	return fail_errno("cannot mount on " PATH_FORMAT, mount_point);
}

static int make_path(struct adv_mount *mount)
{
	char part[PATH_ROOM];
	int error = 0;

	for (const char *end = mount->path; !error && *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - mount->path), mount->path);
		error = link_call(
			mount,
			&(struct request){ .op = OP_MKDIR, .attributes.mode = 0777, .path = part },
			NULL, NULL);
	}
	return error;
}

static int find_root(struct adv_mount *mount)
{
	struct entry entry = { 0 };
	struct facts facts;
	int error;

	/* A job that has no checkpoint yet is an empty directory. */
	if (*mount->path == JOB_MARK) {
		error = job_check(mount->path + 1) ?: job_describe(mount, mount->path + 1, &facts);
		return error && (error != -ENOENT || !mount->link)
			       ? error
			       : nodes_start(mount, NODE_JOB, &facts);
	}
	error = mount->options.flags & ADV_MOUNT_MAKE_PATH ? make_path(mount) : 0;
	error = error ?: link_stat(mount, mount->path, &entry, &facts);
	entry_free(&entry);
	if (error == -ENOENT && mount->link)
		return fail(error, "%s; --mkpath makes it", adv_last_error());
	if (!error && !S_ISDIR(facts.attributes.mode))
		return fail(-ENOTDIR, PATH_FORMAT " is not a directory on the server", mount->path);
	if (!error && mount->link->side.store->in_memory)
		mount_notice(mount, "the server holds these files in memory: they are not on disk");
	return error ?: nodes_start(mount, NODE_PLAIN, &facts);
}

static struct fuse_session *new_session(struct adv_mount *mount)
{
	bool is_read_only =
		mount->options.flags & ADV_MOUNT_READ_ONLY || mount->root->kind != NODE_PLAIN;
	struct fuse_args arguments = FUSE_ARGS_INIT(0, NULL);
	struct fuse_session *session = NULL;
	char name[512], *options = NULL;

	snprintf(name, sizeof(name), "fsname=%.200s:%.200s", mount->link->side.store->name,
		 mount->path);
	if (!fuse_opt_add_opt(&options, is_read_only ? "ro" : "rw") &&
	    !fuse_opt_add_opt(&options, "subtype=adverb,default_permissions,noatime") &&
	    !fuse_opt_add_opt_escaped(&options, name) && !fuse_opt_add_arg(&arguments, "adverb") &&
	    !fuse_opt_add_arg(&arguments, "-o") && !fuse_opt_add_arg(&arguments, options))
		session = fuse_session_new(&arguments, &mount_operations, sizeof(mount_operations),
					   mount);
	fuse_opt_free_args(&arguments);
	free(options);
	return session;
}

static int attach(struct adv_mount *mount)
{
	char *point = realpath(mount->options.mount_point, NULL);
	struct statx status;
	int error = 0;

	mount->session = point ? new_session(mount) : NULL;
	mount->is_mounted = mount->session && !fuse_session_mount(mount->session, point);
	if (!mount->is_mounted)
		error = fail(-ENODEV,
			     "cannot mount on " PATH_FORMAT
			     ". Without root that needs fusermount3, of the package fuse3, "
			     "and a directory that you may write; a container needs `--cap-add "
			     "SYS_ADMIN`",
			     mount->options.mount_point);
	else if (statx(AT_FDCWD, point, AT_STATX_DONT_SYNC, 0, &status))
		error = fail_errno("cannot look at the new mount");
	else
		mount->device = makedev(status.stx_dev_major, status.stx_dev_minor);
	free(point);
	return error;
}

static int start(struct adv_mount *mount, const struct adv_mount_options *given)
{
	struct adv_mount_options *options = &mount->options;
	int error = options_copy(options, sizeof(*options), given)
			    ?: option_check_flags(options->flags, "flags",
						  ADV_MOUNT_MAKE_PATH | ADV_MOUNT_READ_ONLY);

	if (error || !options->mount_point)
		return error ?: fail(-EINVAL, "a mount needs a mount point");
	return path_normalize(options->path ?: "", mount->path) ?: check_host(options->mount_point) ?: find_root(mount) ?: attach(mount);
}

int adv_mount_create(const struct adv_mount_options *options, struct adv_mount **result)
{
	struct adv_mount *mount = malloc(sizeof(*mount));
	int error;

	if (!mount)
		return fail_no_memory();
	*mount = (struct adv_mount){ .user = getuid(),
				     .group = getgid(),
				     .names = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
				     .link_lock = PTHREAD_MUTEX_INITIALIZER,
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	error = start(mount, options);
	if (error)
		adv_mount_destroy(mount);
	else
		*result = mount;
	return error;
}

int adv_mount_run(struct adv_mount *mount)
{
	int result = fuse_session_loop_mt(
		mount->session, &(struct fuse_loop_config){ .max_idle_threads = IDLE_THREADS });

	return result < 0 ? fail(result, "FUSE failed: %s", strerror(-result)) : 0;
}

void adv_mount_stop(struct adv_mount *mount)
{
	fuse_session_exit(mount->session);
}

void adv_mount_destroy(struct adv_mount *mount)
{
	if (!mount)
		return;
	if (mount->is_mounted)
		fuse_session_unmount(mount->session);
	if (mount->session)
		fuse_session_destroy(mount->session);
	nodes_end(mount);
	link_put(mount->link);
	free(mount);
}
