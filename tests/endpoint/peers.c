/* Peers in other processes that are stopped or killed, and hosts that are dead. */
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

#define PORT 7000
#define TIMEOUT_MS 2000
#define GID_END_AT 23 /* in an address */
#define DEAD_HOST 99

static atomic_bool dead_host_may_fail = true;
static atomic_int dead_host_calls;

/* As on a card, where this waits for ARP; but for as long as the test wants. */
struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path) __asm__("ibv_create_ah")
	__attribute__((visibility("default")));

struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
	if (path->grh.dgid.raw[15] != DEAD_HOST)
		return ((typeof(create_ah) *)dlsym(RTLD_NEXT, "ibv_create_ah"))(pd, path);
	dead_host_calls++;
	while (!dead_host_may_fail)
		poll(NULL, 0, 1);
	errno = ETIMEDOUT;
	return NULL;
}

static int be_peer(void)
{
	struct adv_endpoint *endpoint;
	struct adv_domain *domain;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || adv_domain_create(NULL, &domain) ||
	    adv_endpoint_create(domain, ADV_OPTIONS(adv_endpoint_options, .port = PORT), &endpoint))
		return 1;
	return pause();
}

TEST(a_stopped_peer_is_awaited_and_a_killed_one_is_not)
{
	struct adv_address address;
	pid_t child = fork();

	if (!child)
		_exit(execl("/proc/self/exe", "peers", "peer", NULL));
	rig_remake(A, (struct adv_endpoint_options){ .flags = ADV_ENDPOINT_AWAIT_STOPPED,
						     .peer_timeout_ns =
							     TIMEOUT_MS * ADV_MILLISECOND });
	OK(adv_endpoint_look_up("127.0.0.1", PORT, &address, PATIENCE));
	OK(adv_endpoint_set_peer(ends[A].endpoint, C, &address));
	OK(kill(child, SIGSTOP));
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	SEND(A, source, 8, .flags = ADV_OP_TRANSMITTED, .peer = C);
	assert_int_equal(adv_queue_read(ends[A].sends, &(struct adv_result){ 0 }, 1,
					TIMEOUT_MS * ADV_MILLISECOND * 3 / 2),
			 -ETIMEDOUT);
	OK(kill(child, SIGCONT));
	sent(A);

	OK(kill(child, SIGKILL));
	assert_int_equal(waitpid(child, NULL, 0), child);
	SEND(A, source, 8, .flags = ADV_OP_TRANSMITTED, .peer = C);
	next_result(ends[A].sends, -EHOSTUNREACH);
}

TEST(a_dead_host_stalls_no_other_peer_and_ends_as_unreachable)
{
	struct adv_address address;

	rig_remake(A, (struct adv_endpoint_options){ .peer_timeout_ns =
							     TIMEOUT_MS * ADV_MILLISECOND });
	adv_endpoint_address(ends[C].endpoint, &address);
	address.bytes[GID_END_AT] = DEAD_HOST;
	OK(adv_endpoint_set_peer(ends[A].endpoint, C, &address));
	dead_host_may_fail = false;
	SEND(A, source, 8, .peer = C);
	while (!dead_host_calls)
		poll(NULL, 0, 1);
	RECEIVE(B, sink, 8, .peer = A);
	SEND(A, source, 8, .flags = ADV_OP_QUIET, .peer = B);
	received(B);
	dead_host_may_fail = true;
	assert_int_equal(next_result(ends[A].sends, -EHOSTUNREACH).peer, C);
}

int main(int argc, __attribute__((unused)) char **argv)
{
	const struct CMUnitTest tests[] = {
		RIGGED(a_stopped_peer_is_awaited_and_a_killed_one_is_not),
		RIGGED(a_dead_host_stalls_no_other_peer_and_ends_as_unreachable),
	};

	return argc > 1 ? be_peer() : cmocka_run_group_tests(tests, NULL, NULL);
}
