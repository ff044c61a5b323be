/*
 * Waiting for a completion event. A sleep and its wake-up cost as much as a hundred messages, and a
 * reply is often nearer than that, so a wait first spins. Meanwhile it does the work of a poll.
 * From then until it really sleeps, its shards are *awaited*: peers leave requests in the rings,
 * and the progress thread leaves the sockets alone. If the thread goes to sleep elsewhere, their
 * time-outs find that out, as for a program that stops polling.
 */
#include "device/runtime/wait.h"

#include "base/clock.h"
#include "base/settings.h"
#include "device/core/tally.h"
#include "device/shm/fast.h"
#include "device/shm/shm.h"
#include "device/verbs/channel.h"
#include "device/verbs/link.h"
#include "device/verbs/sq.h"

#include <fcntl.h>
#include <pthread.h>

#define DEFAULT_SPIN_US 200U
#define MOST_SPIN_SKIPS 256U
#define WORKING_SPINS 10U /* so many times as long, while requests keep arriving */
#define PLAIN_READS 32U /* of a descriptor that has been found not to block */
/* An event loop polls each ready CQ until it is empty, and each read would be a system call. */
#define READ_GAP_NS (100 * NS_PER_US)

/* Inside a call that may block, ThreadSanitizer sees our accesses and not our locks. */
#ifdef __SANITIZE_THREAD__
#define WORKS_IN_LIBC_WAITS false
#else
#define WORKS_IN_LIBC_WAITS true
#endif

__thread __attribute__((tls_model("initial-exec"))) struct waiter waiter;

/* Sees to it that nothing depends on further polls. */
static void leave(struct shard *shard)
{
	store_relaxed(&shard->armed, true);
	links_call(attend, shard, false);
	full_fence(); /* pairs with the one in sink_is_armed() */
	links_call(take_in, shard);
	if (load_relaxed(&shard->work_pending))
		shard_retry(shard, false);
}

void wait_note_arming(struct shard *shard)
{
	waiter.shards |= 1U << shard->index;
	if (!load_relaxed(shard_awaited(shard))) {
		leave(shard);
		return;
	}
	full_fence(); /* as above */
	links_call(take_in, shard);
}

bool wait_will_read_sockets(struct shard *shard)
{
	if (!load_relaxed(&shard->has_sockets) || !load_relaxed(shard_awaited(shard)))
		return false;

	uint64_t now_ns = clock_now_ns();

	if (now_ns < waiter.next_read_ns)
		return true;
	waiter.next_read_ns = now_ns + READ_GAP_NS;
	return false;
}

/* What a poll would do. */
static void look(struct shard *shard)
{
	if (!load_relaxed(&shard->polled))
		store_relaxed(&shard->polled, true);
	waiter.has_worked |= shm_link.take_in(shard);
	if (load_relaxed(&shard->work_pending)) {
		waiter.has_worked |= shard_retry(shard, true);
		waiter.next_read_ns = clock_now_ns() + READ_GAP_NS;
	}
}

/* The same, with a promise to come again or to leave. */
static void await(struct shard *shard)
{
	if (!load_relaxed(shard_awaited(shard))) {
		store_relaxed(shard_awaited(shard), true);
		store_relaxed(&shard->armed, false);
	}
	look(shard);
	if (shm_needs_patrol(shard))
		shm_patrol(shard, true, false);
}

/* The lock also keeps another thread from closing the device. A spin must not earn its bias. */
static void visit_shards(void (*visit)(struct shard *shard))
{
	int error = errno;

	for (uint32_t rest = waiter.shards; rest; rest &= rest - 1) {
		struct shard *shard = load_relaxed(&node.shards[__builtin_ctz(rest)].leader);

		biased_lock_seize(&shard->lock);
		if (!node.tables)
			waiter.shards = 0;
		else if (shard == load_relaxed(&shard->leader))
			visit(shard);
		sq_unlock(shard);
	}
	errno = error;
}

