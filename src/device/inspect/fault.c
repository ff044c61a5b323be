/* Dropping, duplicating, reordering, corrupting and delaying packets on purpose. */

#include "base/clock.h"
#include "base/scan.h"
#include "base/settings.h"
#include "device/core/node.h"
#include "device/core/progress.h"
#include "device/inspect/internal.h"
#include "device/verbs/sharding.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* A reordered packet is held for up to this long, while others pass it. */
#define REORDER_NS (200 * NS_PER_US)
#define MAX_HELD_BYTES (256 * MIB) /* past that they are lost, as from a router's full queue */

struct held {
	struct list link;
	uint64_t due_ns, damage;
	fault_sender *send;
	size_t bytes;
	_Alignas(16) char item[];
};

bool faults_are_set;
struct fault_spec faults;
static uint64_t random_state;
static struct list queue = { &queue, &queue }; /* in the order in which they are due */
static size_t held_bytes;

static bool take_up(const struct fault_spec *spec)
{
	faults = *spec;
	if (!faults.has_seed)
		faults.seed = clock_now_ns();
	random_state = faults.seed;
	faults_are_set = faults.drop || faults.duplicate || faults.reorder || faults.corrupt ||
			 faults.delay_ns || faults.rule_count;
	fault_rules_start();
	return faults.rule_count || faults.lag_ns;
}

bool faults_configure(void)
{
	const char *text = setting_value(SETTING_FAULT);
	struct fault_spec spec;

	return text && fault_spec_parse(text, &spec) && take_up(&spec);
}

static int replace_faults(const char *text)
{
	struct fault_spec spec;

	if (!fault_spec_parse(text, &spec))
		return EINVAL;

	for_each_shard(shard)
		shard_make_common(load_relaxed(&shard->leader));

	int error = take_up(&spec) ? inspect_enable(INSPECT_FAULTS) : 0;

	faults_attend();
	return error;
}

int fault_serve_caller(int socket)
{
	char message[sizeof(FAULT_GREETING) + MAX_FAULT_TEXT + 1] = "";
	const char *text = message;

	if (recv(socket, message, sizeof(message) - 1, MSG_DONTWAIT | MSG_PEEK) < 0)
		return errno == EAGAIN ? EAGAIN : 0;
	if (!scan_word(&text, FAULT_GREETING))
		return 0;
	recv(socket, NULL, 0, MSG_DONTWAIT);
	send(socket, &(uint8_t){ (uint8_t)replace_faults(text) }, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	return EPIPE;
}

/* SplitMix64. */
uint64_t fault_random(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15U;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
	z = (z ^ z >> 27) * 0x94d049bb133111ebU;
	return z ^ z >> 31;
}

static bool happens(uint32_t parts_per_billion)
{
	return parts_per_billion && fault_random(&random_state) % FAULT_CERTAIN < parts_per_billion;
}

bool fault_roll(struct fate *fate)
{
	*fate = (struct fate){ .copies = ports_are_down || happens(faults.drop)
						 ? 0
						 : 1 + happens(faults.duplicate) };
	if (happens(faults.corrupt))
		fate->damage = fault_random(&random_state) | UINT64_C(1) << 63;
	fate->delay_ns =
		faults.delay_ns +
		(happens(faults.reorder) ? 1 + fault_random(&random_state) % REORDER_NS : 0);
	return fate->copies != 1 || fate->damage || fate->delay_ns;
}

static void hold(const struct fate *fate, fault_sender *send, const void *item, size_t bytes)
{
	struct held *held = held_bytes < MAX_HELD_BYTES ? malloc(sizeof(*held) + bytes) : NULL;
	struct list *later = &queue;

	if (!held)
		return;
	*held = (struct held){ .due_ns = clock_now_ns() + fate->delay_ns,
			       .damage = fate->damage,
			       .send = send,
			       .bytes = bytes };
	memcpy(held->item, item, bytes);
	held_bytes += bytes;
	while (later->prev != &queue &&
	       container_of(later->prev, struct held, link)->due_ns > held->due_ns)
		later = later->prev;
	list_append(later, &held->link);
	progress_defer(COMMON_SHARD);
}

void fault_carry_out(const struct fate *fate, fault_sender *send, const void *item, size_t bytes)
{
	for (uint32_t i = 0; i < fate->copies; i++)
		if (fate->delay_ns)
			hold(fate, send, item, bytes);
		else
			send(item, fate->damage);
}

static void discard(struct held *held)
{
	list_remove(&held->link);
	held_bytes -= held->bytes;
	free(held);
}

bool faults_release(bool *moved)
{
	if (likely(list_empty(&queue)))
		return false;

	uint64_t now_ns = clock_now_ns();

	list_for_each(link, &queue) {
		struct held *held = container_of(link, struct held, link);

		if (held->due_ns > now_ns)
			return true;
		held->send(held->item, held->damage);
		discard(held);
		*moved = true;
	}
	return false;
}

void faults_forget(void)
{
	list_for_each(link, &queue)
		discard(container_of(link, struct held, link));
}
