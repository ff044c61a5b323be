/* Requests that no queue pair answers. */
#include "fixture/fixture.h"

#include <sys/mman.h>

/* The requester's WRITE and the SEND behind it fail, and nothing reaches the responder. */
static void check_unanswered(struct end *end)
{
	on(REQUESTER) {
		post(end, WRITE, .id = 1, .length = 8, .unsignalled = true);
		post(end, SEND, .id = 2, .length = 8);
		expect_status(end, 1, IBV_WC_RETRY_EXC_ERR);
		expect_flushed(end, 2);
		check_equal(state_of(end->qp), IBV_QPS_ERR);
	}
	on(RESPONDER)
		if (end->context)
			check_untouched(end, 0, PAGE);
}

TEST(peer_that_was_destroyed_does_not_answer, .over = RELIABLE, .queues.impatient = true)
{
	warm_up(end);
	on(RESPONDER)
		destroy_qps(end);
	check_unanswered(end);
}

TEST(peer_that_closed_the_device_does_not_answer, .queues.impatient = true)
{
	warm_up(end);
	on(RESPONDER)
		close_end(end);
	check_unanswered(end);
}

TEST(peer_in_reset_init_or_error_does_not_answer, .over = RELIABLE, .queues.impatient = true)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_ERR };

	for_each(state, states) {
		note("state %d", *state);
		check_connection(end);
		on(RESPONDER) {
			move_to(end, *state == IBV_QPS_ERR ? IBV_QPS_ERR : IBV_QPS_RESET);
			if (*state == IBV_QPS_INIT)
				raise_to(end, IBV_QPS_INIT);
		}
		check_unanswered(end);
		reconnect_ends(end);
	}
}

/* By TCP the requester is told, and by RoCEv2 only the responder can know. */
TEST(peer_left_in_init_is_named_on_standard_error, .needs = OWN_PROCESSES | SOFTWARE_DEVICE)
{
	if (!on_the_wire())
		skip_test("within a host the checker names it");

	struct end *other =
		add_queues(end, .transport = RC, .unconnected = true, .impatient = link_is("tcp"));
	int saved = dup(STDERR_FILENO), log = memfd_create("log", 0);
	char text[512] = "";

	check_connection(end);
	raise_to(other, is(REQUESTER) ? IBV_QPS_RTS : IBV_QPS_INIT);
	dup2(log, STDERR_FILENO);
	on(REQUESTER)
		post(other, WRITE, .length = 8);
	on(link_is("tcp") ? REQUESTER : RESPONDER) {
		within_deadline("the line")
			if (pread(log, text, sizeof(text) - 1, 0) > 0)
				break;
		dup2(saved, STDERR_FILENO);
		check(strstr(text, "still in INIT"));
	}
	dup2(saved, STDERR_FILENO);
	on(REQUESTER)
		move_to(other, IBV_QPS_RESET);
	close(saved);
	close(log);
}

TEST(successor_of_a_destroyed_queue_pair_is_not_mistaken_for_it, .queues.impatient = true)
{
	warm_up(end);
	on(RESPONDER) {
		struct end *successor;

		destroy_qps(end);
		successor = add_lone_queues(end, (struct queues){ 0 });
		set_peer(successor, end->peer);
		raise_to(successor, IBV_QPS_RTS);
	}
	check_unanswered(end);
}

TEST(unknown_queue_pair_number_does_not_answer,
     .queues = { .impatient = true, .unconnected = true })
{
	static const uint32_t flipped_bits[] = { 0x000100, 0x500000 };

	for_each(bits, flipped_bits) {
		if (is(REQUESTER))
			end->attr.dest_qp_num = end->peer.qpn ^ *bits;
		reconnect_ends(end);
		check_unanswered(end);
	}
}

TEST(wrong_lid_does_not_answer, .queues = { .impatient = true, .unconnected = true })
{
	if (end->port.link_layer == IBV_LINK_LAYER_ETHERNET)
		skip_test("RoCE has no LIDs");
	if (is(REQUESTER))
		end->attr.ah_attr.dlid ^= 0x10;
	connect_ends(end);
	check_unanswered(end);
}

TEST(request_ahead_of_the_expected_psn_is_not_carried_out,
     .queues = { .impatient = true, .unconnected = true })
{
	end->attr.sq_psn = 5000;
	end->attr.rq_psn = 1000;
	connect_ends(end);
	check_unanswered(end);
}

