/* Guarded access to a peer's memory, and revoking a peer's access to ours. */
#include "device/shm/guard.h"

#include "base/clock.h"
#include "device/shm/restartable.h"
#include "device/verbs/responder.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SPIN_NS (20 * NS_PER_US)

bool guard_can_map(void)
{
	return restartable_works();
}

/*
 * Calls name the peer's progress thread and not its process: that id ends at exec, and outlasts
 * the main thread. Reading the nonce proves that the id means the peer here.
 */
bool guard_can_cross(struct peer *peer)
{
	if (unlikely(load_relaxed(&peer->cross) == CROSS_UNTRIED)) {
		uint64_t nonce = 0;
		struct iovec here = { &nonce, sizeof(nonce) };
		struct iovec there = { (void *)(uintptr_t)peer->tables->nonce_address,
				       sizeof(nonce) };

		if (peer->same_pids)
			process_vm_readv(peer->tables->tid, &here, 1, &there, 1, 0);
		peer->cross = nonce == peer->tables->nonce ? CROSS_WORKS : CROSS_REFUSED;
	}
	return load_relaxed(&peer->cross) == CROSS_WORKS;
}

int32_t proc_id(const char *path)
{
	char text[48] = "";
	int error = errno;

	if (readlink(path, text, sizeof(text) - 1) < 0)
		errno = error;
	return (int32_t)strtol(strrchr(text, '/') ? strrchr(text, '/') + 1 : text, NULL, 10);
}