static void prepare_to_sleep(void)
{
	visit_shards(leave);
	waiter.shards = 0;
}

static uint64_t spin_limit_ns(void)
{
	static _Atomic uint64_t limit_ns = UINT64_MAX;

	if (load_relaxed(&limit_ns) == UINT64_MAX)
		store_relaxed(&limit_ns,
			      setting_number(SETTING_EVENT_SPIN, DEFAULT_SPIN_US) * NS_PER_US);
	return load_relaxed(&limit_ns);
}

/*
 * Returns the first result that is not 0, if one comes soon. A spin that fails may have kept the
 * peer off this CPU, so those become ever rarer.
 */
static int spin(wait_function *wait, void *descriptors, uint64_t most_ns, const sigset_t *mask)
{
	uint64_t limit_ns = spin_limit_ns(), start_ns = clock_now_ns();
	uint64_t now_ns = start_ns, worked_ns = start_ns;
	int result = 0;

	if (waiter.spin_skips) {
		waiter.spin_skips--;
		return 0;
	}
	while (!result && now_ns - worked_ns < limit_ns) {
		if (now_ns - start_ns >= min_u64(most_ns, WORKING_SPINS * limit_ns))
			return 0;
		waiter.has_worked = false;
		visit_shards(await);
		result = wait(descriptors, 0, mask);
		now_ns = clock_now_ns();
		worked_ns = waiter.has_worked ? now_ns : worked_ns;
	}
	waiter.spin_penalty = result ? waiter.spin_penalty / 2
				     : min_u32(2 * waiter.spin_penalty + 1, MOST_SPIN_SKIPS);
	waiter.spin_skips = result ? 0 : waiter.spin_penalty / 2;
	return result;
}

int wait_in_event_loop(wait_function *wait, void *descriptors, int64_t timeout_ns,
		       const sigset_t *mask)
{
	/* A signal handler may have interrupted the holder of a lock. */
	if (!WORKS_IN_LIBC_WAITS || biased_lock_any_is_held())
		return wait(descriptors, timeout_ns, mask);

	sigset_t all, before;
	int result;

	visit_shards(timeout_ns ? await : look);
	if ((result = wait(descriptors, 0, mask)) || !timeout_ns)
		return result;

	uint64_t start_ns = clock_now_ns();

	/* A handler that ran between two calls would interrupt neither. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	if (!(result = spin(wait, descriptors, (uint64_t)timeout_ns, mask ?: &before))) {
		prepare_to_sleep();
		if (timeout_ns > 0)
			timeout_ns -=
				(int64_t)min_u64(clock_now_ns() - start_ns, (uint64_t)timeout_ns);
		result = wait(descriptors, timeout_ns, mask ?: &before);
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

static int take_count(void *fd, int64_t timeout_ns, const sigset_t *mask)
{
	(void)timeout_ns, (void)mask;
	return tally_take(*(int *)fd);
}

/* Takes one from the channel's count. Returns 0, or -1 with errno. */
static int await_count(struct channel *channel)
{
	uint32_t plain_reads = load_relaxed(&channel->plain_reads);
	int fd = channel->ibv.fd;

	if (plain_reads) {
		store_relaxed(&channel->plain_reads, plain_reads - 1);
	} else if (fcntl(fd, F_GETFL) & O_NONBLOCK) {
		store_relaxed(&channel->plain_reads, PLAIN_READS);
	} else if (tally_take(fd) || (errno == EAGAIN && spin(take_count, &fd, UINT64_MAX, NULL))) {
		return 0;
	} else {
		prepare_to_sleep();
	}
	return tally_wait(fd);
}

int wait_for_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	if (to_channel(channel)->generation != node.generation) {
		errno = EIO;
		return -1;
	}
	do {
		if (await_count(to_channel(channel)))
			return -1;
	} while (!(*cq = channel_take_event(to_channel(channel))));
	*cq_context = (*cq)->cq_context;
	return 0;
}
