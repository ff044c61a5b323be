/* The files of --suppress-file, --check-log and --trace, and the verdict of --error-exitcode. */
#include "cli/run_inspection.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/check_spec.h"
#include "base/pcapng.h"
#include "base/settings.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/message.h"

/* The program may change its directory. */
static void make_absolute(enum setting_id id)
{
	const char *path = setting_value(id);
	char *directory = *path == '/' ? NULL : get_current_dir_name();

	if (directory)
		cli_set_variable(settings[id].variable, cli_format("%s/%s", directory, path));
	free(directory);
}

/* -1 if the setting is not set. */
static int open_named_file(enum setting_id id, int flags, mode_t mode)
{
	const char *path = setting_value(id);

	if (!path)
		return -1;

	int fd = open(path, flags | O_CREAT | O_CLOEXEC | O_NONBLOCK, mode);

	if (fd < 0)
		cli_fail(EXIT_FAILURE, "cannot write '%s' (%s); give --%s another file", path,
			 strerror(errno), settings[id].option);
	make_absolute(id);
	return fd;
}

static void check_suppressions(void)
{
	static struct suppressions suppressions;
	const char *path = setting_value(SETTING_SUPPRESS_FILE);
	char problem[SUPPRESSIONS_PROBLEM_BYTES];

	if (!path)
		return;
	if (!suppressions_read(path, &suppressions, problem))
		cli_fail(EXIT_USAGE, "--suppress-file '%s': %s", path, problem);
	make_absolute(SETTING_SUPPRESS_FILE);
}

void run_prepare_files(void)
{
	check_suppressions();

	int log = open_named_file(SETTING_CHECK_LOG, O_WRONLY | O_APPEND, 0666);
	int trace = open_named_file(SETTING_TRACE, O_RDWR, 0600);

	if (log >= 0)
		close(log);
	if (trace < 0)
		return;
	if (!pcapng_may_use(trace))
		cli_fail(EXIT_FAILURE,
			 "'%s' is there, and is not a pcapng file; give --trace another",
			 setting_value(SETTING_TRACE));
	/* A process that is writing to it holds a shared lock, and this run then joins in. */
	if (!flock(trace, LOCK_EX | LOCK_NB) && ftruncate(trace, 0))
		cli_fail(EXIT_FAILURE, "cannot empty '%s': %s", setting_value(SETTING_TRACE),
			 strerror(errno));
	close(trace);
}

/* What the terminal sends reaches the child by itself. */
static int await_child(pid_t child, const sigset_t *awaited)
{
	for (int status;;) {
		siginfo_t info;

		if (sigwaitinfo(awaited, &info) < 0)
			continue;
		if (info.si_signo == SIGCHLD) {
			if (waitpid(child, &status, WNOHANG) == child)
				return status;
		} else if (info.si_code != SI_KERNEL && info.si_pid != child) {
			kill(child, info.si_signo);
		}
	}
}

static _Noreturn void end_as_it_did(int status)
{
	sigset_t fatal;

	if (WIFEXITED(status))
		exit(WEXITSTATUS(status));
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&fatal);
	sigaddset(&fatal, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	raise(WTERMSIG(status));
	exit(128 + WTERMSIG(status));
}

void run_await_verdict(void)
{
	static const int signals[] = { SIGCHLD, SIGHUP,	 SIGINT,  SIGQUIT,
				       SIGTERM, SIGALRM, SIGUSR1, SIGUSR2 };
	unsigned int error_exitcode = setting_number(SETTING_ERROR_EXITCODE, 0);
	sigset_t awaited, before;

	if (!error_exitcode)
		return;
	sigemptyset(&awaited);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&awaited, signals[i]);
	sigprocmask(SIG_BLOCK, &awaited, &before);

	void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
	int verdict = memfd_create("adverb-verdict", MFD_CLOEXEC);
	pid_t parent = getpid(), child = verdict < 0 ? -1 : fork();

	if (child < 0)
		cli_fail(EXIT_FAILURE, "cannot start the program: %s", strerror(errno));
	if (child) {
		int status = await_child(child, &awaited);

		if (lseek(verdict, 0, SEEK_END) > 0)
			exit((int)error_exitcode);
		end_as_it_did(status);
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGCHLD, on_child);
	sigprocmask(SIG_SETMASK, &before, NULL);
	cli_set_variable(VERDICT_VARIABLE, cli_format("/proc/%d/fd/%d", parent, verdict));
}
