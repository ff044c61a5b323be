/*
 * The TCP link, between two adverbs on different hosts or of different users. Callers hold the
 * common shard's lock.
 */
#pragma once
#include "device/core/flow.h"
#include "device/verbs/link.h"

extern const struct link tcp_link;

/* Whether the QP has yet to meet its peer by TCP, and may therefore still take RoCEv2. */
bool tcp_is_undecided(const struct qp *qp);

/* Why the QP's requests get no response: a clause without a full stop. */
#define TCP_EXPLANATION_BYTES 320
void tcp_explain(const struct qp *qp, char text[TCP_EXPLANATION_BYTES]);

/* For the connection manager. These two need the node's lock, and return 0 or an errno. */
int tcp_start(void);
int tcp_listen_for_service(uint32_t service);
void tcp_unlisten_for_service(uint32_t service);
/* `service` is that of a request, or 0. False unless it has left by a connected stream. */
bool tcp_send_mad(const struct flow *flow, uint32_t service, const void *mad);
