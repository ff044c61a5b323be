/* Offers rings, writes packets into them, and takes those out. */
#include "endpoint/protocol/ring.h"

#include <stdatomic.h>

#include "endpoint/protocol/operation.h"

/* The lane counts as used once in so many, which spares the others the clock. */
#define TOUCH_PACKETS 64U

bool ring_send(struct session *session, uint8_t *packet, uint32_t bytes, bool more)
{
	uint32_t sequence = session->out[REQUESTS].next, sealed_bytes = bytes + SEAL_BYTES;
	const struct adv_span to = {
		session->their_ring.address + ring_slot_end(sequence) - sealed_bytes,
		sealed_bytes,
		session->their_ring.key,
	};

	packet_seal(packet, bytes, sequence);
	if (unlikely(!port_lane_send(session->ring_lane, &to, more)))
		return false;
	if (unlikely(sequence % TOUCH_PACKETS == 0))
		lane_touch(session->lanes[OUTWARD]);
	session->protocol->counts.ring_packets++;
	return true;
}

static void tell(struct session *session, bool watched)
{
	session->ring_watched = watched;
	outbound_reply(session,
		       &(struct packet){ .kind = PACKET_RING,
					 .flags = FLAG_ACK_NOW,
					 .id = lane_id(session->lanes[INWARD]),
					 .length = RING_BYTES,
					 .window_count = watched,
					 .windows = { session->our_ring } },
		       NULL, 0);
}

void ring_invite(struct session *session)
{
	struct protocol *protocol = session->protocol;
	struct lane *lane = session->lanes[INWARD];
	bool has_slept = session->sleeps != protocol->sleeps;

	session->sleeps = protocol->sleeps;
	if (session->ring_watched) {
		lane_touch(lane);
		return;
	}
	if (has_slept || (!session->ring && protocol->ring_count == RINGS_MAX))
		return;
	if (!lane) {
		lane_ask_for(session);
		return;
	}
	if (!session->ring) {
		session->ring = port_lane_ring(lane_port(lane), RING_BYTES, &session->our_ring);
		if (!session->ring)
			return;
		for (uint32_t slot = 0; slot < RING_SLOTS; slot++)
			memset(session->ring + ring_slot_end(slot) - SEAL_BYTES, 0, SEAL_BYTES);
		protocol->rings[protocol->ring_count++] = session;
	}
	tell(session, true);
}

void ring_close(struct session *session)
{
	struct protocol *protocol = session->protocol;

	for (uint32_t i = 0; i < protocol->ring_count; i++)
		if (protocol->rings[i] == session)
			protocol->rings[i] = protocol->rings[--protocol->ring_count];
	session->ring = NULL;
	session->ring_watched = false;
}

/* The peer's acknowledgement of this wakes us for what it wrote before; or else our probe does. */
bool protocol_leave_rings(struct protocol *protocol)
{
	bool told = false;

	protocol->sleeps++;
	for (uint32_t i = 0; i < protocol->ring_count; i++)
		if (protocol->rings[i]->ring_watched) {
			tell(protocol->rings[i], false);
			told = true;
		}
	return told;
}

static inline _Atomic uint64_t *next_seal(const struct session *session)
{
	return (void *)(session->ring + ring_slot_end(session->in[REQUESTS].expected) - SEAL_BYTES);
}

/* Acquires what the device has written before the seal. 0 unless it names the next request. */
static inline uint64_t read_next_seal(const struct session *session)
{
	uint64_t seal = le64toh(atomic_load_explicit(next_seal(session), memory_order_acquire));

	return seal_names(seal, session->in[REQUESTS].expected) ? seal : 0;
}

__attribute__((noinline)) uint32_t ring_drain(struct session *session)
{
	uint32_t count = 0;

	/* A held request that follows a packet may evict the lane. */
	for (uint64_t seal; count < RING_SLOTS && session->ring && (seal = read_next_seal(session));
	     count++) {
		uint32_t expected = session->in[REQUESTS].expected, bytes;
		const uint8_t *packet = packet_unseal((uint8_t *)next_seal(session),
						      RING_SLOT_BYTES - SEAL_BYTES, seal, &bytes);

		if (unlikely(!packet))
			break;
		inbound_take_from_ring(session, packet, bytes);
		/* It was refused, or is kept elsewhere by now, and must not be found again. */
		if (unlikely(session->in[REQUESTS].expected == expected))
			atomic_store_explicit(next_seal(session), 0, memory_order_relaxed);
	}
	return count;
}

uint32_t protocol_poll_rings(struct protocol *protocol)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < protocol->ring_count; i++)
		if (read_next_seal(protocol->rings[i]))
			count += ring_drain(protocol->rings[i]);
	return count;
}
