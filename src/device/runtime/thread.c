/* Starts the device's one thread, whose life stands for the node's. */
#include "device/runtime/thread.h"

#include "base/file.h"
#include "base/thread.h"
#include "device/core/node.h"
#include "device/core/progress.h"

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

static cpu_set_t first_affinity;
static pthread_key_t main_thread_key;
static _Atomic bool main_thread_has_ended;

static void note_end(void *unused __attribute__((unused)))
{
	store_relaxed(&main_thread_has_ended, true);
	node_lock();
	if (node.tables && node.tables->tid)
		progress_call();
	node_unlock();
}

void thread_watch_main(void)
{
	store_relaxed(&main_thread_has_ended, false);
	pthread_setspecific(main_thread_key, &main_thread_key);
}

static __attribute__((constructor)) void note_start(void)
{
	sched_getaffinity(0, sizeof(first_affinity), &first_affinity);
	if (!pthread_key_create(&main_thread_key, note_end))
		thread_watch_main();
}

bool thread_may_be_last(void)
{
	return load_relaxed(&main_thread_has_ended);
}

/* The main thread still counts when it has ended. */
bool thread_is_last(void)
{
	char status[4096];

	file_read_text("/proc/self/status", status, sizeof(status));
	return strstr(status, "\nThreads:\t2\n");
}

/*
 * Its maker may have pinned itself, or run in real time. From Linux 6.12 on, a thread with a short
 * slice preempts a spinning program when it wakes.
 */
static void choose_scheduling(void)
{
	int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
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

	sched_setaffinity(0, sizeof(first_affinity), &first_affinity);
	if (policy != SCHED_BATCH && policy != SCHED_IDLE)
		syscall(SYS_sched_setattr, 0, &attr, 0);
}

static void *thread_main(void *argument)
{
	struct launch *launch = argument;
	void (*body)(void) = launch->body;

	pthread_setname_np(pthread_self(), "adverb");
	enter_in_tables();
	choose_scheduling();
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
