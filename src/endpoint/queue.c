/* Queues of results, and counters. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "endpoint/domain.h"
#include "engine/options.h"

const char *adv_result_explain(int error)
{
	static const struct {
		int error;
		const char *text;
	} texts[] = {
		{ 0, "it succeeded" },
		{ -EMSGSIZE, "the message was longer than the receive; post a larger one" },
		{ -ECANCELED, "the receive was cancelled" },
		{ -ENOMSG, "no waiting message matches" },
		{ -EHOSTUNREACH,
		  "the peer was silent for too long: it has ended or is stopped, its "
		  "device cannot be reached from this one (adv0 reaches one host only), or the "
		  "path drops packets as long as the MTU" },
		{ -ECONNRESET, "the peer has closed its endpoint, restarted, or given up on us" },
		{ -EPROTONOSUPPORT,
		  "the peer speaks another version; use one release at both ends" },
		{ -EPROTO, "the peer broke the protocol" },
		{ -ENOKEY, "the peer has no region with that key" },
		{ -ERANGE, "the span does not lie within the peer's region" },
		{ -EACCES, "the peer's region does not allow that, or was destroyed meanwhile" },
		{ -EINVAL, "the target of the atomic is not aligned to its size" },
		{ -ENOBUFS,
		  "too many results are unread; read the queue, and post the receive again" },
		{ -ENOMEM, "memory ran out" },
		{ -EIO, "the device has failed; the next call on the endpoint says how" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i].error == error)
			return texts[i].text;
	return "this is no error of an endpoint";
}

int adv_queue_create(struct adv_domain *domain, struct adv_queue **result)
{
	struct adv_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return fail_no_memory();
	*queue = (struct adv_queue){ .domain = domain, .fd = -1 };
	list_init(&queue->node);
	domain_adopt(domain);
	*result = queue;
	return 0;
}

int adv_queue_destroy(struct adv_queue *queue)
{
	int error = queue ? domain_disown(queue->domain, &queue->users, &queue->node) : 0;

	if (!queue || error)
		return error;
	if (queue->fd >= 0)
		close(queue->fd);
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
	struct adv_domain *domain = queue->domain;
	int fd;

	domain_enter(domain);
	if (queue->fd < 0 && (queue->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0) {
		list_append(&domain->queues_with_fds, &queue->node);
		domain->audience++;
	}
	fd = queue->fd >= 0 ? queue->fd : fail_errno("cannot make the queue's eventfd");
	domain_leave(domain);
	return fd;
}

int adv_counter_create(struct adv_domain *domain, struct adv_counter **result)
{
	struct adv_counter *counter = malloc(sizeof(*counter));

	if (!counter)
		return fail_no_memory();
	*counter = (struct adv_counter){ .domain = domain };
	domain_adopt(domain);
	*result = counter;
	return 0;
}

int adv_counter_destroy(struct adv_counter *counter)
{
	int error = counter ? domain_disown(counter->domain, &counter->users, NULL) : 0;

	if (!error)
		free(counter);
	return error;
}

struct adv_counts adv_counter_read(struct adv_counter *counter)
{
	struct adv_counts counts;

	domain_enter(counter->domain);
	domain_poll(counter->domain);
	counts = counter->counts;
	counter->known_failures = counts.failures;
	domain_leave(counter->domain);
	return counts;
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
	threshold.known_failures = counter->known_failures;
	if (!is_reached(&threshold))
		error = domain_wait(counter->domain, timeout_ns, is_reached, &threshold);
	if (!error && counter->counts.successes < successes) {
		counter->known_failures = counter->counts.failures;
		error = fail(-EIO, "an operation that the counter counts has failed");
	}
	domain_leave(counter->domain);
	return error;
}
