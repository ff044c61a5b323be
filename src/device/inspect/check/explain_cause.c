/* The words for each cause that a check of a key, a range or a receive can have. */
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"

#include <inttypes.h>

static uint64_t distance(const struct shared_mr *mr, uint64_t address)
{
	if (address < mr->iova)
		return mr->iova - address;
	return address - mr->iova < mr->length ? 0 : address - mr->iova - mr->length + 1;
}

/* A peer's table has no index, so all of it is read. */
static struct shared_mr *nearest_region(struct tables *tables, uint64_t address)
{
	bool own = tables == node.tables;
	uint32_t first = own ? node.mrs.base : 0, count = own ? node.mrs.window : MAX_MR;
	struct shared_mr *nearest = NULL;

	for (uint32_t i = 0; i < count; i++) {
		struct shared_mr *mr = &tables->mrs[(first + i) % MAX_MR];

		if (load_acquire(&mr->key) &&
		    (!nearest || distance(mr, address) < distance(nearest, address)))
			nearest = mr;
	}
	return nearest;
}

static bool explain_key(struct reason *reason, struct tables *tables, const char *name,
			const struct ibv_sge *range)
{
	struct shared_mr *nearest = nearest_region(tables, range->addr);
	uint32_t key = nearest ? load_relaxed(&nearest->key) : 0;

	say(reason, "%s %#x names no region", name, range->lkey);
	if (!nearest)
		return say(reason, ", and there is none: it may have been deregistered");
	if (range->lkey == __builtin_bswap32(key))
		return say(reason, ", but %#x does, which is the same in the other byte order",
			   key);
	if (!distance(nearest, range->addr))
		return say(reason, "; the address %#" PRIx64 " lies in the region with key %#x",
			   range->addr, key);
	return say(reason,
		   ", and none holds the address %#" PRIx64 "; the nearest has key %#x and %" PRIu64
		   " bytes at %#" PRIx64,
		   range->addr, key, nearest->length, nearest->iova);
}

static bool explain_bounds(struct reason *reason, const struct shared_mr *mr, const char *name,
			   const struct ibv_sge *range)
{
	say(reason,
	    "%s %#x covers %" PRIu64 " bytes at %#" PRIx64 ", and the %u bytes at %#" PRIx64, name,
	    range->lkey, mr->length, mr->iova, range->length, range->addr);
	if (!distance(mr, range->addr))
		return say(reason, " end %" PRIu64 " beyond them",
			   range->addr + range->length - mr->iova - mr->length);
	if (!distance(mr, __builtin_bswap64(range->addr)))
		return say(reason, " would be among them in the other byte order");
	if (range->addr < mr->length)
		return say(reason, " lie outside; an address is absolute, not an offset");
	if (range->addr >> 32 == 0 && range->addr - (uint32_t)mr->iova < mr->length)
		return say(reason, " lie outside; the address seems to be cut to 32 bits");
	return say(reason, " lie outside");
}

static bool explain_window_key(struct reason *reason, const struct shared_mr *window, uint32_t key)
{
	if (!load_acquire(&window->key))
		return say(reason, "rkey %#x names no region, and no window that is bound", key);
	return say(reason, "rkey %#x is out of date: its window is now bound as %#x", key,
		   load_relaxed(&window->key));
}

