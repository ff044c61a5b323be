/*
 * The progress thread's policy. It sleeps until it is called. While there is traffic it looks once
 * a tick, and leaves each shard that has been polled meanwhile to the program, without touching its
 * lock. After serving a peer it spins for a moment, in case more requests follow.
 */
#include "device/runtime/progress.h"

#include "base/clock.h"
#include "device/runtime/thread.h"
#include "device/verbs/link.h"
#include "device/verbs/sq.h"

#define LINGER_NS (100 * NS_PER_US)
#define MAX_LINGER_SKIPS 64U

enum {
	TICK_MS = 1,
	QUIET_MS = 8, /* without traffic, before it sleeps */
	STILL_MS = 64, /* with waiting work that does not move, before its ticks slow down */
	SLOW_TICK_MS = 16,
	LAST_THREAD_MS = 100, /* between counts of the program's threads, once its main has ended */
};

static struct progress {
	pthread_t thread;
	bool running, dozing;
	_Atomic bool stopping;
	bool relies_on_polls; /* to read the common shard's sockets */
	uint64_t busy_ns, polled_ns[SHARDS];
	uint32_t linger_skips, linger_penalty;
} progress;

static bool has_work(struct shard *shard)
{
	bool found = load_relaxed(&shard->work_pending);

	for (size_t i = 0; i < LINK_COUNT; i++)
		found = found || (links[i]->has_work && links[i]->has_work(shard));
	return found;
}

enum duty {
	DUTY_HELP, /* the program polls, and will carry on */
	DUTY_LINGER, /* it does not, and this thread will be back at once */
	DUTY_LEAVE, /* nobody will be, so peers have to call */
};

static bool serve(struct shard *of, enum duty duty)
{
	struct shard *shard = shard_lock(&of->leader);
	bool moved = false;

	shard->unattended = duty == DUTY_LEAVE;
	if (duty == DUTY_LEAVE)
		links_call(attend, shard, false);
	for (size_t i = 0; i < LINK_COUNT; i++)
		moved |= links[i]->take_in && links[i]->take_in(shard);
	moved |= shard_retry(shard, false);
	if (shard == COMMON_SHARD && duty != DUTY_LINGER)
		progress.relies_on_polls = duty == DUTY_HELP && load_relaxed(&shard->has_sockets) &&
					   load_relaxed(&shard->work_pending);
	if (duty == DUTY_HELP)
		links_call(attend, shard, true);
	shard->unattended = false;
	sq_unlock(shard);
	return moved;
}

/* `shards` has a bit for each. */
static bool serve_all(uint32_t shards, enum duty duty)
{
	bool moved = false;

	for_each_shard(shard)
		if ((shards >> shard->index & 1) &&
		    (has_work(shard) || (shard == COMMON_SHARD && progress.relies_on_polls)))
			moved |= serve(shard, duty);
	return moved;
}

static bool is_polled_again(uint32_t shards)
{
	for_each_shard(shard)
		if ((shards >> shard->index & 1) && load_relaxed(&shard->polled))
			return true;
	return false;
}

/*
 * Spins while requests keep coming, since waking costs as much as a hundred of them. Spinning may
 * keep the very program that would send the next one off its CPU, so it is done ever more rarely
 * while it does not pay. True if it has left only to serve the sockets.
 */
static bool linger(uint32_t shards)
{
	if (progress.linger_skips) {
		progress.linger_skips--;
		return false;
	}

	uint64_t start_ns = clock_now_ns(), last_ns = start_ns, now_ns = start_ns;

	store_relaxed(&node.tables->attention, ATTENTION_AWAKE);
	while (now_ns - last_ns < LINGER_NS && now_ns - start_ns < TICK_MS * NS_PER_MS &&
	       !is_polled_again(shards)) {
		bool moved = serve_all(shards, DUTY_LINGER);

		now_ns = clock_now_ns();
		last_ns = moved ? now_ns : last_ns;
	}
	progress.linger_penalty =
		last_ns != start_ns ? 0
				    : min_u32(progress.linger_penalty * 2 + 1, MAX_LINGER_SKIPS);
	progress.linger_skips = progress.linger_penalty;
	return now_ns - last_ns < LINGER_NS && !is_polled_again(shards);
}

