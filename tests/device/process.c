/* What a process may do to itself with connections open: exec, fork, and losing rights. */
#include "fixture/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Free in a new program under any layout, also that of AddressSanitizer. */
#define FIXED_ADDRESS ((void *)0x200000000000)
#define PROCESSES .needs = OWN_PROCESSES, .memory_bytes = PAST_THE_RING, .queues.impatient = true

/* Together. The responder registers plain memory at the fixed address; the requester uses it. */
static struct remote use_fixed_address(struct end *end)
{
	struct region *region = add_mapping(end, FIXED_ADDRESS, PAST_THE_RING, false);
	struct remote remote;

	region_register(region, end->pd, FULL_ACCESS);
	remote = swap_regions(end, region);
	warm_up(end);
	on(REQUESTER)
		perform(end, WRITE, .length = PAST_THE_RING, .remote = &remote);
	return remote;
}

/* A program that knows nothing of RDMA, and happens to have memory at the same address. */
static void innocent_program(void)
{
	struct region region;

	region_map(&region, FIXED_ADDRESS, PAST_THE_RING, false);
	meet();
	meet();
	check_zero(region.bytes, region.length);
	exit_abruptly();
}

static void write_to_the_innocent_program(struct end *end, const struct remote *remote)
{
	meet();
	expect_outcome(end, IBV_WC_RETRY_EXC_ERR, WRITE, .length = PAST_THE_RING, .remote = remote);
	meet();
}

TEST(write_does_not_land_in_the_program_that_a_peer_executes, PROCESSES,
     .successor = innocent_program)
{
	struct remote remote = use_fixed_address(end);

	if (is(RESPONDER))
		exec_successor();
	write_to_the_innocent_program(end, &remote);
}

static void innocent_program_that_resumes_the_requester(void)
{
	struct region region;

	region_map(&region, FIXED_ADDRESS, PAST_THE_RING, false);
	resume_end(REQUESTER);
	meet();
	check_zero(region.bytes, region.length);
	exit_abruptly();
}

TEST(write_that_was_about_to_start_does_not_land_in_the_new_program, .queues.impatient = true,
     .memory_bytes = PAST_THE_RING, .needs = SHARED_MEMORY | OWN_PROCESSES | SOFTWARE_DEVICE,
     .modes = CROSS_MEMORY_MODES, .successor = innocent_program_that_resumes_the_requester)
{
	struct remote remote = use_fixed_address(end);

	if (is(RESPONDER)) {
		await_breakpoint();
		exec_successor();
	}
	stop_before_next_cross_memory_call();
	expect_outcome(end, IBV_WC_RETRY_EXC_ERR, WRITE, .length = PAST_THE_RING,
		       .remote = &remote);
	check(breakpoint_was_hit());
	meet();
}

TEST(write_does_not_land_in_a_process_that_reuses_the_peers_id, .queues.impatient = true,
     .memory_bytes = PAST_THE_RING, .needs = OWN_PROCESSES | ROOT, .modes = MODE_PLAIN,
     .successor = innocent_program)
{
	struct remote remote = use_fixed_address(end);

	while (is(RESPONDER))
		linger();
	reuse_pid_of(RESPONDER);
	write_to_the_innocent_program(end, &remote);
}

/* Runs `body` in a forked child, and waits for it. */
static void in_a_child(struct end *end, void (*body)(struct end *end))
{
	pid_t child = fork();
	int status;

	check_at_least(child, 0);
	if (!child) {
		check_ok(prctl(PR_SET_PDEATHSIG, SIGKILL));
		body(end);
		_exit(0);
	}
	check_equal(waitpid(child, &status, 0), child);
	check_ok(status);
}

static void try_the_parents_objects(struct end *end)
{
	struct ibv_wc wc;

	check_equal(try_post(end, WRITE, .length = 8), EIO);
	check_equal(try_receive(end, .length = 8), EIO);
	check(ibv_poll_cq(end->cq, 1, &wc) < 0);
	check_equal(ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				  IBV_QP_STATE),
		    EIO);
}

TEST(forked_child_cannot_use_its_parents_objects, .needs = OWN_PROCESSES | SOFTWARE_DEVICE)
{
	warm_up(end);
	in_a_child(end, try_the_parents_objects);
	check_untouched(end, 0, PAGE);
	check_every_operation(end);
}

