/* Opening and describing the paths of the view. */
#include "device/view/view.h"

#include "base/file.h"
#include "device/cm/host/descriptor.h"
#include "device/core/node.h"
#include "device/view/tree.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The name for /a/b is "adverb-view:a:b:XXXXXX"; no interface has a colon in its name. */
#define NAME_PREFIX "adverb-view"
#define NAME_SUFFIX ":XXXXXX" /* for mkdtemp */
#define LINK_SUFFIX " (deleted)"
#define NAME_BYTES 320 /* a memfd's name has at most 249 */
#define VIEW_DEVICE makedev(0, 0xadb) /* as st_dev */

_Atomic bool view_is_in_use, view_has_opened_directory, view_has_been_entered;

/* '*' stands for any one name. */
static const char *const folders[] = {
	"/dev/infiniband",
	"/sys/class/infiniband",
	"/sys/class/infiniband_verbs",
	"/sys/class/net/*/device/infiniband",
	"/sys/class/net/*/device/infiniband_verbs",
};

__attribute__((no_sanitize("address", "thread", "undefined"))) bool view_covers(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		const char *wanted = folders[i], *at = path;

		for (; *wanted && (*wanted == *at || *wanted == '*'); wanted++) {
			if (*wanted == '*')
				while (*at && *at != '/')
					at++;
			else
				while (*at++ == '/' && *at == '/')
					;
		}
		if (!*wanted && (!*at || *at == '/'))
			return true;
	}
	return false;
}

static void replace(char *text, char old, char new)
{
	while ((text = strchr(text, old)))
		*text = new;
}

static void name_after(const char *path, const char *folder, char name[NAME_BYTES])
{
	snprintf(name, NAME_BYTES, "%s" NAME_PREFIX "%.200s" NAME_SUFFIX, folder, path);
	replace(name + strlen(folder), '/', ':');
}

/* The path, within `link`, from what /proc calls the descriptor. NULL if it is not the view's. */
static char *read_link(int fd, char link[NAME_BYTES])
{
	char name[] = "/proc/thread-self/fd/..........", *digits = strchr(name, '.');
	int error = errno, count = 1;

	for (int rest = fd; rest >= 10; rest /= 10)
		count++;
	digits[count] = '\0';
	for (int rest = fd; count--; rest /= 10)
		digits[count] = (char)('0' + rest % 10);

	long length =
		syscall(SYS_readlinkat, AT_FDCWD, fd == AT_FDCWD ? "/proc/thread-self/cwd" : name,
			link, NAME_BYTES - 1);
	char *path = length > 0 ? strstr(link, NAME_PREFIX ":") : NULL;

	errno = error;
	if (!path || strchr(path, '/') || !strstr(path, LINK_SUFFIX))
		return NULL;
	*strrchr(path, ':') = '\0';
	replace(path, ':', '/');
	return path + strlen(NAME_PREFIX);
}

bool view_holds(int fd)
{
	return read_link(fd, (char[NAME_BYTES]){ 0 });
}

bool view_path_of(int fd, char *path)
{
	const char *found = read_link(fd, (char[NAME_BYTES]){ 0 });

	if (found)
		memcpy(path, found, strlen(found) + 1);
	return found;
}

static __attribute__((constructor)) void check_inherited_directory(void)
{
	store_relaxed(&view_has_been_entered, view_holds(AT_FDCWD));
}

/* Where a path leads. */
struct target {
	char path[PATH_MAX]; /* absolute, without "." and ".." as far as it is in the view */
	bool inside;
	struct tree_node node;
};