static bool say_key_fault(struct reason *reason)
{
	struct tables *tables = evidence.tables;
	uint32_t key = evidence.range.lkey, swapped = __builtin_bswap32(key);
	bool is_remote = evidence.access & ~(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	/* A region's key in the wrong byte order may look like a window's. */
	bool is_window = is_remote && is_window_key(key) &&
			 load_acquire(&mr_of_key(tables, swapped)->key) != swapped;
	const struct shared_mr *mr =
		is_window ? &mw_of_key(tables, key)->range : mr_of_key(tables, key);
	const char *name = is_remote ? "rkey" : "lkey", *holder = is_window ? "window" : "region";

	switch (evidence.fault) {
	case KEY_OTHER_PD:
		return say(reason, "the %s of %s %#x is in another PD than the queue that uses it",
			   holder, name, key);
	case KEY_LACKS_RIGHT:
		return say(reason, "the %s of %s %#x lacks %s; it has %s", holder, name, key,
			   access_names(evidence.access & ~mr->access).text,
			   access_names(mr->access & ~IBV_ACCESS_OPTIONAL_RANGE).text);
	case KEY_OUT_OF_BOUNDS:
		return explain_bounds(reason, mr, name, &evidence.range);
	case KEY_OTHER_QP:
		return say(reason,
			   "the window of rkey %#x is of type 2, and was bound by another QP", key);
	default:
		return is_window ? explain_window_key(reason, mr, key)
				 : explain_key(reason, tables, name, &evidence.range);
	}
}

/* Of the causes that need no figures. */
static const char *const texts[CAUSE_COUNT] = {
	[CAUSE_LOCAL_UNMAPPED] = "its own memory is no longer mapped",
	[CAUSE_OVER_MAX_MESSAGE] = "it has more than the 2 GiB that a message can hold",
	[CAUSE_NO_RD_ATOMIC] = "the QP was taken to RTS with max_rd_atomic = 0",
	[CAUSE_NO_SOCKET] =
		"UDP port 4791, or another socket, cannot be opened; see `adverb doctor`",
	[CAUSE_BIND_WINDOW] =
		("the window must be in the QP's PD; one of type 1 cannot be zero-based, and one "
		 "of "
		 "type 2 needs a range, and must be invalidated before it is bound again"),
	[CAUSE_INJECTED] = "ADVERB_FAULT asked for it",
	[CAUSE_NO_DEST_RD_ATOMIC] = "the responding QP has max_dest_rd_atomic = 0",
	[CAUSE_UNKNOWN_SRQ] = "remote_srqn names no SRQ in the XRC domain of the responding QP",
	[CAUSE_UNKNOWN_OPCODE] = "the device does not know its operation",
	[CAUSE_PACKET_SEQUENCE] = "its packets do not make a request that the QP can serve",
	[CAUSE_REMOTE_UNMAPPED] = "the region's memory is no longer mapped",
	[CAUSE_RECEIVE_KEY... CAUSE_RECEIVE_UNMAPPED] =
		"the receive's memory could not be written when the message came",
	[CAUSE_INVALIDATION] =
		("the message was to invalidate a key that is not that of a window of "
		 "type 2 which the responding QP has bound"),
	[CAUSE_BAD_RESPONSE] =
		"the peer's response does not fit it; the two may have different path MTUs",
};

void say_cause(struct reason *reason, enum cause cause)
{
	const struct ibv_sge *range = &evidence.range;
	bool names_key = cause == CAUSE_LOCAL_KEY || cause == CAUSE_BIND_KEY ||
			 cause == CAUSE_REMOTE_KEY || cause == CAUSE_RECEIVE_KEY;

	if (names_key && evidence.tables)
		say_key_fault(reason);
	else if (texts[cause])
		reason->cause = say(reason, "%s", texts[cause]) ? texts[cause] : NULL;
	else if (cause == CAUSE_RECEIVE_TOO_SHORT)
		say(reason, "the message has %u bytes, and the receive only %u", range->length,
		    evidence.limit);
	else if (cause == CAUSE_PACKET_SIZE)
		say(reason,
		    "a packet has %u bytes, and path_mtu here is %u; both ends must have the same",
		    range->length, evidence.limit);
	else if (!evidence.access)
		say(reason, "with --check there, the peer says why");
	else if (cause == CAUSE_QP_ACCESS)
		say(reason, "the responding QP's qp_access_flags lack %s",
		    access_names(evidence.access).text);
	else if (cause == CAUSE_MISALIGNED)
		say(reason, "the address %#" PRIx64 " is not a multiple of 8", range->addr);
	else
		say(reason,
		    "offset %#" PRIx64 " in the zero-based window of rkey %#x lies at an address "
		    "that is not a multiple of 8",
		    range->addr, range->lkey);
}

enum finding_kind kind_of_refusal(enum cause cause)
{
	if (cause < FIRST_REMOTE_CAUSE)
		return cause == CAUSE_INJECTED ? FINDING_INJECTED : FINDING_LOCAL_ERROR;
	if (consequences[cause].requester == IBV_WC_REM_ACCESS_ERR)
		return FINDING_REMOTE_ACCESS;
	return consequences[cause].receive || cause == CAUSE_NAK_OPERATION
		       ? FINDING_BAD_RECEIVE
		       : FINDING_INVALID_REQUEST;
}
