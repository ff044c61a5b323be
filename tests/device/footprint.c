/* The device as a guest in a program: its descriptors, its thread, its signals and its sleep. */
#include "fixture/fixture.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define GUEST .needs = (OWN_PROCESSES | SOFTWARE_DEVICE)

static void check_is_no_socket(int fd, const char *target)
{
	if (!strncmp(target, "socket:", strlen("socket:")))
		fail_test("descriptor %d is a socket", fd);
}

TEST(opening_the_device_starts_no_thread_and_opens_no_socket, GUEST | SHARED_MEMORY, .closed = true,
     .ends = 1)
{
	int threads = count_threads();
	struct ibv_context *context = open_device();

	check_ok(ibv_query_port(context, PORT, &end->port));
	check_equal(count_threads(), threads);
	visit_descriptors(check_is_no_socket);
	check_ok(ibv_close_device(context));
}

/* The fixture counts descriptors after every test. */
TEST(closing_the_last_context_ends_the_thread_and_unmaps_all, GUEST, .closed = true)
{
	int threads = count_threads();

	open_end(end, 0);
	warm_up(end);
	close_end(end);
	within_deadline("the device's thread to end")
		if (count_threads() == threads)
			break;
	check_equal(count_mapped_files("/memfd:test-region"), 0);
	check_equal(device_shared_bytes(), 0);
}

static void check_descriptor(int fd, const char *target)
{
	int family;
	socklen_t size = sizeof(family);

	if (!(fcntl(fd, F_GETFD) & FD_CLOEXEC))
		fail_test("descriptor %d, %s, would survive exec", fd, target);
	if (!strcmp(config.device, "adv0") && !link_is("tcp") &&
	    !getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size))
		check_equal(family, AF_UNIX);
}

TEST(descriptors_close_on_exec_and_are_neither_files_nor_network_sockets, .queues.channel = true,
     GUEST)
{
	warm_up(end);
	check_at_least(visit_descriptors(check_descriptor), 2);
	check_nothing_in_the_file_system();
}

static void check_blocks_signals(pid_t thread)
{
	const unsigned long long wanted = 1ULL << (SIGALRM - 1) | 1ULL << (SIGINT - 1) |
					  1ULL << (SIGTERM - 1) | 1ULL << (SIGCHLD - 1) |
					  1ULL << (SIGUSR1 - 1) | 1ULL << (SIGRTMAX - 1);
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/task/%d/status", thread);
	if (thread != (pid_t)proc_number("/proc/self/status", "Tgid", 10))
		check_equal(proc_number(path, "SigBlk", 16) & wanted, wanted);
}

TEST(device_takes_no_signal_and_changes_no_handler, GUEST, .closed = true)
{
	struct sigaction before[SIGSYS + 1], after;
	unsigned long long blocked = proc_number("/proc/self/status", "SigBlk", 16);

	for (int signal = 1; signal <= SIGSYS; signal++)
		check_ok(sigaction(signal, NULL, &before[signal]));
	open_end(end, 0);
	warm_up(end);
	for (int signal = 1; signal <= SIGSYS; signal++) {
		check_ok(sigaction(signal, NULL, &after));
		check(after.sa_handler == before[signal].sa_handler);
	}
	check_equal(proc_number("/proc/self/status", "SigBlk", 16), blocked);
	visit_threads(check_blocks_signals);
}

TEST(device_works_without_locked_memory, GUEST, .closed = true)
{
	check_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }));
	open_end(end, 16 * MIB);
	transfer(end, WRITE, 0, 0, 16 * MIB, false);
}

static long sleeps_so_far(void)
{
	struct rusage usage;

	check_ok(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

/* Waits on the channel. The only thread that may go to sleep meanwhile is this one, once. */
static bool sleeps_undisturbed(struct end *end, int duration_ms)
{
	uint64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	long sleeps = sleeps_so_far();

	check(!becomes_readable(end->channel->fd, duration_ms));
	return sleeps_so_far() - sleeps <= 1 &&
	       clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns < duration_ms * NS_PER_MS / 20;
}

static void check_falls_asleep(struct end *end)
{
	check_ok(ibv_req_notify_cq(end->cq, 0));
	sleep_us(100000);
	/* Timers left from earlier traffic may spoil a first try. A periodic one spoils all. */
	for (int tries = 1; !sleeps_undisturbed(end, 1100); tries++)
		check_at_most(tries, 3);
}

TEST(process_that_waits_on_a_channel_is_never_woken_while_idle, .queues.channel = true, GUEST,
     .modes = MODE_PLAIN | MODE_REFUSED)
{
	check_every_operation(end);
	transfer(end, WRITE, 0, 0, DEFAULT_MEMORY, true);
	receive(end, .length = 8);
	check_falls_asleep(end);
	on(REQUESTER)
		post(end, SEND, .length = 8);
	expect_notification(end);
}

TEST(death_of_a_peer_leaves_nothing_spinning, .queues.channel = true, GUEST, .modes = MODE_PLAIN)
{
	warm_up(end);
	on(REQUESTER) {
		kill_end(RESPONDER);
		check_falls_asleep(end);
	}
}

static void check_is_unpinned(pid_t thread)
{
	cpu_set_t own, its;

	check_ok(sched_getaffinity(getppid(), sizeof(own), &own));
	check_ok(sched_getaffinity(thread, sizeof(its), &its));
	check_equal(CPU_COUNT(&its), thread == gettid() ? 1 : CPU_COUNT(&own));
}

TEST(affinity_is_neither_changed_nor_inherited, GUEST, .closed = true, .modes = MODE_PLAIN)
{
	confine_to_one_core();
	open_end(end, 0);
	transfer(end, SEND, 0, 0, 8, true);
	visit_threads(check_is_unpinned);
}

TEST(connection_takes_few_addresses_and_small_files, GUEST | SHARED_MEMORY,
     .queues.unconnected = true, .modes = MODE_PLAIN)
{
	unsigned long long before_kib = proc_number("/proc/self/status", "VmSize", 10);

	mallopt(M_ARENA_MAX, 1); /* or the device's thread may reserve one, of 64 MiB */
	check_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 32 * MIB, 32 * MIB }));
	meet();
	connect_ends(end);
	check_every_operation(add_queues(end, .transport = RC));
	check_at_most(proc_number("/proc/self/status", "VmSize", 10) - before_kib, 32 * KIB);
}

TEST(mlockall_leaves_the_tables_alone, GUEST | ROOT, .closed = true, .modes = MODE_PLAIN)
{
	check_ok(mlockall(MCL_FUTURE));
	open_end(end, 0);
	warm_up(end);
	check_at_most(device_shared_bytes(), 16 * MIB);
}
