/* Starts, interrupts and joins the threads of flows. */
#include "perf/worker.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#define INTERRUPT SIGRTMIN
#define INTERRUPT_EVERY_NS (2 * NS_PER_MS)

static void on_interrupt(int number)
{
	(void)number;
}

static void *work(void *context)
{
	struct perf_worker *worker = context;
	struct perf_flow *flow = worker->flow;
	sigset_t interrupt;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, INTERRUPT);
	pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
	if (flow->leads)
		flow->first_ns = clock_now_ns();
	worker->error = flow->test->driver->run(flow);
	if (worker->error) {
		snprintf(worker->cause, sizeof(worker->cause), "%s%s",
			 flow->is_load ? "the load: " : "", perf_last_error());
		atomic_store_explicit(&worker->failed, true, memory_order_release);
		eventfd_write(flow->news_fd, 1);
	}
	return NULL;
}

int perf_worker_start(struct perf_worker *worker)
{
	const struct sigaction action = { .sa_handler = on_interrupt };
	uint64_t affinity = worker->flow->parameters.affinity;
	pthread_attr_t attributes;
	cpu_set_t cpus;
	int error;

	sigaction(INTERRUPT, &action, NULL);
	pthread_attr_init(&attributes);
	if (affinity) {
		CPU_ZERO(&cpus);
		CPU_SET(affinity - 1, &cpus);
		pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	}
	error = pthread_create(&worker->thread, &attributes, work, worker);
	pthread_attr_destroy(&attributes);
	worker->started = !error;
	return error ? fail(-error, "cannot start a thread: %s", strerror(error)) : 0;
}

void perf_worker_interrupt(struct perf_worker *worker)
{
	pthread_kill(worker->thread, INTERRUPT);
}

int perf_worker_error(struct perf_worker *worker)
{
	if (!atomic_load_explicit(&worker->failed, memory_order_acquire))
		return 0;
	return fail(worker->error, "%s", worker->cause);
}

/* A signal may come just before the call that it should end, so it is repeated. */
void perf_worker_join(struct perf_worker *worker)
{
	atomic_store_explicit(&worker->flow->order, PERF_LEAVE, memory_order_relaxed);
	while (worker->started) {
		struct timespec limit =
			timespec_from_ns(clock_read_ns(CLOCK_REALTIME) + INTERRUPT_EVERY_NS);

		perf_worker_interrupt(worker);
		worker->started = pthread_timedjoin_np(worker->thread, NULL, &limit) == ETIMEDOUT;
	}
}
