/*
 * An endpoint's protocol: a state machine with no I/O, clock or lock of its own. Operations,
 * packets and the time go in; packets, through port.h, and results come out.
 */
#pragma once
#include "base/clock.h"
#include "endpoint/protocol/match.h"
#include "endpoint/protocol/port.h"
#include "endpoint/protocol/results.h"
#include "endpoint/protocol/stock.h"

/* Timers are looked at this often while there is traffic, so that no packet needs the clock. */
#define SWEEP_NS (250 * NS_PER_US)
#define RINGS_MAX 16U /* every poll looks at each */
#define RESULT_KINDS (ADV_RESULT_REMOTE_READ + 1)

struct region {
	struct index_entry entry; /* by key */
	char *memory;
	uint64_t length, address;
	struct adv_counts *writes; /* or NULL */
	uint32_t flags;
	uint32_t users; /* peers' operations that are under way */
};

struct protocol_config {
	struct port *port;
	struct results *queues[RESULT_KINDS];
	struct adv_counts *counters[RESULT_KINDS];
	const struct index *regions;
	struct adv_address address;
	uint64_t seed;
	uint64_t peer_timeout_ns;
	uint64_t unexpected_bytes, early_bytes;
	uint32_t mtu_bytes;
	uint32_t receive_depth; /* packets that the port can hold for us */
	uint32_t lanes;
	uint32_t ring_messages; /* so many short ones, with no sleep between, earn a peer a ring */
	uint32_t eager_bytes; /* longer payloads wait for a grant, and take a lane */
	uint32_t lone_eager_bytes; /* if more: for a message to another host, with nothing before it
				    */
	uint32_t flags; /* enum adv_endpoint_flags */
};

/* A growing array of pointers, NULL where nothing was put. */
struct peer_array {
	struct peer **at;
	uint32_t capacity;
};

struct protocol {
	struct protocol_config config;
	struct identity identity;
	int error; /* the port has failed for good */
	bool stirred; /* there was traffic since the last sweep */
	bool retry_blocked; /* there may be room for what was refused */
	uint8_t full; /* KIND_FULL while unexpected messages are past their bound */
	uint32_t fillings; /* how often they have passed it */
	struct adv_endpoint_info counts;

	struct peer_array by_slot, by_number, by_identity;
	uint32_t free_slot; /* none below it is free */
	uint32_t next_nonce;

	struct list sessions;
	struct list ready; /* sessions with something to do at the next flush */
	struct list blocked; /* sessions whose next request was refused */
	uint32_t senders; /* sessions that were heard between the last two sweeps */
	uint64_t swept_ns, next_sweep_ns;

	struct matcher matchers[2]; /* plain and tagged */
	struct list claimed;
	struct index awaited; /* operations that a reply may name */
	uint64_t next_id;
	struct list lanes; /* least recently used first */
	uint32_t sleeps, ring_count;
	struct session *rings[RINGS_MAX];
	struct stock stock;
};

int protocol_open(struct protocol *protocol, const struct protocol_config *config);

/* Tells active peers, and drops all that is outstanding without a result. */
void protocol_close(struct protocol *protocol);

/* Fails everything, now and from now on. */
void protocol_fail(struct protocol *protocol, int error);

/* Takes a packet. Call protocol_flush() after each batch. */
void protocol_input(struct protocol *protocol, const uint8_t *bytes, uint32_t length);

/* The same for what has come to the rings, which nothing announces. Returns how many packets. */
uint32_t protocol_poll_rings(struct protocol *protocol);

/* Before a sleep: has peers send datagrams again. True if that has started a timer. */
bool protocol_leave_rings(struct protocol *protocol);

static inline bool protocol_wants_flush(const struct protocol *protocol)
{
	return !list_empty(&protocol->ready) || protocol->retry_blocked;
}

/* Sends the acknowledgements that are due, and what had to wait for the port. */
void protocol_flush(struct protocol *protocol);

/* When protocol_tick() next has something to do; UINT64_MAX if never. */
static inline uint64_t protocol_deadline_ns(const struct protocol *protocol)
{
	return protocol->stirred ? protocol->swept_ns + SWEEP_NS : protocol->next_sweep_ns;
}

void protocol_tick(struct protocol *protocol, uint64_t now_ns);

/* Pays what is owed to peers, and says whether they have all that was reported as sent. */
bool protocol_settle(struct protocol *protocol);

int protocol_set_peer(struct protocol *protocol, uint32_t number,
		      const struct adv_address *address);

/* These take operations that post.c has checked, and the length of their memory. */
int protocol_send(struct protocol *protocol, const struct adv_operation *given, uint64_t length);
int protocol_receive(struct protocol *protocol, const struct adv_operation *given, uint64_t length);
int protocol_write(struct protocol *protocol, const struct adv_operation *given, uint64_t length);
int protocol_read(struct protocol *protocol, const struct adv_operation *given, uint64_t length);
int protocol_atomic(struct protocol *protocol, const struct adv_operation *given,
		    const struct adv_atomic *atomic, uint64_t length);
int protocol_cancel(struct protocol *protocol, const void *context);

/* Ends whatever peers are doing in the region. */
void protocol_revoke(struct protocol *protocol, const struct region *region);

/* For the port. */
void lane_written(struct lane *lane);
void lane_resume(struct lane *lane);
void lane_failed(struct lane *lane);
