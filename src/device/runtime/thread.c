/* Starts the device's one thread, whose life stands for the node's. */
#include "device/runtime/thread.h"

#include "base/thread.h"
#include "device/core/node.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

struct launch {
	void (*body)(void);
	sem_t started;
};

/*
 * The kernel marks a robust futex when its thread ends. That happens at exit and SIGKILL, and
 * during exec before the new program has any memory, whoever still holds our descriptors.
 */
static void enter_in_tables(void)
{
	static struct robust_list_head head;
	static struct robust_list entry;

	node.tables->pid = getpid();
	node.tables->tid = gettid();
	store_relaxed(&node.tables->life, (uint32_t)node.tables->tid);
	entry.next = &head.list;
	head = (struct robust_list_head){
		.list.next = &entry,
		.futex_offset = (long)((uintptr_t)&node.tables->life - (uintptr_t)&entry),
	};
	syscall(SYS_set_robust_list, &head, sizeof(head));
}

/* From Linux 6.12 on, a thread with a short slice preempts a spinning program when it wakes. */
static void ask_for_short_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attr = { .size = sizeof(attr),
		   .policy = SCHED_OTHER,
		   .nice = getpriority(PRIO_PROCESS, 0),
		   .runtime_ns = 100 * NS_PER_US };

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &attr, 0);
}

static void *thread_main(void *argument)
{
	struct launch *launch = argument;
	void (*body)(void) = launch->body;

	pthread_setname_np(pthread_self(), "adverb");
	enter_in_tables();
	ask_for_short_slices();
	sem_post(&launch->started);
	body();
	return NULL;
}

int thread_start(pthread_t *thread, void (*body)(void))
{
	struct launch launch = { .body = body };

	sem_init(&launch.started, 0, 0);

	int error = thread_spawn(thread, thread_main, &launch);

	while (!error && sem_wait(&launch.started))
		;
	sem_destroy(&launch.started);
	return error;
}