/* Writes the program's cache line only if it must. */
static bool take_flag(_Atomic bool *flag)
{
	return load_relaxed(flag) && atomic_exchange(flag, false);
}

/*
 * Returns how long to sleep. Senders publish and then look at `attention` or `ticking` with no
 * fence between, which would halve their rate. So after clearing those, the thread looks once more
 * a tick later, when no store can still be unseen.
 */
static int doze(uint64_t now_ns)
{
	bool pending = false, was_dozing = progress.dozing;

	for_each_shard(shard)
		pending = pending || has_work(shard);
	progress.dozing = now_ns - progress.busy_ns >= (pending ? STILL_MS : QUIET_MS) * NS_PER_MS;
	if (progress.dozing == load_relaxed(&loop.ticking))
		atomic_store(&loop.ticking, !progress.dozing);
	if (progress.dozing || was_dozing)
		atomic_store(&node.tables->attention,
			     progress.dozing ? ATTENTION_ASLEEP : ATTENTION_TICKING);
	if (!progress.dozing || !was_dozing)
		return TICK_MS;
	return pending ? SLOW_TICK_MS : -1;
}

/* One look at everything. Returns how long to sleep afterwards, in milliseconds. */
static int look(void)
{
	bool demand = take_flag(&loop.demand), busy = demand, sleeps = false;
	uint64_t now_ns = clock_now_ns();
	uint32_t unpolled = 0;

	for_each_shard(shard) {
		bool armed = take_flag(&shard->armed);
		uint64_t *polled_ns = &progress.polled_ns[shard->index];
		bool can_rely =
			load_relaxed(&shard->has_sockets) && load_relaxed(&shard->work_pending);

		busy |= take_flag(&shard->active);
		sleeps |= armed;
		*polled_ns = take_flag(&shard->polled) ? now_ns : *polled_ns;
		*polled_ns = armed ? 0 : *polled_ns;
		if (now_ns - *polled_ns > TICK_MS * NS_PER_MS / 2)
			unpolled |= 1U << shard->index;
		else if ((demand && has_work(shard)) ||
			 (shard == COMMON_SHARD && can_rely != progress.relies_on_polls))
			serve(shard, DUTY_HELP);
	}

	bool moved = demand && serve_all(unpolled, DUTY_LINGER);

	/* A program that has just been sent an event needs the CPU more. */
	if (moved && !sleeps && linger(unpolled)) {
		progress_note_demand();
		return 0;
	}
	if (load_relaxed(&node.tables->attention) == ATTENTION_AWAKE) {
		progress.dozing = false;
		atomic_store(&node.tables->attention,
			     ATTENTION_TICKING); /* pairs with peer_call() */
	}

	bool unfinished = serve_all(unpolled, DUTY_LEAVE);

	if (busy || moved || unfinished || progress.relies_on_polls)
		progress.busy_ns = now_ns;

	int timeout_ms = doze(now_ns);

	return unfinished ? 0 : timeout_ms;
}

/* If this thread is the last, libc calls exit() when it returns. */
static void run(void)
{
	uint64_t counted_ns = 0;

	for (int timeout_ms = -1; loop_turn(timeout_ms) && !load_relaxed(&progress.stopping);) {
		timeout_ms = look();
		if (likely(!thread_may_be_last()))
			continue;
		timeout_ms = timeout_ms < 0 ? LAST_THREAD_MS : timeout_ms;
		if (clock_now_ns() - counted_ns < LAST_THREAD_MS * NS_PER_MS)
			continue;
		if (thread_is_last())
			return;
		counted_ns = clock_now_ns();
	}
}

int progress_start(void)
{
	if (progress.running)
		return 0;
	progress.dozing = true;

	int error = loop_open() ?: thread_start(&progress.thread, run);

	if (error)
		progress_forget();
	progress.running = !error;
	return error;
}

void progress_stop(void)
{
	if (!progress.running)
		return;
	store_relaxed(&progress.stopping, true);
	progress_call();
	pthread_join(progress.thread, NULL);
}

void progress_forget(void)
{
	loop_close();
	progress = (struct progress){ 0 };
}
