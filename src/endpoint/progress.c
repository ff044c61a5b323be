/* Who moves a domain's traffic: any thread that polls or waits, and else the domain's own. */
#include <limits.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "endpoint/domain.h"

#define ENGINE_FDS_MAX 4
#define POLLS_PER_CLOCK 64
#define STAND_IN_AFTER_NS (4 * NS_PER_MS)

#define for_each_endpoint(endpoint, domain)                                             \
	for (struct adv_endpoint *endpoint =                                            \
		     container_of((domain)->endpoints.next, struct adv_endpoint, node); \
	     &endpoint->node != &(domain)->endpoints;                                   \
	     endpoint = container_of(endpoint->node.next, struct adv_endpoint, node))

/* False if a signal ended it. */
static bool futex_sleep(_Atomic uint32_t *word, uint32_t value, uint64_t timeout_ns)
{
	const struct timespec timeout = timespec_from_ns(timeout_ns);

	return !syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &timeout, NULL, 0) ||
	       errno != EINTR;
}

static void futex_raise(_Atomic uint32_t *word)
{
	atomic_fetch_add(word, 1);
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void domain_announce(struct adv_domain *domain)
{
	list_for_each(node, &domain->beacons) {
		struct beacon *beacon = container_of(node, struct beacon, node);
		bool readable = beacon->has_news(beacon);
		eventfd_t count;

		if (readable && !beacon->readable)
			eventfd_write(beacon->fd, 1);
		if (!readable && beacon->readable)
			eventfd_read(beacon->fd, &count);
		beacon->readable = readable;
	}
	if (!domain->changed)
		return;
	domain->changed = false;
	if (domain->watched && !domain->bell_rung) {
		domain->bell_rung = true;
		eventfd_write(domain->bell_fd, 1);
	}
	if (domain->followers)
		futex_raise(&domain->news);
}

/* What follows a pass of the engine that handled `count` things, or failed. */
static inline bool finish_pass(struct adv_domain *domain, int count)
{
	for_each_endpoint(endpoint, domain)
	{
		if (unlikely(count < 0))
			port_fail(&endpoint->port, -EIO, adv_last_error());
		if (!protocol_wants_flush(&endpoint->protocol))
			continue;
		domain->changed |= endpoint->protocol.retry_blocked;
		protocol_flush(&endpoint->protocol);
	}
	if (count)
		domain->changed = true;
	return count > 0;
}

static inline int poll_rings(struct adv_domain *domain)
{
	uint32_t count = 0;

	for_each_endpoint(endpoint, domain)
	{
		count += protocol_poll_rings(&endpoint->protocol);
	}
	return (int)count;
}

/* What a ring brings does not wait for the engine's pass, which is never left out twice running. */
static inline bool pass(struct adv_domain *domain)
{
	int count = poll_rings(domain);

	domain->skipped = count && !domain->skipped;
	if (!domain->skipped)
		count = adv_engine_spin(domain->engine, 1) ?: count;
	return finish_pass(domain, count);
}

/* With the engine's timers and events. */
static bool pass_fully(struct adv_domain *domain)
{
	int count = poll_rings(domain);

	return finish_pass(domain, adv_engine_poll(domain->engine) ?: count);
}

static bool leave_rings(struct adv_domain *domain)
{
	bool told = false;

	for_each_endpoint(endpoint, domain)
	{
		told |= protocol_leave_rings(&endpoint->protocol);
	}
	return told;
}

/* Returns when it is next needed. */
static uint64_t tick(struct adv_domain *domain, uint64_t now_ns)
{
	uint64_t next_ns = UINT64_MAX;

	for_each_endpoint(endpoint, domain)
	{
		struct protocol *protocol = &endpoint->protocol;

		if (protocol_deadline_ns(protocol) <= now_ns) {
			protocol_tick(protocol, now_ns);
			protocol_flush(protocol);
			domain->changed = true;
		}
		next_ns = min_u64(next_ns, protocol_deadline_ns(protocol));
	}
	return next_ns;
}

static inline void note_visit(struct adv_domain *domain)
{
	atomic_store_explicit(&domain->visits,
			      atomic_load_explicit(&domain->visits, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

static __attribute__((noinline)) void poll_with_clock(struct adv_domain *domain)
{
	domain->polls = 0;
	atomic_store_explicit(&domain->overdue, false, memory_order_relaxed);
	pass_fully(domain);
	tick(domain, clock_now_ns());
}

/* A poll that found something is in a hurry, so the timers mostly wait for one that did not. */
void domain_poll(struct adv_domain *domain)
{
	bool traffic = pass(domain);

	note_visit(domain);
	if (unlikely(++domain->polls >= (traffic ? 2 : 1) * POLLS_PER_CLOCK ||
		     atomic_load_explicit(&domain->overdue, memory_order_relaxed)))
		poll_with_clock(domain);
}

static bool follow(struct adv_domain *domain, uint64_t timeout_ns)
{
	uint32_t news;
	bool undisturbed;

	domain_announce(domain);
	news = atomic_load(&domain->news);
	domain->followers++;
	domain->audience++;
	biased_lock_drop(&domain->lock);
	undisturbed = futex_sleep(&domain->news, news, timeout_ns);
	domain_enter(domain);
	domain->audience--;
	domain->followers--;
	return undisturbed;
}

static bool watch(struct adv_domain *domain, uint64_t timeout_ns)
{
	struct pollfd fds[1 + ENGINE_FDS_MAX] = { { .fd = domain->bell_fd, .events = POLLIN } };
	struct timespec timeout;
	int count = adv_engine_begin_sleep(domain->engine, fds + 1, ENGINE_FDS_MAX, &timeout_ns);
	bool undisturbed;
	eventfd_t rings;

	if (count <= 0) {
		finish_pass(domain, count ?: 1);
		return true;
	}
	timeout = timespec_from_ns(timeout_ns);
	domain_announce(domain);
	domain->watched = true;
	domain->audience++;
	biased_lock_drop(&domain->lock);
	undisturbed = ppoll(fds, 1 + (nfds_t)count, &timeout, NULL) >= 0 || errno != EINTR;
	domain_enter(domain);
	domain->audience--;
	domain->watched = false;
	if (domain->bell_rung)
		eventfd_read(domain->bell_fd, &rings);
	domain->bell_rung = false;
	finish_pass(domain, adv_engine_end_sleep(domain->engine, fds + 1));
	return undisturbed;
}

static int wait_as(struct adv_domain *domain, bool program, uint64_t timeout_ns,
		   bool (*is_over)(void *subject), void *subject)
{
	uint64_t spin_ns = program ? domain->spin_ns : 0, deadline_ns = 0, spin_until_ns = 0;

	for (bool undisturbed = true;;) {
		bool traffic = false;
		uint64_t now_ns, next_ns;

		/* What waits for a flush must not wait for all those polls. */
		finish_pass(domain, 0);
		for (uint32_t i = 0; spin_ns && !traffic && i < POLLS_PER_CLOCK; i++)
			traffic = pass(domain);
		if (program)
			note_visit(domain);
		if (is_over(subject) && ++domain->polls < POLLS_PER_CLOCK)
			return 0;
		domain->polls = 0;
		traffic |= pass_fully(domain);
		now_ns = clock_now_ns();
		next_ns = tick(domain, now_ns);
		if (is_over(subject))
			return 0;
		if (traffic || !deadline_ns)
			spin_until_ns = now_ns + spin_ns;
		deadline_ns = deadline_ns ?: now_ns + timeout_ns;
		if (!undisturbed || now_ns >= deadline_ns)
			return undisturbed ? -ETIMEDOUT : -EINTR;
		if (traffic || now_ns < spin_until_ns) {
			domain_leave(domain);
			domain_enter(domain);
		} else if (domain->watched) {
			undisturbed = follow(domain, deadline_ns - now_ns);
		} else if (!leave_rings(domain)) {
			undisturbed = watch(domain, min_u64(deadline_ns, max_u64(next_ns, now_ns)) -
							    now_ns);
		}
	}
}

int domain_wait(struct adv_domain *domain, uint64_t timeout_ns, bool (*is_over)(void *subject),
		void *subject)
{
	int error = wait_as(domain, true, timeout_ns, is_over, subject);

	/* A follower may have to watch now. */
	domain->changed = true;
	if (error)
		error_set_literal(error == -EINTR ? "a signal ended the wait"
						  : "the time-out passed, and nothing had come");
	return error;
}

struct absence {
	struct adv_domain *domain;
	uint32_t visits;
};

static bool has_returned(void *subject)
{
	const struct absence *absence = subject;

	return absence->domain->visits != absence->visits || absence->domain->stopping;
}

void *domain_stand_in(void *argument)
{
	struct adv_domain *domain = argument;
	uint32_t obeyed = 0;

	pthread_setname_np(pthread_self(), "adverb-domain");
	while (!domain->stopping) {
		struct absence absence = { domain, domain->visits };

		futex_sleep(&domain->summons, obeyed, STAND_IN_AFTER_NS);
		/* A program that polls seldom must not take as many polls to come to the timers. */
		atomic_store_explicit(&domain->overdue, true, memory_order_relaxed);
		if (domain->summons == obeyed && has_returned(&absence))
			continue;
		obeyed = domain->summons;
		domain_enter(domain);
		absence.visits = domain->visits;
		while (wait_as(domain, false, ADV_TIMEOUT_MAX, has_returned, &absence))
			continue;
		domain->changed = true;
		domain_leave(domain);
	}
	return NULL;
}

void adv_domain_hand_over(struct adv_domain *domain)
{
	futex_raise(&domain->summons);
}