/* As a child's exit handlers would. The calls may fail, but must not reach the parent. */
static void tear_down_the_parents_objects(struct end *end)
{
	ibv_destroy_qp(end->qp);
	ibv_dereg_mr(end->memory->mr);
	ibv_destroy_cq(end->cq);
	ibv_destroy_comp_channel(end->channel);
	ibv_dealloc_pd(end->pd);
	ibv_close_device(end->context);
}

TEST(forked_child_that_tidies_up_does_not_harm_its_parent, .queues.channel = true,
     .needs = OWN_PROCESSES | SOFTWARE_DEVICE)
{
	warm_up(end);
	check_ok(ibv_req_notify_cq(end->cq, 0));
	check_connection(end);
	in_a_child(end, tear_down_the_parents_objects);
	expect_notification(end);
	check_every_operation(end);
}

static void connect_afresh(struct end *end)
{
	struct end own = { .rank = end->rank, .peer_rank = end->peer_rank };

	open_end(&own, 0);
	check_every_operation(&own);
	close_end(&own);
}

TEST(forked_child_can_open_the_device_for_itself, .needs = OWN_PROCESSES)
{
	warm_up(end);
	if (is(REQUESTER))
		in_a_child(end, connect_afresh);
	else
		connect_afresh(end);
	check_every_operation(end);
}

/* As _Fork and clone do, this runs no handler of pthread_atfork. */
static pid_t fork_behind_libcs_back(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);
}

static void fork_a_lingering_child(pid_t (*make_child)(void))
{
	pid_t child = make_child();

	check_at_least(child, 0);
	if (!child) {
		linger();
		_exit(0);
	}
}

TEST(transfers_after_a_fork_reach_the_parent, .needs = OWN_PROCESSES)
{
	warm_up(end);
	fork_a_lingering_child(fork);
	check_every_operation(end);
}

static void check_death_is_noticed(struct end *end, pid_t (*make_child)(void))
{
	on(RESPONDER)
		fork_a_lingering_child(make_child);
	on(REQUESTER) {
		bool connected = state_of(end->qp) == IBV_QPS_RTS;

		if (connected)
			post(end, SEND, .id = 1);
		kill_end(RESPONDER);
		if (!connected) {
			raise_to(end, IBV_QPS_RTS);
			post(end, SEND, .id = 1);
		}
		expect_status(end, 1, IBV_WC_RETRY_EXC_ERR);
	}
}

#define ORPHANS .queues.impatient = true, .needs = OWN_PROCESSES | SOFTWARE_DEVICE

TEST(forked_child_does_not_hide_its_parents_death, ORPHANS)
{
	warm_up(end);
	check_death_is_noticed(end, fork);
}

TEST(forked_child_does_not_hide_the_death_from_a_newcomer, ORPHANS, .queues.unconnected = true)
{
	check_death_is_noticed(end, fork);
}

TEST(cloned_child_does_not_hide_its_parents_death, ORPHANS | NO_TCP)
{
	warm_up(end);
	check_death_is_noticed(end, fork_behind_libcs_back);
}

TEST(cloned_child_does_not_hide_the_death_from_a_newcomer, ORPHANS, .queues.unconnected = true,
     .modes = MODE_PLAIN)
{
	check_death_is_noticed(end, fork_behind_libcs_back);
}

static void carry_on(struct end *end)
{
	check_every_operation(end);
	check_every_operation(add_queues(end, .transport = RC));
}

TEST(peer_whose_main_thread_has_exited_is_still_reached, PROCESSES)
{
	warm_up(end);
	if (is(RESPONDER))
		exit_main_thread(end, carry_on);
	carry_on(end);
}

static void open_and_carry_on(struct end *end)
{
	open_end(end, 0);
	carry_on(end);
}

TEST(device_can_be_opened_after_the_main_thread_has_exited, PROCESSES, .closed = true)
{
	exit_main_thread(end, open_and_carry_on);
}

/* Dumpable again at the end, or the leak checker could not inspect the process. */
static void while_not_dumpable(struct end *end, void (*body)(struct end *end))
{
	if (is(RESPONDER))
		check_ok(prctl(PR_SET_DUMPABLE, 0));
	body(end);
	meet();
	check_ok(prctl(PR_SET_DUMPABLE, 1));
}

TEST(peer_that_stops_being_dumpable_is_still_reached, PROCESSES)
{
	warm_up(end);
	while_not_dumpable(end, carry_on);
}

TEST(peer_that_never_was_dumpable_is_reached, PROCESSES, .closed = true)
{
	while_not_dumpable(end, open_and_carry_on);
}

