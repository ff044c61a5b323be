/* Who reads a link's sockets. */
#include "device/core/receiver.h"

#include "base/clock.h"

#define RECENT_NS (20 * NS_PER_MS)
#define THREAD_BATCHES 2
#define QUIET_PER_GAP 16U
#define LONGEST_GAP_NS (10 * NS_PER_US)
#define EARNEST_POLLS 4U
/* A program that has not polled for this long has left packets waiting. */
#define NEGLECT_NS (150 * NS_PER_US)
#define DOZE_NS (400 * NS_PER_US)
#define HABIT_DOZES 3U
#define FIRST_DISTRUST_NS (2 * NS_PER_MS)
#define LONGEST_DISTRUST_NS (256 * NS_PER_MS)

static void note_readable(struct watcher *socket)
{
	container_of(socket, struct receiver, socket)->readable = true;
	progress_defer(COMMON_SHARD);
	progress_note_demand();
}

int receiver_open(struct receiver *receiver, int fd, bool (*read)(uint64_t *now_ns))
{
	*receiver = (struct receiver){ { fd, note_readable }, read, .watched = true };

	int error = progress_watch(&receiver->socket);

	if (error)
		receiver_close(receiver);
	else
		store_relaxed(&COMMON_SHARD->has_sockets, true);
	return error;
}

void receiver_close(struct receiver *receiver)
{
	if (receiver->watched)
		progress_unwatch(&receiver->socket);
	*receiver = (struct receiver){ .socket.fd = -1 };
}

static void set_watched(struct receiver *receiver, bool watch)
{
	if (receiver->socket.fd < 0 || watch == receiver->watched)
		return;
	if (watch)
		receiver->watched = !progress_watch(&receiver->socket);
	else
		progress_unwatch(&receiver->socket);
	receiver->watched &= watch;
}

void receiver_attend(struct receiver *receiver, bool program_polls)
{
	set_watched(receiver, !program_polls || !receiver->busy ||
				      clock_now_ns() < receiver->distrust_until_ns);
}

/* Some programs poll and then spin on memory, and each packet for those would wait a tick. */
static void distrust_program(struct receiver *receiver, uint64_t now_ns)
{
	bool again = now_ns <
		     receiver->distrust_until_ns + receiver->distrust_ns + 2 * FIRST_DISTRUST_NS;

	receiver->distrust_ns =
		again ? min_u64(4 * receiver->distrust_ns, LONGEST_DISTRUST_NS) : FIRST_DISTRUST_NS;
	receiver->distrust_until_ns = now_ns + receiver->distrust_ns;
	set_watched(receiver, true);
}

/*
 * Even a distrusted program whose polls are empty will go on until a packet comes. The thread that
 * this woke would take the CPU from it, and then wait for its lock.
 */
static void follow_distrusted_program(struct receiver *receiver, bool received, uint64_t *now_ns)
{
	receiver->empty_polls = received ? 0 : receiver->empty_polls + 1;
	if (receiver->empty_polls == EARNEST_POLLS) {
		set_watched(receiver, false);
	} else if (received && !receiver->watched) {
		receiver->read(now_ns);
		set_watched(receiver, true);
	}
}

/* A program that sleeps between its polls would move one batch for each. */
static void note_poll(struct receiver *receiver, bool received, uint64_t *now_ns)
{
	bool dozed = *now_ns - receiver->program_poll_ns > DOZE_NS;

	receiver->dozes = dozed ? receiver->dozes + 1 : 0;
	if (unlikely(dozed))
		receiver->empty_polls = 0;
	if (unlikely(receiver->dozes >= HABIT_DOZES) && !receiver->watched)
		distrust_program(receiver, *now_ns);
	else if (unlikely(*now_ns < receiver->distrust_until_ns))
		follow_distrusted_program(receiver, received, now_ns);
	receiver->program_poll_ns = *now_ns;
}

/*
 * Some programs poll between small steps of their work, and each empty read is a system call. So
 * reads thin out while nothing comes, which lengthens a wait by a small share of itself.
 */
static bool can_spare_read(const struct receiver *receiver)
{
	uint64_t quiet_ns = receiver->program_poll_ns - receiver->traffic_ns;

	return !receiver->stirred && !receiver->readable &&
	       receiver->program_poll_ns > receiver->traffic_ns &&
	       clock_now_ns() - receiver->program_poll_ns <
		       min_u64(quiet_ns / QUIET_PER_GAP, LONGEST_GAP_NS);
}

bool receiver_poll(struct receiver *receiver, bool by_program, bool *more)
{
	uint64_t now_ns;
	int batches = 0;

	if (!receiver->busy && !receiver->readable)
		return false;
	if (by_program && can_spare_read(receiver)) {
		*more = true;
		return false;
	}
	while (batches < (by_program ? 1 : THREAD_BATCHES) && receiver->read(&now_ns))
		batches++;
	receiver->readable = false;
	if (by_program)
		note_poll(receiver, batches, &now_ns);
	else if (batches && !receiver->watched && now_ns - receiver->program_poll_ns > NEGLECT_NS)
		distrust_program(receiver, now_ns);
	if (receiver->stirred) {
		receiver->stirred = false;
		receiver->traffic_ns = now_ns;
	}
	*more = receiver->busy = now_ns - receiver->traffic_ns < RECENT_NS;
	if (!receiver->busy)
		set_watched(receiver, true);
	return batches;
}