/* Follows `rest` from the target's path. The view has no links, so ".." merely drops a name. */
static int follow(struct target *target, const char *rest)
{
	size_t length = strlen(target->path);

	for (size_t bytes; *(rest += strspn(rest, "/")); rest += bytes) {
		bytes = strcspn(rest, "/");
		if (bytes == 2 && !strncmp(rest, "..", bytes)) {
			length = (size_t)(strrchr(target->path, '/') - target->path);
			target->path[length] = '\0';
			if (view_covers(target->path))
				continue;
			if (snprintf(target->path + length, PATH_MAX - length, "%s",
				     rest + bytes) >= (int)(PATH_MAX - length))
				return ENAMETOOLONG;
			if (!view_covers(target->path))
				return 0;
			target->path[length] = '\0'; /* the rest leads straight back in */
			continue;
		}
		if (bytes == 1 && *rest == '.')
			continue;
		if (length + 1 + bytes >= PATH_MAX)
			return ENAMETOOLONG;
		length += (size_t)sprintf(target->path + length, "/%.*s", (int)bytes, rest);
	}
	return 0;
}

/* Returns false with errno if the path is in the view and leads nowhere. */
static bool resolve(struct target *target, int at, const char *path)
{
	int saved = errno, error;

	target->path[0] = '\0';
	if (*path != '/' && !view_path_of(at, target->path))
		return !failure(EBADF);
	error = follow(target, path);
	target->inside = view_covers(target->path);
	if (!error && target->inside)
		error = tree_find(target->path, &target->node);
	if (!error && target->inside && *path && path[strlen(path) - 1] == '/' &&
	    target->node.kind != TREE_DIRECTORY)
		error = ENOTDIR;
	errno = saved;
	return !failure(error);
}

static int refuse(int error)
{
	errno = error;
	return -1;
}

static int open_memfd(const struct target *target, int flags)
{
	char name[NAME_BYTES], text[TREE_TEXT_BYTES] = "";
	int saved = errno;
	int error = target->node.kind == TREE_FILE ? tree_read(&target->node, text) : 0;

	if (error)
		return refuse(error);
	name_after(target->path, "", name);

	int fd = memfd_make(name, strlen(text));

	if (fd < 0)
		return -1;
	if (pwrite(fd, text, strlen(text), 0) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SEAL) ||
	    (!(flags & O_CLOEXEC) && fcntl(fd, F_SETFD, 0))) {
		error = errno;
		close(fd);
		return refuse(error);
	}
	store_relaxed(&view_is_in_use, true);
	if (target->node.kind == TREE_DIRECTORY)
		store_relaxed(&view_has_opened_directory, true);
	errno = saved;
	return fd;
}

int view_open(int at, const char *path, int flags, mode_t mode)
{
	struct target target;

	if (!resolve(&target, at, path))
		return errno == ENOENT && (flags & O_CREAT) ? refuse(EACCES) : -1;
	if (!target.inside)
		return open(target.path, flags, mode);

	enum tree_kind kind = target.node.kind;

	if ((flags & O_DIRECTORY) && kind != TREE_DIRECTORY)
		return refuse(ENOTDIR);
	if (kind == TREE_CONNECTION_MANAGER)
		return descriptor_open(flags);
	if (kind == TREE_VERBS_NODE) /* no kernel driver is behind it */
		return refuse(ENODEV);
	if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
		return refuse(kind == TREE_DIRECTORY ? EISDIR : EACCES);
	return open_memfd(&target, flags);
}

FILE *view_fopen(const char *path, const char *mode)
{
	struct target target;

	if (resolve(&target, AT_FDCWD, path) && !target.inside)
		return fopen(target.path, mode);

	int flags = mode[0] != 'r' ? O_RDWR | O_CREAT : strchr(mode, '+') ? O_RDWR : O_RDONLY;
	int fd = view_open(AT_FDCWD, path, flags | (strchr(mode, 'e') ? O_CLOEXEC : 0), 0);
	FILE *file = fd < 0 ? NULL : fdopen(fd, mode);

	if (!file && fd >= 0)
		close(fd);
	return file;
}

static mode_t mode_of(enum tree_kind kind)
{
	return kind == TREE_DIRECTORY ? S_IFDIR | 0555
	       : kind == TREE_FILE    ? S_IFREG | 0444
				      : S_IFCHR | DEFFILEMODE;
}