/* One end at a time, while large transfers are under way and the other end may be helping. */
TEST(refusal_of_cross_memory_calls_in_mid_stream_loses_nothing, .needs = OWN_PROCESSES,
     .modes = MODE_PLAIN | MODE_ONE_CORE, .memory_bytes = 4 * MIB, .runs = 2, .seeded = true)
{
	static const enum ibv_wr_opcode opcodes[] = { SEND, WRITE, READ };
	struct random random = seeded_random();
	int first = (int)(random.state % 2);

	for (int round = 0; round < 3; round++) {
		for_each(opcode, opcodes)
			transfer(end, *opcode, 0, 0, 4 * MIB, true);
		if (is(REQUESTER))
			for (int i = 0; i < 4; i++)
				post(end, WRITE, .offset = i * MIB, .remote_offset = i * MIB,
				     .length = MIB, .unsignalled = true);
		if (is(round ^ first))
			refuse_cross_memory_calls(EPERM);
		check_connection(end);
		on(RESPONDER)
			check_delivered(end, 0, 0, 4 * MIB);
	}
}

TEST(connection_comes_up_once_a_shortage_of_descriptors_has_passed,
     .needs = SHARED_MEMORY | OWN_PROCESSES, .queues.unconnected = true, .runs = 8, .seeded = true,
     .modes = MODE_PLAIN | MODE_MAPPED)
{
	uint64_t run = seeded_random().state;
	struct rlimit plenty, scarce;
	int first_free = dup(STDERR_FILENO);

	close(first_free);
	check_ok(getrlimit(RLIMIT_NOFILE, &plenty));
	scarce = (struct rlimit){ first_free + run / 2 % 4, plenty.rlim_max };
	if (is((int)(run % 2)))
		check_ok(setrlimit(RLIMIT_NOFILE, &scarce));
	meet();
	connect_ends(end);
	on(REQUESTER) {
		post(end, WRITE, .id = 1, .length = 8);
		sleep_us(QUIET_MS * 1000);
	}
	check_ok(setrlimit(RLIMIT_NOFILE, &plenty));
	on(REQUESTER)
		expect_success(end, 1);
	on(RESPONDER)
		check_delivered(end, 0, 0, 8);
	check_every_operation(end);
}

/* As under a profiler. Each signal interrupts a system call, or a copy into the peer's memory. */
TEST(storm_of_signals_spoils_no_transfer, .needs = OWN_PROCESSES, .memory_bytes = 4 * MIB)
{
	static const enum ibv_wr_opcode opcodes[] = { SEND, WRITE, READ };
	enum { ADDS = 500 };

	interrupt_every(100);
	for (int round = 0; round < 4; round++)
		for_each(opcode, opcodes)
			transfer(end, *opcode, 0, 0, 4 * MIB, round % 2);
	*word_at(end, 0) = 0;
	on(REQUESTER) {
		for (uint64_t i = 0; i < ADDS; i++) {
			perform(end, FETCH_ADD, .compare_add = 1);
			check_equal(*word_at(end, 0), i);
		}
	}
	interrupt_every(0);
}

static void *outlive_the_main_thread(void *unused)
{
	sleep_us(20000);
	return unused;
}

static void leave_by_pthread_exit(struct end *end)
{
	struct end own = { .rank = end->rank };
	pthread_t thread;

	alarm(DEADLINE_MS / 1000);
	open_lone_end(&own, 0);
	check_ok(pthread_create(&thread, NULL, outlive_the_main_thread, NULL));
	pthread_exit(NULL);
}

TEST(process_ends_with_its_last_own_thread, .needs = OWN_PROCESSES, .ends = 1, .modes = MODE_PLAIN)
{
#ifdef __SANITIZE_ADDRESS__
	skip_test("it leaks on purpose");
#endif
	in_a_child(end, leave_by_pthread_exit);
}

TEST(dropping_root_just_after_connecting_keeps_the_connection, .needs = OWN_PROCESSES | ROOT,
     .queues.unconnected = true, .modes = MODE_PLAIN, .runs = 12, .seeded = true)
{
	const uid_t nobody = 65534;
	bool drops = is(RESPONDER) || seeded_random().state % 2;

	connect_ends(end);
	if (drops && setresuid(nobody, nobody, 0))
		skip_for_lack("cannot change the user");
	check_every_operation(end);
	check_ok(setresuid(0, 0, 0));
	check_ok(prctl(PR_SET_DUMPABLE, 1));
}
