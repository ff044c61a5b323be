/* Guarded access to a peer's memory, and revoking a peer's access to ours. */
#include "device/shm/guard.h"

#include "base/barrier.h"
#include "base/clock.h"
#include "device/shm/rendezvous.h"
#include "device/shm/restartable.h"
#include "device/shm/shm.h"
#include "device/verbs/responder.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * How long a copy of at most a few MiB is given when the copier's state cannot be seen. A mapped
 * one cannot outlast its time on a CPU; one in the kernel may have to page memory in.
 */
#define MAPPED_PATIENCE_NS (50 * NS_PER_MS)
#define UNSEEN_PATIENCE_NS (500 * NS_PER_MS)
#define RUNNING_PATIENCE_NS (10 * NS_PER_S)
#define SPIN_NS (20 * NS_PER_US)

/* Far longer than a store stays unseen, which can be several microseconds. */
#define SETTLE_NS (200 * NS_PER_US)

static bool settling; /* a record that fails a QP meanwhile must leave the count odd */

bool guard_can_map(void)
{
	return restartable_works();
}

/*
 * Calls name the peer's progress thread and not its process: that id ends at exec, and outlasts
 * the main thread. Reading the nonce proves that the id means the peer here.
 */
bool guard_can_cross(struct link *link)
{
	if (unlikely(link->cross == CROSS_UNTRIED)) {
		uint64_t nonce = 0;
		struct iovec here = { &nonce, sizeof(nonce) };
		struct iovec there = { (void *)(uintptr_t)link->tables->nonce_address,
				       sizeof(nonce) };

		if (link->same_pids)
			process_vm_readv(link->tables->tid, &here, 1, &there, 1, 0);
		link->cross = nonce == link->tables->nonce ? CROSS_WORKS : CROSS_REFUSED;
	}
	return link->cross == CROSS_WORKS;
}

static void enter(struct guard *guard, uint32_t key, bool in_kernel)
{
	static __thread __attribute__((tls_model("initial-exec"))) struct {
		int32_t tid;
		uint32_t generation;
	} self;

	if (unlikely(!self.tid || self.generation != node.generation)) {
		self.tid = gettid();
		self.generation = node.generation;
	}
	guard->tid = self.tid;
	guard->in_kernel = in_kernel;
	store_release(&guard->key, key); /* whoever sees it sees the last copy's end */
	atomic_fetch_add(&guard->calls, 1); /* a fence too; pairs with the one in shm_revoke() */
}

static void leave(struct guard *guard)
{
	store_release(&guard->calls, load_relaxed(&guard->calls) + 1);
}

void cross_call_add(struct cross_call *call, void *local, uint64_t remote, uint32_t bytes,
		    uint32_t tail_bytes)
{
	struct iovec *last = call->remote_count ? &call->remote[call->remote_count - 1] : NULL;

	/* The kernel pins pages for each remote entry, and merely starts a copy for a local one. */
	if (last && (uintptr_t)last->iov_base + last->iov_len == remote)
		last->iov_len += bytes;
	else
		call->remote[call->remote_count++] =
			(struct iovec){ (void *)(uintptr_t)remote, bytes };
	if (bytes > tail_bytes)
		call->local[call->local_count++] = (struct iovec){ local, bytes - tail_bytes };
	if (tail_bytes)
		call->local[call->local_count++] =
			(struct iovec){ (char *)local + bytes - tail_bytes, tail_bytes };
	call->bytes += bytes;
}

enum copy_result guard_cross(struct link *link, struct warrant warrant, struct cross_call *call)
{
	struct guard *guard = &link->mine->guard;
	size_t wanted = call->bytes;
	ssize_t copied = 0;

	memcpy(guard->remote, call->remote, call->remote_count * sizeof(struct iovec));
	enter(guard, warrant.key, true);
	if (atomic_load(&link->tables->revocations) == warrant.revocations)
		copied = (call->writes ? process_vm_writev : process_vm_readv)(
			link->tables->tid, call->local, call->local_count, guard->remote,
			call->remote_count, 0);
	leave(guard);
	call->bytes = copied < 0 ? 0 : (size_t)copied;
	if (likely(call->bytes == wanted))
		return COPY_DONE;

	int error = copied < 0 ? errno : EFAULT;

	if (guard_revocations(link) != warrant.revocations || !link_lives(link))
		return COPY_STALE;
	if (error != EFAULT) {
		link->cross = CROSS_REFUSED;
		return COPY_REFUSED;
	}
	/* A revocation from before this call may have cleared its addresses. */
	return memcmp(guard->remote, call->remote, call->remote_count * sizeof(struct iovec))
		       ? COPY_STALE
		       : COPY_FAULT;
}

static bool copy_tail(_Atomic uint32_t *counter, uint32_t revocations, char *to, const char *from,
		      uint32_t bytes)
{
	uint64_t word;

	if (bytes != sizeof(word))
		return !bytes || restartable_copy(counter, revocations, to, from, bytes);
	memcpy(&word, from, sizeof(word));
	return restartable_store(counter, revocations, (uint64_t *)to, word);
}