/* As in sysfs, a file's size is a page whatever it holds. */
static void describe(const struct target *target, struct stat *status)
{
	enum tree_kind kind = target->node.kind;

	*status = (struct stat){
		.st_dev = VIEW_DEVICE,
		.st_ino = tree_inode(target->path),
		.st_mode = mode_of(kind),
		.st_nlink = 1,
		.st_rdev = kind == TREE_CONNECTION_MANAGER ? descriptor_device_number() : 0,
		.st_size = kind == TREE_FILE ? 4096 : 0,
		.st_blksize = 4096,
	};
}

int view_stat(int at, const char *path, struct stat *status, int flags)
{
	struct target target;

	if (!*path && !(flags & AT_EMPTY_PATH))
		return refuse(ENOENT);
	if (!resolve(&target, at, path))
		return -1;
	if (!target.inside)
		return fstatat(AT_FDCWD, target.path, status, flags);
	describe(&target, status);
	return 0;
}

void view_amend_status(int fd, struct stat *status)
{
	int error = errno;

	view_stat(fd, "", status, AT_EMPTY_PATH);
	errno = error;
}

int view_statx(int at, const char *path, int flags, struct statx *status)
{
	struct stat plain;

	if (view_stat(at, path, &plain, flags & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)))
		return -1;
	*status = (struct statx){ .stx_mask = STATX_BASIC_STATS,
				  .stx_blksize = (uint32_t)plain.st_blksize,
				  .stx_nlink = (uint32_t)plain.st_nlink,
				  .stx_uid = plain.st_uid,
				  .stx_gid = plain.st_gid,
				  .stx_mode = (uint16_t)plain.st_mode,
				  .stx_ino = plain.st_ino,
				  .stx_size = (uint64_t)plain.st_size,
				  .stx_blocks = (uint64_t)plain.st_blocks,
				  .stx_atime.tv_sec = plain.st_atime,
				  .stx_ctime.tv_sec = plain.st_ctime,
				  .stx_mtime.tv_sec = plain.st_mtime,
				  .stx_rdev_major = major(plain.st_rdev),
				  .stx_rdev_minor = minor(plain.st_rdev),
				  .stx_dev_major = major(plain.st_dev),
				  .stx_dev_minor = minor(plain.st_dev) };
	return 0;
}

int view_access(int at, const char *path, int mode)
{
	struct target target;

	if (!resolve(&target, at, path))
		return -1;
	if (!target.inside)
		return access(target.path, mode);
	/* The bits of R_OK, W_OK and X_OK are those of "others". */
	return (mode_t)mode & ~mode_of(target.node.kind) & S_IRWXO ? refuse(EACCES) : 0;
}

ssize_t view_readlink(int at, const char *path, char *room, size_t size)
{
	struct target target;

	if (!resolve(&target, at, path))
		return -1;
	return target.inside ? refuse(EINVAL) : readlink(target.path, room, size);
}

char *view_realpath(const char *path, char *room)
{
	struct target target;

	if (!resolve(&target, AT_FDCWD, path))
		return NULL;
	if (!target.inside)
		return realpath(target.path, room);
	return room ? memcpy(room, target.path, strlen(target.path) + 1) : strdup(target.path);
}

int view_chdir(int at, const char *path)
{
	struct target target;
	char name[NAME_BYTES];

	if (!resolve(&target, at, path))
		return -1;
	if (!target.inside)
		return chdir(target.path);
	if (target.node.kind != TREE_DIRECTORY)
		return refuse(ENOTDIR);
	name_after(target.path, "/dev/shm/", name);
	if (!mkdtemp(name)) {
		name_after(target.path, "/tmp/", name);
		if (!mkdtemp(name))
			return -1;
	}
	store_relaxed(&view_has_been_entered, true);

	int result = chdir(name);

	rmdir(name);
	return result;
}

char *view_getcwd(char *room, size_t size)
{
	char path[PATH_MAX];

	if (!view_path_of(AT_FDCWD, path))
		return null_failure(ENOENT);
	if (!room && !size)
		return strdup(path);
	if (strlen(path) >= size)
		return null_failure(ERANGE);
	room = room ?: malloc(size);
	return room ? memcpy(room, path, strlen(path) + 1) : NULL;
}
