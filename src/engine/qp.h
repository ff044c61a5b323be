/* The inside of a QP. */
#pragma once
#include "engine/receive.h"
#include "engine/send.h"

#define QP_NAME_BYTES 32
#define NO_EVENT (-1)

enum qp_state {
	QP_NEW, /* not connected */
	QP_READY,
	QP_FAILING, /* an error was seen; the end of the pass stops it */
	QP_FAILED,
	QP_RESETTING, /* seen only by the handlers that a reset runs */
	QP_CLOSED, /* freed when the outermost call returns */
};

struct adv_qp {
	struct adv_engine *engine;
	struct ibv_qp *verbs;
	struct stats_record *stats;
	struct cache *cache; /* for sends; NULL if it has no pool */
	struct cache *rq_cache;
	struct buffer *inbox, *inbox_last;
	struct adv_peer *peer; /* UD: for requests that name none */
	uint32_t remote_srq_number; /* XRC */
	enum qp_state state;
	struct send_queue sq;
	struct adv_qp_options options; /* with every default filled in */
	struct receive_queue own_rq;
	struct receive_queue *rq; /* its own, its SRQ's, or NULL */

	struct ibv_qp *xrc_target; /* the receiving half */
	struct adv_cq *send_cq, *receive_cq;
	uint32_t reserved_sends, reserved_receives; /* on those */
	struct adv_srq *srq;
	bool owns_srq;
	uint32_t srq_number; /* XRC */
	uint32_t psn;
	uint32_t mtu_bytes;
	bool was_connected;
	struct connection *connection; /* if it was dialled, accepted or paired */
	struct connection *suitor; /* on iWARP, a caller that came before adv_qp_connect() */

	int error;
	bool provisional; /* the error stands in for a cause that may yet be found */
	bool error_told;
	char *error_text;
	/* Written by whichever engine reads the device's events. */
	atomic_int fatal_event;
	atomic_bool left_srq;

	struct list node; /* in the engine's `qps`, then its `closed_qps` */
	struct list ready_node, unreported_node, starved_node;
	struct qp_entry entry, target_entry;
	struct adv_qp_info info;
	char name[QP_NAME_BYTES];
};

/* qp_options.c */

/* Checks `given`, fills in the defaults, and takes what an adopted QP dictates. */
int qp_options_settle(struct adv_engine *engine, struct adv_qp_options *options,
		      const struct adv_qp_options *given);
const char *transport_name(enum adv_transport transport);

/* qp.c */

/* Gives up all that it has from the device and the engine. Its memory stays until qp_free(). */
void qp_dismantle(struct adv_qp *qp);
void qp_free(struct adv_qp *qp);

/* Replaces the device's QP, which has been halted, by a new one. On failure the old one stays. */
int qp_renew(struct adv_qp *qp);

/* connect.c */

/* IBV_QPS_UNKNOWN if the device does not say. */
enum ibv_qp_state verbs_state(struct ibv_qp *verbs);

/* Takes a QP as far as it can go without a peer, and posts its receives. */
int qp_start(struct adv_qp *qp);

/* 0 if it may be connected, or else the reason. */
int qp_check_unconnected(struct adv_qp *qp);

/* Connects it, given the path, the PSNs and the numbers of READs. */
int qp_join(struct adv_qp *qp, struct ibv_qp_attr *attributes);

/* Lets it send: the device's QP has reached RTS. */
void qp_become_ready(struct adv_qp *qp);

/* 0 if it can send, or else the reason. */
int qp_check_ready(struct adv_qp *qp);

/* qp_stop.c */

/* Records the first cause, and has the QP stopped and the user told at the end of the pass. */
__attribute__((cold, format(printf, 3, 4))) void qp_fail(struct adv_qp *qp, int error,
							 const char *format, ...);
/* The same for the end of a connection. A cause that is found later wins. */
void qp_note_disconnect(struct adv_qp *qp);
void qp_note_flush(struct adv_qp *qp);
void qp_note_event(struct adv_qp *qp, enum ibv_event_type type);

bool qp_may_hold_srq_receive(struct adv_qp *qp);

/* Returns the QP's error as this call's own, so that no wait returns it again. */
int qp_report(struct adv_qp *qp);

/* Does all that the QP was scheduled for. Its handlers may close it. */
void qp_service(struct adv_qp *qp);

static inline void qp_schedule(struct adv_qp *qp)
{
	if (list_empty(&qp->ready_node))
		list_append(&qp->engine->ready, &qp->ready_node);
}
