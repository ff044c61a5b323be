/*
 * Rings. A busy peer on this host writes its short messages over its lane into slots that we watch,
 * which spares each a receive, a completion and a copy. A packet's sequence number picks its slot,
 * so the stream keeps order between a ring and datagrams, its acknowledgements free the slots, and
 * whatever a ring fails to bring is sent again as any lost packet is.
 */
#pragma once
#include "endpoint/protocol/session.h"

/* A packet and its seal end where the slot does. For a longer one the hash costs what is saved. */
#define RING_SLOTS 16U
#define RING_SLOT_BYTES (2048U + CACHE_LINE)
#define RING_BYTES (RING_SLOTS * RING_SLOT_BYTES)

static inline uint32_t ring_slot_end(uint32_t sequence)
{
	return (sequence % RING_SLOTS + 1) * RING_SLOT_BYTES;
}

/* The sender's side. */

/*
 * One slot stays free, since a packet may be acknowledged while it is still being read. Where there
 * are operations the lane may be busy, and a message must not wait behind them.
 */
static inline bool ring_takes(const struct session *session, uint32_t bytes)
{
	const struct outbound *out = &session->out[REQUESTS];

	return session->ring_lane && out->next - out->told < RING_SLOTS - 1 &&
	       bytes + SEAL_BYTES <= min_u32(RING_SLOT_BYTES, session->peer->mtu_bytes) &&
	       list_empty(&session->operations);
}

/* Sends the next request, which the port has reserved with room for a seal. False if it is full. */
bool ring_send(struct session *session, uint8_t *packet, uint32_t bytes, bool more);

/* The receiver's side. */

/* For each `config.ring_messages` short messages of a peer on this host. */
void ring_invite(struct session *session);

/* Takes the packets that are next in the session's ring, and returns how many. */
uint32_t ring_drain(struct session *session);

/* The inward lane has closed. */
void ring_close(struct session *session);
