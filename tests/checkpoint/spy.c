/* Logs and fails the system calls on which durability rests. */
#include "spy.h"

#include <fnmatch.h>
#include <sys/syscall.h>

#include "rig.h"

#define LINES_MAX 256
#define LINE_BYTES 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char lines[LINES_MAX][LINE_BYTES];
static int line_count;
static struct trap {
	const char *pattern;
	int countdown, error;
	void (*action)(void);
} trap;

void spy_trap(const char *pattern, int nth, int error, void (*action)(void))
{
	pthread_mutex_lock(&lock);
	trap = (struct trap){ pattern, nth, error, action };
	line_count = 0;
	pthread_mutex_unlock(&lock);
}

void spy_reset(void)
{
	spy_trap(NULL, 0, 0, NULL);
}

bool spy_has_sprung(void)
{
	bool sprung;

	pthread_mutex_lock(&lock);
	sprung = trap.countdown <= 0;
	pthread_mutex_unlock(&lock);
	return sprung;
}

static void add_path(char line[LINE_BYTES], int fd, const char *name)
{
	char link[32], path[LINE_BYTES / 4] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0)
		sprintf(line + strlen(line), " %s%s%.200s", path, *name ? "/" : "", name);
}

/* False, with errno set, if the call is to fail. */
static bool passes(const char line[LINE_BYTES])
{
	struct trap sprung = { 0 };

	pthread_mutex_lock(&lock);
	if (line_count < LINES_MAX)
		memcpy(lines[line_count++], line, LINE_BYTES);
	if (trap.pattern && !fnmatch(trap.pattern, line, 0) && !--trap.countdown)
		sprung = trap;
	pthread_mutex_unlock(&lock);
	if (sprung.action)
		sprung.action();
	errno = sprung.error;
	return !sprung.error;
}

__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *data, size_t bytes,
						      off_t offset)
{
	char line[LINE_BYTES] = "write";

	add_path(line, fd, "");
	return passes(line) ? syscall(SYS_pwrite64, fd, data, bytes, offset) : -1;
}

__attribute__((visibility("default"))) ssize_t pread(int fd, void *data, size_t bytes, off_t offset)
{
	char line[LINE_BYTES] = "read";

	add_path(line, fd, "");
	return passes(line) ? syscall(SYS_pread64, fd, data, bytes, offset) : -1;
}

/* Nothing here outlives a crash, so the disk is spared. */
__attribute__((visibility("default"))) int fsync(int fd)
{
	char line[LINE_BYTES] = "fsync";

	add_path(line, fd, "");
	return passes(line) ? 0 : -1;
}

__attribute__((visibility("default"))) int renameat(int from, const char *name, int to,
						    const char *new_name)
{
	char line[LINE_BYTES] = "rename";

	add_path(line, from, name);
	add_path(line, to, new_name);
	return passes(line) ? renameat2(from, name, to, new_name, 0) : -1;
}

void spy_expect_order(const char *const *patterns)
{
	pthread_mutex_lock(&lock);
	for (int i = 0; i < line_count && *patterns; i++)
		patterns += !fnmatch(*patterns, lines[i], 0);
	for (int i = 0; i < line_count && *patterns; i++)
		print_error("%s\n", lines[i]);
	pthread_mutex_unlock(&lock);
	if (*patterns)
		fail_msg("missing, or too early: %s", *patterns);
}

int spy_find_last(const char *pattern)
{
	int at;

	pthread_mutex_lock(&lock);
	for (at = line_count - 1; at >= 0 && fnmatch(pattern, lines[at], 0);)
		at--;
	pthread_mutex_unlock(&lock);
	return at;
}
