/* The RoCEv2 link, as the rest of the device sees it. Callers hold the node's lock. */
#pragma once
#include "device/roce/icrc.h"
#include "device/verbs/sq.h"

/* conn.c: the QP has been given a path that leaves the host. Returns 0 or an errno. */
int roce_attach(struct qp *qp, const struct ibv_qp_attr *attr);
/* The QP is entering RTS for the first time, is stopping, or is being reset. */
void roce_start(struct qp *qp);
void roce_halt(struct qp *qp);
void roce_detach(struct qp *qp);
bool roce_is_midway(const struct qp *qp);
/* The PSNs that are next, for ibv_query_qp. */
void roce_query(const struct qp *qp, struct ibv_qp_attr *attr);

/* requester.c: as shm_advance(). While `posting`, small requests may be held for a batch. */
bool roce_advance(struct qp *qp, bool posting);

/* unreliable.c: returns STEP_* or a status. The packet leaves by the next wire_flush(). */
int roce_send_datagram(struct qp *qp, const struct send_wqe *wqe, const struct extents *local);

/* ingress.c: a packet from the network. True if it was for one of the program's QPs. */
bool roce_take(const struct flow *flow, uint16_t source_port, const char *bytes, uint32_t length,
	       uint64_t now_ns);

/* Reads the socket and sends the responses that are owed. True if it must be called again soon. */
bool roce_progress(bool by_program, bool *moved);

/* In a forked child, or when the node ends. */
void roce_stop(bool in_child);