TEST(peer_of_another_transport_does_not_answer, .queues.unconnected = true)
{
	struct end *mixed =
		add_queues(end, .transport = is(REQUESTER) ? RC : UC, .impatient = true);

	check_unanswered(mixed);
}

TEST(failure_comes_no_sooner_than_all_retries_allow, .queues.unconnected = true)
{
	const uint64_t timeout_ns = 4096 << 11;

	end->attr.timeout = 11;
	end->attr.retry_cnt = 3;
	on(REQUESTER) {
		uint64_t start_ns = clock_now_ns();

		raise_to(end, IBV_QPS_RTS);
		expect_outcome(end, IBV_WC_RETRY_EXC_ERR, SEND);
		check_at_least(clock_now_ns() - start_ns, 4 * timeout_ns);
	}
}

TEST(request_reaches_a_peer_that_becomes_ready_in_time, .over = RELIABLE,
     .queues.unconnected = true)
{
	static const uint8_t timeouts[] = { 0 /* none */, 17 };

	for_each(timeout, timeouts) {
		if (!*timeout && strncmp(config.device, "adv0", 4) != 0)
			continue;
		end->attr.timeout = *timeout;
		move_to(end, IBV_QPS_RESET);
		on(REQUESTER) {
			raise_to(end, IBV_QPS_RTS);
			post(end, WRITE, .id = 1, .length = 100);
			expect_no_completion(end);
		}
		on(RESPONDER)
			raise_to(end, IBV_QPS_RTS);
		on(REQUESTER)
			expect_success(end, 1);
		on(RESPONDER)
			check_delivered(end, 0, 0, 100);
	}
}

TEST(send_that_waits_for_a_receive_fails_when_the_peer_goes, .over = RELIABLE,
     .queues.impatient = true)
{
	on(REQUESTER) {
		post(end, SEND, .id = 1);
		expect_no_completion(end);
	}
	on(RESPONDER)
		destroy_qps(end);
	on(REQUESTER)
		expect_status(end, 1, IBV_WC_RETRY_EXC_ERR);
}

TEST(unreliable_sends_to_nobody_succeed, .over = UC | UD)
{
	check_connection(end);
	on(RESPONDER)
		close_end(end);
	on(REQUESTER) {
		for (int i = 0; i < 3 * DEFAULT_DEPTH; i++)
			perform(end, SEND, .length = KIB);
		check_equal(state_of(end->qp), IBV_QPS_RTS);
	}
}

TEST(processes_on_different_fabrics_do_not_meet, .closed = true, .queues.impatient = true,
     .needs = OWN_PROCESSES | SOFTWARE_DEVICE)
{
	char fabric[64];

	if (link_is("wire"))
		skip_test("RoCEv2 knows no fabrics");
	snprintf(fabric, sizeof(fabric), "%s.%d", must(getenv("ADVERB_FABRIC")), end->rank);
	check_ok(setenv("ADVERB_FABRIC", fabric, 1));
	open_end(end, 0);
	/* Numbers may coincide across fabrics; the requester must not end up talking to itself. */
	if (end->peer.qpn == end->qp->qp_num && end->peer.lid == end->port.lid)
		skip_test("both fabrics gave the same address");
	check_unanswered(end);
}

static void open_as_two_users(struct end *end)
{
	const uid_t nobody = 65534;

	/* The requester stays root, whom the kernel would let through. */
	if (is(RESPONDER) && setresuid(nobody, nobody, nobody))
		skip_for_lack("cannot change the user");
	open_end(end, 0);
}

TEST(process_of_another_user_is_reached_without_sharing_memory, .over = CONNECTED | UD,
     .closed = true, .needs = SHARED_MEMORY | OWN_PROCESSES | SOFTWARE_DEVICE | ROOT,
     .modes = MODE_PLAIN)
{
	open_as_two_users(end);
	check_connection(end);
	check_equal(count_mapped_files("/memfd:adverb-rings"), 0);
	meet();
	if (is(RESPONDER))
		exit_abruptly();
}

TEST(process_of_another_user_is_out_of_reach_of_the_local_link, .closed = true,
     .queues.impatient = true, .needs = SHARED_MEMORY | OWN_PROCESSES | SOFTWARE_DEVICE | ROOT,
     .modes = MODE_PLAIN | MODE_MAPPED)
{
	check_ok(setenv("ADVERB_LINK", "local", 1));
	open_as_two_users(end);
	check_unanswered(end);
	on(RESPONDER) {
		expect_outcome(end, IBV_WC_RETRY_EXC_ERR, READ, .length = 8);
		exit_abruptly();
	}
}
