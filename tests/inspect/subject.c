/* usage: subject SCENE. What check.sh and wire.sh watch: programs at the edges of the rules. */
#include "base/util.h"
#include "kit.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static struct end a, b;

static void open_plain_pair(void)
{
	pair_open(&a, &b, (struct plan){ 0 });
}

static void write_once(void)
{
	require(!try_post(&a, request_for(&a, &b, IBV_WR_RDMA_WRITE, 8)));
}

static void ask_for_too_much(void)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 100000 }, .qp_type = IBV_QPT_RC };

	end_open(&a, (struct plan){ 0 });
	init.send_cq = init.recv_cq = a.cq;
	require(!ibv_create_qp(a.pd, &init));
}

static void probes(void)
{
	ask_for_too_much();
	end_close(&a);
}

static void gives_up(void)
{
	ask_for_too_much();
	exit(3);
}

static void aborts(void)
{
	ask_for_too_much();
	abort();
}

static void shrugs(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[0]);

	require(!ibv_create_cq(context, 1 << 30, NULL, NULL, 0));
}

static void repeats(void)
{
	end_open(&a, (struct plan){ 0 });
	for (volatile int i = 0; i < 1000; i++)
		require(ibv_destroy_cq(a.cq) == EBUSY);
	end_close(&a);
}

static void forks(void)
{
	int status;

	end_open(&a, (struct plan){ 0 });
	if (!fork())
		exit(EXIT_SUCCESS);
	require(wait(&status) > 0 && !status);
	end_close(&a);
}

static void closes_with_objects(void)
{
	end_open(&a, (struct plan){ 0 });
	require(!ibv_close_device(a.context));
	require(ibv_destroy_qp(a.qp) == EINVAL);
}

/* The reply shows that the buffer is free, and lands in it. */
static void trusts_the_reply(void)
{
	open_plain_pair();
	for (char i = 1; i < 5; i++) {
		post_receive(&a, 8);
		post_receive(&b, 8);
		a.buffer[0] = i;
		post_send(&a, 8);
		require(!next_completion(&b).status);
		b.buffer[0] = 100;
		require(!outcome_of(&b, request_for(&b, &a, IBV_WR_SEND, 8)));
		require(!next_completion(&a).status);
		require(!next_completion(&a).status);
	}
	write_once();
	require(!outcome_of(&b, request_for(&b, &a, IBV_WR_RDMA_WRITE, 8)));
	a.buffer[0]++;
	require(!next_completion(&a).status);
	pair_close(&a, &b);
}

/* Deep in a stream, where requests take the short way and stacks are short. */
static void changes_one_byte_of_each_size(void)
{
	open_plain_pair();
	for (uint32_t bytes = 1; bytes <= 100; bytes++) {
		post_receive(&b, 100);
		post_send(&a, bytes);
		a.buffer[bytes - 1]++;
		require(!next_completion(&a).status && !next_completion(&b).status);
		post_receive(&b, 100);
		post_send(&a, bytes);
		a.buffer[bytes]++;
		require(!next_completion(&a).status && !next_completion(&b).status);
	}
	pair_close(&a, &b);
}

static void deregisters_a_receive(void)
{
	open_plain_pair();
	post_receive(&b, 8);
	require(!ibv_dereg_mr(b.mr));
	b.mr = NULL;
	pair_close(&a, &b);
}

