/* A binary heap of the ids whose timers run, soonest first. */
#include "device/cm/timer.h"

#include "device/cm/exchange.h"
#include "device/cm/host.h"

static struct cm_id *heap[1 + CM_MAX_IDS + CM_MAX_ORPHANS]; /* from place 1 */
static uint32_t count;
static uint64_t alarm_ns;

static void put(struct cm_id *id, uint32_t place)
{
	heap[place] = id;
	id->timer_place = place;
}

static void sift(struct cm_id *id, uint32_t place)
{
	for (; place > 1 && heap[place / 2]->due_ns > id->due_ns; place /= 2)
		put(heap[place / 2], place);
	for (uint32_t child = place * 2; child <= count; place = child, child *= 2) {
		child += child < count && heap[child + 1]->due_ns < heap[child]->due_ns;
		if (heap[child]->due_ns >= id->due_ns)
			break;
		put(heap[child], place);
	}
	put(id, place);
}

static void update_alarm(void)
{
	uint64_t due_ns = count ? heap[1]->due_ns : 0;

	if (due_ns != alarm_ns)
		host_set_alarm(due_ns);
	alarm_ns = due_ns;
}

void timer_set(struct cm_id *id, uint64_t due_ns)
{
	id->due_ns = due_ns;
	sift(id, id->timer_place ? id->timer_place : ++count);
	update_alarm();
}

void timer_cancel(struct cm_id *id)
{
	if (!id->timer_place)
		return;

	struct cm_id *last = heap[count];

	heap[count--] = NULL;
	if (last != id)
		sift(last, id->timer_place);
	id->timer_place = 0;
	update_alarm();
}

void timers_run(void)
{
	uint64_t now_ns = host_now_ns();

	while (count && heap[1]->due_ns <= now_ns) {
		struct cm_id *id = heap[1];

		timer_cancel(id);
		exchange_expire(id);
	}
}
