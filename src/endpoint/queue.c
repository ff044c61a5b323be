/* Queues of results, and counters. */
#include <sys/eventfd.h>

#include "common/options.h"
#include "endpoint/domain.h"

static int beacon_fd(struct adv_domain *domain, struct beacon *beacon)
{
	int fd;

	domain_enter(domain);
	if (beacon->fd < 0 && (beacon->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0) {
		list_append(&domain->beacons, &beacon->node);
		domain->audience++;
	}
	fd = beacon->fd >= 0 ? beacon->fd : fail_errno("cannot make an eventfd");
	domain_leave(domain);
	return fd;
}

static bool holds_a_result(const struct beacon *beacon)
{
	return results_first(&container_of(beacon, struct adv_queue, beacon)->results);
}

int adv_queue_create(struct adv_domain *domain, struct adv_queue **result)
{
	struct adv_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return fail_no_memory();
	*queue = (struct adv_queue){ .domain = domain, .beacon = { holds_a_result, .fd = -1 } };
	domain_adopt(domain);
	*result = queue;
	return 0;
}

int adv_queue_destroy(struct adv_queue *queue)
{
	int error = queue ? domain_disown(queue->domain, &queue->users, &queue->beacon) : 0;

	if (!queue || error)
		return error;
	free(queue->results.ring);
	free(queue);
	return 0;
}

struct reading {
	const struct adv_queue *queue;
	uint32_t wakes;
};

static bool has_news(void *subject)
{
	const struct reading *reading = subject;

	return results_first(&reading->queue->results) || reading->queue->wakes != reading->wakes;
}

static __attribute__((noinline)) int await_result(struct adv_queue *queue, uint64_t timeout_ns)
{
	int error = timeout_check(timeout_ns);

	if (error)
		return error;
	if (!queue->wake_pending) {
		queue->waiters++;
		error = domain_wait(queue->domain, timeout_ns, has_news,
				    &(struct reading){ queue, queue->wakes });
		queue->waiters--;
		if (error || results_first(&queue->results))
			return error;
	}
	queue->wake_pending = false;
	error_set_literal("adv_queue_wake() ended the wait");
	return -EINTR;
}

int adv_queue_read(struct adv_queue *queue, struct adv_result *results, uint32_t count,
		   uint64_t timeout_ns)
{
	struct adv_domain *domain = queue->domain;
	const struct adv_result *first;
	int taken = 0, error = 0;

	domain_enter(domain);
	if (!results_first(&queue->results) || !count) {
		if (timeout_ns)
			error = await_result(queue, timeout_ns);
		else
			domain_poll(domain);
	}
	while (!error && (first = results_first(&queue->results))) {
		if (unlikely(first->error) && !taken) {
			error_set_literal(adv_result_explain(first->error));
			error = -EIO;
		}
		if (first->error || (uint32_t)taken == count)
			break;
		results[taken++] = *first;
		results_drop_first(&queue->results);
	}
	domain_leave(domain);
	return error ?: taken;
}

uint32_t adv_queue_count(struct adv_queue *queue)
{
	uint32_t count;

	domain_enter(queue->domain);
	domain_poll(queue->domain);
	count = queue->results.tail - queue->results.head;
	domain_leave(queue->domain);
	return count;
}

int adv_queue_read_failure(struct adv_queue *queue, struct adv_result *result)
{
	const struct adv_result *first;
	bool failed;

	domain_enter(queue->domain);
	first = results_first(&queue->results);
	failed = first && first->error;
	if (failed) {
		*result = *first;
		results_drop_first(&queue->results);
	}
	domain_leave(queue->domain);
	return failed ? 0 : fail(-EAGAIN, "the queue's next result is not a failure");
}

void adv_queue_wake(struct adv_queue *queue)
{
	domain_enter(queue->domain);
	queue->wakes++;
	queue->wake_pending = !queue->waiters;
	queue->domain->changed = true;
	domain_leave(queue->domain);
}

int adv_queue_fd(struct adv_queue *queue)
{
	return beacon_fd(queue->domain, &queue->beacon);
}

static bool has_changed(const struct beacon *beacon)
{
	const struct adv_counter *counter = container_of(beacon, struct adv_counter, beacon);

	return counter->counts.successes != counter->known.successes ||
	       counter->counts.failures != counter->known.failures;
}

int adv_counter_create(struct adv_domain *domain, struct adv_counter **result)
{
	struct adv_counter *counter = malloc(sizeof(*counter));

	if (!counter)
		return fail_no_memory();
	*counter = (struct adv_counter){ .domain = domain, .beacon = { has_changed, .fd = -1 } };
	domain_adopt(domain);
	*result = counter;
	return 0;
}

int adv_counter_destroy(struct adv_counter *counter)
{
	int error = counter ? domain_disown(counter->domain, &counter->users, &counter->beacon) : 0;

	if (!error)
		free(counter);
	return error;
}

struct adv_counts adv_counter_read(struct adv_counter *counter)
{
	struct adv_counts counts;

	domain_enter(counter->domain);
	domain_poll(counter->domain);
	counts = counter->known = counter->counts;
	domain_leave(counter->domain);
	return counts;
}

int adv_counter_fd(struct adv_counter *counter)
{
	return beacon_fd(counter->domain, &counter->beacon);
}

int adv_counter_change(struct adv_counter *counter, enum adv_counter_change change, uint64_t value)
{
	uint64_t *count =
		change >= ADV_ADD_FAILURES ? &counter->counts.failures : &counter->counts.successes;

	if ((uint32_t)change > ADV_SET_FAILURES)
		return fail(-EINVAL, "a counter has no change number %u", change);
	domain_enter(counter->domain);
	*count = value + (change == ADV_ADD_SUCCESSES || change == ADV_ADD_FAILURES ? *count : 0);
	counter->domain->changed = true;
	domain_leave(counter->domain);
	return 0;
}

struct threshold {
	const struct adv_counts *counts;
	uint64_t successes, known_failures;
};

static bool is_reached(void *subject)
{
	const struct threshold *threshold = subject;

	return threshold->counts->successes >= threshold->successes ||
	       threshold->counts->failures != threshold->known_failures;
}

int adv_counter_wait(struct adv_counter *counter, uint64_t successes, uint64_t timeout_ns)
{
	struct threshold threshold = { &counter->counts, successes, 0 };
	int error = timeout_check(timeout_ns);

	if (error)
		return error;
	domain_enter(counter->domain);
	threshold.known_failures = counter->known.failures;
	if (!is_reached(&threshold))
		error = domain_wait(counter->domain, timeout_ns, is_reached, &threshold);
	if (!error)
		counter->known.successes = counter->counts.successes;
	if (!error && counter->counts.successes < successes) {
		counter->known.failures = counter->counts.failures;
		error = fail(-EIO, "an operation that the counter counts has failed");
	}
	domain_leave(counter->domain);
	return error;
}
