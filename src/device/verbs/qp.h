/* Queue pairs. */
#pragma once
#include "device/shm/route.h"
#include "device/verbs/cq.h"
#include "device/verbs/pd.h"
#include "device/verbs/rq.h"
#include "device/verbs/sq.h"

struct srq;

/* What has been built since ibv_wr_start. */
struct batch {
	uint32_t count;
	int error;
	bool lacks_destination;
};

/* How a message came, in the order of struct ibv_wc. */
struct arrival {
	uint16_t slid;
	uint8_t sl, dlid_path_bits;
};

struct qp {
	struct ibv_qp_ex ex;
	uint32_t generation;
	uint32_t number;
	uint32_t pd;
	uint32_t status; /* a copy of the published one */
	enum ibv_qp_type type;
	enum ibv_qp_state state; /* the public field changes only in modify and query */
	bool batches; /* it was made for ibv_wr_* */
	bool established; /* a message has reached it */
	bool drain_event; /* in SQD, the program wants to hear when the queue has drained */
	struct arrival arrival; /* by its path, or that of its latest datagram */
	struct cq *send_cq, *recv_cq;
	struct srq *srq;
	struct xrcd *xrcd;
	struct stats_record *stats;
	struct shared_qp *shared;
	struct sq sq;
	struct rq rq;
	struct route route;
	struct conn *conn; /* instead, if the peer is reached by the wire */
	struct list waiting_link;
	struct ibv_qp_attr attr;
	struct event_source events;
	/* Held from ibv_wr_start to ibv_wr_complete; it guards `batch` and sq.head. */
	struct lock batch_lock;
	struct batch batch;
	struct inspected_qp inspected;
};

static inline struct qp *to_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct qp, ex.qp_base);
}

/* The QP in that number's slot, or NULL. */
static inline struct qp *qp_at(uint32_t number)
{
	return node.qps.slots[index_of(number)];
}

static inline struct device *qp_device(const struct qp *qp)
{
	return to_device(qp->ex.qp_base.context->device);
}

static inline bool qp_is_working(const struct qp *qp)
{
	return qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_ERR;
}

static inline bool qp_is_reliable(const struct qp *qp)
{
	return qp->type != IBV_QPT_UC && qp->type != IBV_QPT_UD;
}

struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
struct ibv_qp_ex *qp_extension(struct ibv_qp *qp);
int qp_query(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init);
int qp_destroy(struct ibv_qp *qp);

/* transport/modify.c */
int qp_modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);

/* The rest needs the node's lock, and but for the first is in transport/state.c. */
void qp_end(struct qp *qp);
void qp_raise(struct qp *qp, enum ibv_event_type event);
/* Enters a state and shows it, with the attributes, to peers. */
void qp_set_state(struct qp *qp, enum ibv_qp_state state);
/* Enters RESET, dropping all requests and their completions. */
void qp_reset(struct qp *qp);
/* Enters ERR and flushes both queues. */
void qp_fail(struct qp *qp);
/* The same when no message is the cause, so that those already sent still count. */
void qp_settle_and_fail(struct qp *qp);
/* Enters SQE and flushes the send queue. */
void qp_fail_sending(struct qp *qp);
void qp_flush_receives(struct qp *qp);
void qp_check_drained(struct qp *qp);
/* A message has arrived. */
void qp_establish(struct qp *qp);
