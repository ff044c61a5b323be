/* What each state sends, repeats and waits for, and how it ends with the peer or the program. */
#pragma once
#include "base/clock.h"
#include "device/cm/channel.h"

#define CM_FIRST_INTERVAL_NS (100 * NS_PER_MS)
#define CM_LONGEST_INTERVAL_NS NS_PER_S
#define CM_TIMEOUT_NS (10 * NS_PER_S) /* for a peer that does not respond */
#define CM_LONGEST_WAIT_NS (600 * NS_PER_S) /* for one that keeps sending MRAs */
#define CM_TIME_WAIT_NS (2 * NS_PER_S)

/* A message from this id to its peer, with what all kinds share. */
struct cm_message exchange_compose(const struct cm_id *id, enum cm_kind kind);
/* The same for a response that comes from no id. */
struct cm_message exchange_response(const struct cm_message *request, enum cm_kind kind);
void exchange_transmit(const struct flow *flow, const struct cm_message *message);

void exchange_enter(struct cm_id *id, enum cm_state state);
/* Sends, and enters a state in which the message is repeated by time or on demand. */
void exchange_send(struct cm_id *id, const struct cm_message *message, enum cm_state state);
void exchange_retransmit(struct cm_id *id);
/* The peer's MRA has asked for this much time. */
void exchange_extend(struct cm_id *id, uint64_t wait_ns);
/* Records the peer's communication ID, and watches its process if that is on this host. */
void exchange_set_peer(struct cm_id *id, uint32_t remote_id);

/* The REJ, SIDR_REP, DREQ or DREP with which the id would leave its state. False if none is due. */
bool exchange_teardown(const struct cm_id *id, struct cm_message *message);
/* Sends that message, which the caller may have added to. */
void exchange_send_teardown(struct cm_id *id, const struct cm_message *teardown);

/* The program is done with the id. */
void exchange_destroy(struct cm_id *id);
/* The process is about to end, and cannot retransmit afterwards. */
void exchange_at_exit(struct cm_id *id);

void exchange_expire(struct cm_id *id);
void exchange_peer_gone(struct cm_id *id);