static void overruns(void)
{
	struct ibv_qp_init_attr init = { .cap = { 4, 0, 1, 0, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_qp_attr failed = { .qp_state = IBV_QPS_ERR };

	end_open(&a, (struct plan){ .depth = 4, .cq_entries = 4 });
	init.send_cq = init.recv_cq = a.cq;
	b = a;
	require((b.qp = ibv_create_qp(a.pd, &init)));
	require(!ibv_modify_qp(a.qp, &failed, IBV_QP_STATE) &&
		!ibv_modify_qp(b.qp, &failed, IBV_QP_STATE));
	for (int i = 0; i < 4; i++) {
		post_send(&a, 8);
		post_send(&b, 8);
	}
	require(!ibv_destroy_qp(b.qp));
	end_close(&a);
}

/* These three sleep until the test ends them. */
static void sleeps_in_poll(void)
{
	pair_open(&a, &b, (struct plan){ .with_channel = true });
	write_once();
	poll(&(struct pollfd){ a.channel->fd, POLLIN, 0 }, 1, 60000);
}

static void sleeps_in_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int fd = epoll_create1(0);

	pair_open(&a, &b, (struct plan){ .with_channel = true });
	write_once();
	require(!ibv_req_notify_cq(a.cq, 0) &&
		!epoll_ctl(fd, EPOLL_CTL_ADD, a.channel->fd, &event));
	epoll_wait(fd, &event, 1, 60000);
}

static void waits_for_a_receive(void)
{
	struct change patient;

	end_open(&a, (struct plan){ 0 });
	patient = change_to_rts(&a);
	patient.attr.rnr_retry = 7;
	require(!try_change(&a, change_to_rtr(&a, &a)) && !try_change(&a, patient));
	post_send(&a, 8);
	sleep_ms(60000);
}

static void *arm_and_write(void *cq)
{
	sleep_ms(20);
	require(!ibv_req_notify_cq(cq, 0));
	write_once();
	sleep_ms(20);
	return NULL;
}

static void another_thread_arms(void)
{
	struct ibv_cq *cq;
	pthread_t thread;
	void *context;

	pair_open(&a, &b, (struct plan){ .with_channel = true });
	require(!pthread_create(&thread, NULL, arm_and_write, a.cq));
	require(!ibv_get_cq_event(a.channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	require(!pthread_join(thread, NULL));
	pair_close(&a, &b);
}

static sigjmp_buf recovery;

static void recover(int number)
{
	siglongjmp(recovery, number);
}

static void handles_its_own_faults(void)
{
	volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	signal(SIGSEGV, recover);
	ask_for_too_much();
	if (!sigsetjmp(recovery, true)) {
		*page = 1;
		abort();
	}
	end_close(&a);
}

/* The requester reads the reason from the other process's tables. */
static void uses_a_wrong_key_of_another_process(void)
{
	struct ibv_sge target;
	int sockets[2], status;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));

	pid_t server = fork();

	end_open(&a, (struct plan){ 0 });
	end_connect_through(&a, sockets[!server]);
	if (!server) {
		target = (struct ibv_sge){ (uintptr_t)a.buffer, 8, a.mr->rkey };
		require(write(sockets[1], &target, sizeof(target)) == sizeof(target));
		require(next_event(&a) == IBV_EVENT_QP_ACCESS_ERR);
	} else {
		struct request request = request_for(&a, NULL, IBV_WR_RDMA_READ, 8);

		require(read(sockets[0], &target, sizeof(target)) == sizeof(target));
		request.wr.wr.rdma.remote_addr = target.addr;
		request.wr.wr.rdma.rkey = target.lkey ^ 0x100;
		require(outcome_of(&a, request) == IBV_WC_REM_ACCESS_ERR);
		require(wait(&status) == server);
	}
	end_close(&a);
}

/* One request of each kind, for the trace. */
static void does_everything(void)
{
	struct ibv_mr *plain;

	open_plain_pair();
	plain = b.mr;
	require((b.mr = ibv_reg_mr(b.pd, b.buffer, BUFFER_BYTES,
				   FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC)));
	require(!ibv_dereg_mr(plain));
	memcpy(a.buffer, "hello", sizeof("hello"));
	post_receive(&b, 8);
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 5)));
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_RDMA_WRITE, 5000)));
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_RDMA_READ, 5000)));
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)));

	struct request beyond = request_for(&a, &b, IBV_WR_RDMA_WRITE, 8);

	beyond.wr.wr.rdma.remote_addr += BUFFER_BYTES;
	require(outcome_of(&a, beyond) == IBV_WC_REM_ACCESS_ERR);
	pair_close(&a, &b);
	pair_open(&a, &b, (struct plan){ .type = IBV_QPT_UD });
	post_receive(&b, 100);
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 8)) &&
		!next_completion(&b).status);
	pair_close(&a, &b);
}

int main(int argc, char **argv)
{
#define NAMED(function)                             \
	{                                           \
		.name = #function, .play = function \
	}
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		NAMED(probes),
		NAMED(gives_up),
		NAMED(aborts),
		NAMED(shrugs),
		NAMED(repeats),
		NAMED(forks),
		NAMED(closes_with_objects),
		NAMED(trusts_the_reply),
		NAMED(changes_one_byte_of_each_size),
		NAMED(deregisters_a_receive),
		NAMED(overruns),
		NAMED(sleeps_in_poll),
		NAMED(sleeps_in_epoll),
		NAMED(waits_for_a_receive),
		NAMED(another_thread_arms),
		NAMED(handles_its_own_faults),
		NAMED(uses_a_wrong_key_of_another_process),
		NAMED(does_everything),
	};

	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(scenes); i++)
		if (!strcmp(argv[1], scenes[i].name)) {
			scenes[i].play();
			return EXIT_SUCCESS;
		}
	return 2;
}
