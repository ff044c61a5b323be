/* `adverb mount`. */
#include <adverb/mount.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/remote.h"

static struct {
	const char *foreground, *read_only, *mkpath, *pool;
	struct connection connection;
} given;

static const struct own_option options[] = {
	{ "foreground", NULL, "or -f: stay, and log to standard error in place of syslog",
	  &given.foreground },
	{ "read-only", NULL, "or -r: allow no change", &given.read_only },
	{ "mkpath", NULL, "make PATH on the server if it is missing", &given.mkpath },
	{ "pool", "SIZE", "for data on its way; default 8M", &given.pool },
	CONNECTION_OPTIONS(given.connection),
};

static const struct usage usage = {
	.operands = "PLACE DIR",
	.description = "Shows what `adverb serve` holds in DIR, to this user, until `fusermount3 "
		       "-u DIR`.\n"
		       "A new file shows on the server once it is closed or synced.\n\n"
		       "  HOST[:PORT]:[PATH]  a directory\n"
		       "  HOST[:PORT]:@JOB    the job's checkpoints, read-only, as NUMBER/RANK and "
		       "`latest`",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.letters = "fr",
	.mixes = true,
};

static struct adv_mount *mount;
static bool is_detached;

static void on_signal(int number)
{
	(void)number;
	adv_mount_stop(mount); /* NOLINT(bugprone-signal-handler): it is made for this */
}

static void on_notice(void *context, const char *text)
{
	(void)context;
	if (is_detached)
		syslog(LOG_WARNING, "%s", text);
	else
		cli_note("%s", text);
}

static void handle_stop_signals(void (*handler)(int))
{
	static const int numbers[] = { SIGTERM, SIGINT, SIGHUP };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaction(numbers[i], &(struct sigaction){ .sa_handler = handler }, NULL);
}

/*
 * No connection survives a fork, so this comes first. It returns in the child, with a descriptor on
 * which the parent waits for a byte that says that the mount stands.
 */
static int start_child(void)
{
	int ends[2], status = 0;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0)
		cli_fail(EXIT_FAILURE, "cannot start a process: %m");
	close(ends[!!child]);
	if (!child)
		return ends[1];
	if (read(ends[0], &(char){ 0 }, 1) == 1)
		_exit(EXIT_SUCCESS);
	waitpid(child, &status, 0);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static void detach(int parent)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0 || setsid() < 0 || chdir("/"))
		cli_fail(EXIT_FAILURE, "cannot go to the background: %m");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	close(null);
	openlog("adverb mount", LOG_PID, LOG_USER);
	is_detached = true;
	if (write(parent, "", 1) != 1)
		adv_mount_stop(mount);
	close(parent);
}

int mount_main(int argc, char **argv)
{
	char **operands = options_parse(&usage, argv);
	struct adv_store_options store;
	int parent = -1, result;
	struct place place;
	char *key_file;

	(void)argc;
	if (!operands[0] || !operands[1] || operands[2])
		cli_fail(EXIT_USAGE, "name a place on a server, and a directory to mount it on");
	place = places_require((char *[]){ operands[0], NULL });
	if (strchr(place.server, '@'))
		cli_fail(EXIT_USAGE,
			 "a mount needs a running `adverb serve`, and not ssh; leave out the user");
	if (place.is_checkpoint &&
	    (!*place.job || place.says_latest || place.number != ADV_CHECKPOINT_LATEST))
		cli_fail(EXIT_USAGE, "mount a whole job, HOST:@JOB, or all with HOST:");
	store = remote_options(&given.connection, &place);
	store.pool_bytes = option_size("pool", given.pool);
	/* It is read again for each connection, from another working directory. */
	key_file = store.key_file ? realpath(store.key_file, NULL) : NULL;
	store.key_file = key_file ?: store.key_file;
	signal(SIGPIPE, SIG_IGN);
	if (!given.foreground)
		parent = start_child();
	require_success(
		adv_mount_create(ADV_OPTIONS(adv_mount_options, .store = &store, .path = place.path,
					     .mount_point = operands[1], .on_notice = on_notice,
					     .flags = (given.mkpath ? ADV_MOUNT_MAKE_PATH : 0) |
						      (given.read_only ? ADV_MOUNT_READ_ONLY : 0)),
				 &mount));
	handle_stop_signals(on_signal);
	if (parent >= 0)
		detach(parent);
	result = adv_mount_run(mount);
	if (result)
		on_notice(NULL, adv_last_error());
	handle_stop_signals(SIG_IGN);
	adv_mount_destroy(mount);
	free(key_file);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
