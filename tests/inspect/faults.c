/* Each fault strikes where it was asked to, as a card would show it, and nowhere else. */
#include "apart.h"
#include "base/clock.h"
#include "base/util.h"
#include "kit.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static struct end a, b;

static enum ibv_wc_status write_once(struct end *from, struct end *to)
{
	return outcome_of(from, request_for(from, to, IBV_WR_RDMA_WRITE, 8));
}

static void inject(const char *faults)
{
	char pid[16];
	char *words[] = { ADVERB_COMMAND, "fault", pid, (char *)faults, NULL };
	pid_t child;
	int status;

	snprintf(pid, sizeof(pid), "%d", getpid());
	require(!posix_spawn(&child, words[0], NULL, NULL, words, environ));
	require(waitpid(child, &status, 0) == child && !status);
}

static void only_the_nth_call_fails(void)
{
	end_open(&a, (struct plan){ 0 });
	for (int call = 2; call < 6; call++) {
		struct ibv_mr *mr = ibv_reg_mr(a.pd, a.buffer, 8, 0);

		require(call == 4 ? !mr && errno == EACCES : mr && !ibv_dereg_mr(mr));
	}
	end_close(&a);
}

static void every_verb_fails_by_its_own_convention(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND }, *bad = NULL;
	union ibv_gid gid;
	struct ibv_wc wc;

	pair_open(&a, &b, (struct plan){ .extended = true });
	require(ibv_query_gid(a.context, 1, 0, &gid) == -1 && errno == EIO);
	require(ibv_poll_cq(a.cq, 1, &wc) == -EIO && !ibv_poll_cq(a.cq, 1, &wc));
	require(ibv_post_send(a.qp, &wr, &bad) == ENOMEM && bad == &wr);
	for (int batch = 0; batch < 2; batch++) {
		ibv_wr_start(ibv_qp_to_qp_ex(a.qp));
		require(ibv_wr_complete(ibv_qp_to_qp_ex(a.qp)) == (batch ? 0 : ENOMEM));
	}
	require(ibv_destroy_qp(a.qp) == EIO);
	pair_close(&a, &b);
}

static void any_counts_from_the_first_call(void)
{
	require(!ibv_get_device_list(NULL) && errno == ENOMEM);
	end_open(&a, (struct plan){ 0 });
	end_close(&a);
}

static uint64_t pattern_of_failures(void)
{
	struct ibv_device_attr attr;
	uint64_t pattern = 0;

	for (int i = 0; i < 64; i++)
		pattern = pattern << 1 | !!ibv_query_device(a.context, &attr);
	return pattern;
}

static void a_seed_repeats_the_chances(void)
{
	end_open(&a, (struct plan){ 0 });

	uint64_t first = pattern_of_failures();

	require(__builtin_popcountll(first) > 16 && __builtin_popcountll(first) < 48);
	inject("fail=query_device@50%,seed=7");
	require(pattern_of_failures() == first);
	inject("fail=query_device@50%,seed=8");
	require(pattern_of_failures() != first);
	inject("none");
	require(!pattern_of_failures());
	end_close(&a);
}

static void the_nth_request_of_a_chain_fails_and_the_rest_flush(void)
{
	struct request requests[4];
	struct ibv_send_wr *bad;

	pair_open(&a, &b, (struct plan){ 0 });
	memset(a.buffer, 1, 4);
	for (size_t i = 0; i < 4; i++) {
		requests[i] = request_for(&a, &b, IBV_WR_RDMA_WRITE, 1);
		requests[i].wr.sg_list = requests[i].sge;
		requests[i].wr.wr.rdma.remote_addr += i;
		requests[i].wr.next = i < 3 ? &requests[i + 1].wr : NULL;
	}
	require(!ibv_post_send(a.qp, &requests[0].wr, &bad));
	require(!next_completion(&a).status);
	require(!next_completion(&a).status);
	require(next_completion(&a).status == IBV_WC_REM_ACCESS_ERR);
	require(next_completion(&a).status == IBV_WC_WR_FLUSH_ERR);
	require(!memcmp(b.buffer, "\1\1\0\0", 4));
	pair_close(&a, &b);
}

static void rnr_outlasts_few_retries_and_only_delays_endless_ones(void)
{
	struct change patient;

	end_open(&a, (struct plan){ 0 });
	end_open(&b, (struct plan){ 0 });
	end_connect(&b, &a);
	patient = change_to_rts(&a);
	patient.attr.rnr_retry = 7;
	require(!try_change(&a, change_to_rtr(&a, &b)) && !try_change(&a, patient));
	post_receive(&a, 8);
	post_receive(&b, 8);
	require(!write_once(&b, &a));

	uint64_t start_ns = clock_now_ns();

	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 8)));
	require(clock_now_ns() - start_ns >= 30 * NS_PER_MS && !next_completion(&b).status);
	require(outcome_of(&b, request_for(&b, &a, IBV_WR_SEND, 8)) == IBV_WC_RNR_RETRY_EXC_ERR);
	pair_close(&a, &b);
}

static void a_fatal_qp_raises_its_event_and_flushes(void)
{
	pair_open(&a, &b, (struct plan){ 0 });
	require(!write_once(&a, &b));
	require(write_once(&a, &b) == IBV_WC_WR_FLUSH_ERR);
	require(next_event(&a) == IBV_EVENT_QP_FATAL);
	require(write_once(&b, &a) == IBV_WC_RETRY_EXC_ERR);
	pair_close(&a, &b);
}