static void enter(struct guard *guard, uint32_t key, bool in_kernel)
{
	static __thread __attribute__((tls_model("initial-exec"))) struct {
		int32_t tid;
		uint32_t generation;
	} self;

	if (unlikely(self.generation != node.generation + 1)) {
		self.tid = proc_id("/proc/thread-self");
		self.generation = node.generation + 1;
	}
	guard->tid = self.tid;
	guard->in_kernel = in_kernel;
	store_release(&guard->key, key); /* whoever sees it sees the last copy's end */
	atomic_fetch_add(&guard->calls, 1); /* a fence too; pairs with the one in guards_revoke() */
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

enum copy_result guard_cross(struct peer *peer, struct guard *guard, struct warrant warrant,
			     struct cross_call *call)
{
	size_t wanted = call->bytes;
	ssize_t copied = 0;

	memcpy(guard->remote, call->remote, call->remote_count * sizeof(struct iovec));
	enter(guard, warrant.key, true);
	if (atomic_load(&peer->tables->revocations) == warrant.revocations)
		copied = (call->writes ? process_vm_writev : process_vm_readv)(
			peer->tables->tid, call->local, call->local_count, guard->remote,
			call->remote_count, 0);
	leave(guard);
	call->bytes = copied < 0 ? 0 : (size_t)copied;
	if (likely(call->bytes == wanted))
		return COPY_DONE;

	int error = copied < 0 ? errno : EFAULT;

	if (guard_revocations(peer) != warrant.revocations || !peer_lives(peer))
		return COPY_STALE;
	if (error != EFAULT) {
		peer->cross = CROSS_REFUSED;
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

enum copy_result guard_copy(struct peer *peer, struct guard *guard, struct warrant warrant,
			    char *to, const char *from, uint32_t bytes, uint32_t tail_bytes)
{
	_Atomic uint32_t *counter = &peer->tables->revocations;
	uint32_t revocations = warrant.revocations, body = bytes - tail_bytes;
	bool done;

	enter(guard, warrant.key, false);
	if (!peer->is_self)
		done = (!body || restartable_copy(counter, revocations, to, from, body)) &&
		       copy_tail(counter, revocations, to + body, from + body, tail_bytes);
	else if ((done = atomic_load(counter) == revocations) && tail_bytes)
		write_in_order(to, from, bytes);
	else if (done)
		memmove(to, from, bytes);
	leave(guard);
	return done ? COPY_DONE : COPY_STALE;
}

enum copy_result guard_atomic(struct peer *peer, struct guard *guard, uint32_t revocations,
			      uint32_t opcode, void *word, uint64_t *value, uint64_t swap)
{
	_Atomic uint32_t *counter = &peer->tables->revocations;
	bool done;

	enter(guard, 0, false);
	if (!peer->is_self)
		done = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD
			       ? restartable_fetch_add(counter, revocations, word, value)
			       : restartable_compare_swap(counter, revocations, word, value, swap);
	else if ((done = atomic_load(counter) == revocations))
		*value = execute_atomic(opcode, word, *value, swap);
	leave(guard);
	return done ? COPY_DONE : COPY_STALE;
}

/* Leaves the text empty if the copying thread cannot be seen. */
static void read_task_file(const struct peer *peer, const struct guard *guard, const char *name,
			   char *text, size_t room)
{
	char path[64];

	if (peer->proc_fd >= 0)
		snprintf(path, sizeof(path), "task/%d/%s", guard->tid, name);
	else
		snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", peer->tables->proc_pid,
			 guard->tid, name);

	int fd = peer->sees_threads ? openat(peer->proc_fd, path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t length = fd < 0 ? 0 : read(fd, text, room - 1);

	text[length > 0 ? length : 0] = '\0';
	control_close_fds(&fd, 1);
}

/*
 * Whether the copy can do no more harm. A mapped one starts again after any time off its CPU. One
 * in the kernel may sleep on a page and then go on, but cannot be stopped or frozen there. A thread
 * that cannot be seen is taken to run.
 */
static bool has_stopped(const struct peer *peer, const struct guard *guard)
{
	char text[128];

	read_task_file(peer, guard, "stat", text, sizeof(text));

	const char *name_end = strrchr(text, ')');

	if (!name_end || !name_end[1] || !name_end[2] || name_end[2] == 'R')
		return false;
	if (!guard->in_kernel || strchr("TtZX", name_end[2]))
		return true;
	read_task_file(peer, guard, "wchan", text, sizeof(text));
	return strstr(text, "do_freezer_trap") || strstr(text, "refrigerator");
}

/* The thread that shows a process's death may end before the one that is copying. */
static bool has_gone(const struct peer *peer, const struct guard *guard)
{
	char text[8];

	if (tables_owner_lives(peer->tables))
		return false;
	read_task_file(peer, guard, "stat", text, sizeof(text));
	return !*text || poll(&(struct pollfd){ peer->socket.fd, 0, 0 }, 1, 0);
}

static void await_copy(struct peer *peer, struct guard *guard, uint32_t key)
{
	uint32_t call = atomic_load(&guard->calls), its_key = load_acquire(&guard->key);
	int cancel_state;

	if (call % 2 == 0 || call == load_relaxed(&guard->excused) ||
	    (key && its_key && its_key != key))
		return;
	/* Not the lengths: a list with only some of those cleared would shift the bytes. */
	for (uint32_t i = 0; !peer->is_self && i < GUARD_IOVECS; i++)
		__atomic_store_n(&guard->remote[i].iov_base, NULL, __ATOMIC_RELAXED);
	full_fence();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	for (uint64_t start_ns = clock_now_ns(); load_acquire(&guard->calls) == call;) {
		if (clock_now_ns() - start_ns < SPIN_NS)
			cpu_relax();
		else if (has_stopped(peer, guard) || has_gone(peer, guard))
			break;
		else
			usleep(50);
	}
	pthread_setcancelstate(cancel_state, NULL);
	store_relaxed(&guard->excused, call);
}

void guards_revoke(uint32_t key)
{
	atomic_fetch_add(&node.tables->revocations, 1);
	for_each_peer(peer) {
		for (uint32_t slot = 0; slot < side_slots_used(peer->theirs); slot++)
			await_copy(peer, &peer->theirs->guards[slot][WRITER], key);
		for (uint32_t slot = 0; slot < side_slots_used(peer->mine); slot++)
			await_copy(peer, &peer->mine->guards[slot][READER], key);
	}
}