enum copy_result guard_copy(struct link *link, struct warrant warrant, char *to, const char *from,
			    uint32_t bytes, uint32_t tail_bytes)
{
	_Atomic uint32_t *counter = &link->tables->revocations;
	uint32_t revocations = warrant.revocations, body = bytes - tail_bytes;

	if (link->is_self) {
		if (tail_bytes)
			write_in_order(to, from, bytes);
		else
			memmove(to, from, bytes);
		return COPY_DONE;
	}
	enter(&link->mine->guard, warrant.key, false);

	bool done = (!body || restartable_copy(counter, revocations, to, from, body)) &&
		    copy_tail(counter, revocations, to + body, from + body, tail_bytes);

	leave(&link->mine->guard);
	return done ? COPY_DONE : COPY_STALE;
}

enum copy_result guard_atomic(struct link *link, uint32_t revocations, uint32_t opcode, void *word,
			      uint64_t *value, uint64_t swap)
{
	_Atomic uint32_t *counter = &link->tables->revocations;

	if (link->is_self) {
		*value = execute_atomic(opcode, word, *value, swap);
		return COPY_DONE;
	}
	enter(&link->mine->guard, 0, false);

	bool done = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD
			    ? restartable_fetch_add(counter, revocations, word, value)
			    : restartable_compare_swap(counter, revocations, word, value, swap);

	leave(&link->mine->guard);
	return done ? COPY_DONE : COPY_STALE;
}

static bool proc_shows_our_pids(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

/* The letter that /proc gives the copying thread, or 0 if it cannot be seen. */
static char copier_state(const struct link *link)
{
	char text[128] = "";

	if (!link->same_pids || !proc_shows_our_pids())
		return 0;
	snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", link->tables->pid,
		 link->theirs->guard.tid);

	int fd = open(text, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return 0;

	ssize_t length = read(fd, text, sizeof(text) - 1);

	close(fd);
	text[length > 0 ? length : 0] = '\0';

	const char *name_end = strrchr(text, ')');

	if (!name_end || !name_end[1])
		return 0;
	return name_end[2];
}

static uint64_t patience_ns(const struct link *link)
{
	char state = copier_state(link);

	if (state && state != 'R' && state != 'D')
		return 0;
	if (!link->theirs->guard.in_kernel)
		return MAPPED_PATIENCE_NS;
	return state ? RUNNING_PATIENCE_NS : UNSEEN_PATIENCE_NS;
}

static void disarm(struct link *link, uint32_t call)
{
	struct guard *guard = &link->theirs->guard;
	uint64_t start_ns = clock_now_ns();
	int cancel_state;

	/* Not the lengths: a list with only some of those cleared would shift the bytes. */
	for (uint32_t i = 0; i < GUARD_IOVECS; i++)
		__atomic_store_n(&guard->remote[i].iov_base, NULL, __ATOMIC_RELAXED);
	full_fence();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	while (load_acquire(&guard->calls) == call) {
		uint64_t waited_ns = clock_now_ns() - start_ns;

		if (waited_ns < SPIN_NS)
			cpu_relax();
		else if (waited_ns < patience_ns(link))
			usleep(50);
		else
			break;
	}
	pthread_setcancelstate(cancel_state, NULL);
	link->excused_call = call;
}

/*
 * A sender publishes its record and then reads our count, with no fence between, which would halve
 * its rate. So we have the kernel put one there, or else wait.
 */
static void fence_senders(void)
{
	bool has_peers = false, all_take_barriers = true;

	for (uint32_t i = 0; i < load_relaxed(&watch_list.count); i++) {
		has_peers |= !watch_list.at[i].link->is_self;
		all_take_barriers &= watch_list.at[i].link->tables->takes_barriers;
	}
	if (has_peers && (!all_take_barriers || !barrier_request(MEMBARRIER_CMD_GLOBAL_EXPEDITED)))
		barrier_outwait(SETTLE_NS);
}

void shm_settle(bool reliably)
{
	atomic_fetch_or(&node.tables->revocations, 1);
	links_take_welcomes();
	if (reliably && STORES_ARE_ORDERED) /* elsewhere the senders have fences of their own */
		fence_senders();
	settling = true;
	shm_receive_all();
	settling = false;
}

bool guard_nothing_revoked_since(uint32_t revocations)
{
	return load_relaxed(&node.tables->revocations) == (revocations | settling);
}

void shm_revoke_key(uint32_t key)
{
	uint32_t count = load_relaxed(&node.tables->revocations);

	atomic_store(&node.tables->revocations, settling ? count + 2 : (count | 1) + 1);
	for (uint32_t i = 0; i < load_relaxed(&watch_list.count); i++) {
		struct link *link = watch_list.at[i].link;
		uint32_t call = atomic_load(&link->theirs->guard.calls);
		uint32_t its_key = load_acquire(&link->theirs->guard.key);

		if (call % 2 && call != link->excused_call && (!key || !its_key || its_key == key))
			disarm(link, call);
	}
}

void shm_revoke(void)
{
	shm_revoke_key(0);
}