static void a_dead_device_only_lets_go(void)
{
	pair_open(&a, &b, (struct plan){ 0 });
	post_receive(&b, 8);
	inject("fatal=device@20ms");
	require(next_event(&a) == IBV_EVENT_DEVICE_FATAL &&
		next_event(&b) == IBV_EVENT_DEVICE_FATAL);
	require(next_completion(&b).status == IBV_WC_WR_FLUSH_ERR);
	require(!ibv_alloc_pd(a.context) && errno == EIO);
	pair_close(&a, &b);
}

static enum ibv_port_state port_state(void)
{
	require(!ibv_query_port(a.context, 1, &a.port));
	return a.port.state;
}

static void a_short_outage_delays_and_a_long_one_fails(void)
{
	struct change patient;

	end_open(&a, (struct plan){ 0 });
	end_open(&b, (struct plan){ 0 });
	end_connect(&b, &a);
	patient = change_to_rts(&a);
	patient.attr.timeout = 20;
	require(!try_change(&a, change_to_rtr(&a, &b)) && !try_change(&a, patient));

	uint64_t start_ns = clock_now_ns();

	require(!write_once(&a, &b) && clock_now_ns() - start_ns >= 30 * NS_PER_MS);
	require(next_event(&a) == IBV_EVENT_PORT_ERR);
	while (next_event(&a) != IBV_EVENT_PORT_ACTIVE)
		;
	require(port_state() == IBV_PORT_ACTIVE);
	inject("port-down=1000s");
	require(port_state() == IBV_PORT_DOWN && write_once(&b, &a) == IBV_WC_RETRY_EXC_ERR);
	inject("none");
	require(port_state() == IBV_PORT_ACTIVE);
	pair_close(&a, &b);
}

static void datagrams_are_lost_while_the_port_is_down(void)
{
	pair_open(&a, &b, (struct plan){ .type = IBV_QPT_UD });
	post_receive(&b, 100);
	inject("port-down=1000s");
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 1)));
	inject("none");
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 2)));
	require(next_completion(&b).byte_len == 42);
	pair_close(&a, &b);
}

static void locked_memory_counts_whole_pages_until_they_are_given_back(void)
{
	size_t page_bytes = (size_t)getpagesize(), bytes = MIB - page_bytes;
	char *memory = aligned_alloc(page_bytes, MIB);

	end_open(&a, (struct plan){ 0 });
	require(!ibv_dereg_mr(a.mr) && (a.mr = ibv_reg_mr(a.pd, memory, bytes, 0)));
	require(!ibv_reg_mr(a.pd, memory + page_bytes - 1, 2, 0) && errno == ENOMEM);
	require(!ibv_dereg_mr(a.mr) && (a.mr = ibv_reg_mr(a.pd, memory, MIB, 0)));
	end_close(&a);
	free(memory);
}

static void lag_reads_the_buffer_late_and_shows_completions_later(void)
{
	uint64_t start_ns = clock_now_ns();

	pair_open(&a, &b, (struct plan){ 0 });
	post_receive(&b, 8);
	post_send(&a, 8);
	__atomic_store_n(a.buffer, 1, __ATOMIC_SEQ_CST);

	bool was_in_time = clock_now_ns() - start_ns < 50 * NS_PER_MS;

	require(!next_completion(&b).status && clock_now_ns() - start_ns >= 100 * NS_PER_MS);
	require(!was_in_time || b.buffer[0] == 1);
	require(!next_completion(&a).status);
	pair_close(&a, &b);
}

static void lag_hides_nothing_that_an_event_has_announced(void)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	pair_open(&a, &b, (struct plan){ .with_channel = true });
	require(!ibv_req_notify_cq(a.cq, 0) &&
		!try_post(&a, request_for(&a, &b, IBV_WR_RDMA_WRITE, 8)));
	require(!ibv_get_cq_event(a.channel, &cq, &context) && ibv_poll_cq(cq, 1, &wc) == 1);
	ibv_ack_cq_events(cq, 1);
	pair_close(&a, &b);
}

static void a_running_stream_of_small_sends_can_be_hit(void)
{
	pair_open(&a, &b, (struct plan){ 0 });
	for (int i = 0; i < 8; i++) {
		if (i == 5)
			inject("request=12@3");
		post_receive(&b, 8);
		require(outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 8)) ==
			(i < 7 ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR));
	}
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		SCENE(only_the_nth_call_fails, "fail=ibv_reg_mr:EACCES@4"),
		SCENE(every_verb_fails_by_its_own_convention,
		      "fail=query_gid,fail=poll_cq,fail=post_send@1,fail=post_send@2,"
		      "fail=destroy_qp"),
		SCENE(any_counts_from_the_first_call, "fail=any@1"),
		SCENE(a_seed_repeats_the_chances, "fail=query_device@50%,seed=7"),
		SCENE(the_nth_request_of_a_chain_fails_and_the_rest_flush,
		      "request=REM_ACCESS_ERR@3"),
		SCENE(rnr_outlasts_few_retries_and_only_delays_endless_ones, "rnr=30ms@1+"),
		SCENE(a_fatal_qp_raises_its_event_and_flushes, "fatal=qp@2"),
		SCENE(a_dead_device_only_lets_go, ""),
		SCENE(a_short_outage_delays_and_a_long_one_fails, "port-down=30ms@1"),
		SCENE(datagrams_are_lost_while_the_port_is_down, ""),
		SCENE(locked_memory_counts_whole_pages_until_they_are_given_back, "memlock=1M"),
		SCENE(lag_reads_the_buffer_late_and_shows_completions_later, "lag=50ms"),
		SCENE(lag_hides_nothing_that_an_event_has_announced, "lag=5ms"),
		SCENE(a_running_stream_of_small_sends_can_be_hit, ""),
	};

	return play_apart("ADVERB_FAULT", scenes, ARRAY_SIZE(scenes), argc > 1 ? argv[1] : NULL);
}
