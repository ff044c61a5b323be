/* Queue pairs. */
#pragma once
#include "device/verbs/cq.h"
#include "device/verbs/link.h"
#include "device/verbs/pd.h"
#include "device/verbs/retry.h"
#include "device/verbs/rq.h"
#include "device/verbs/sq.h"

struct srq;

/* What has been built since ibv_wr_start. */
struct batch {
	uint32_t count;
	int error;
	bool lacks_destination;
	struct send_wqe *wqe; /* the request being built, or NULL once the batch has failed */
};

/* How a message came, in the order of struct ibv_wc. */
struct arrival {
	uint16_t pkey_index, slid;
	uint8_t sl, dlid_path_bits;
	uint16_t padding;
};

struct qp {
	struct ibv_qp_ex ex;
	uint32_t generation;
	uint32_t number;
	struct shard *_Atomic shard; /* its lock is the QP's */
	const struct link *link;
	uint32_t pd;
	uint32_t status; /* a copy of the published one */
	enum ibv_qp_type type;
	enum ibv_qp_state state; /* the public field changes only in modify and query */
	bool is_fast; /* a post may try the shm link's fast path */
	bool batches; /* it was made for ibv_wr_* */
	bool established; /* a message has reached it */
	bool drain_event; /* in SQD, the program wants to hear when the queue has drained */
	bool is_flushing; /* it is in ERR, and messages that had landed still count */
	/* From ibv_wr_start to ibv_wr_complete, it guards `batch` and sq.head; see batch_lock(). */
	_Atomic bool in_batch;
	uint32_t held_slot; /* 1 + the SRQ's receive that the responder has taken, or 0 */
	struct arrival arrival; /* by its path, or that of its latest datagram */
	struct cq *send_cq, *recv_cq;
	struct srq *srq;
	struct xrcd *xrcd;
	struct stats_record *stats;
	struct shared_qp *shared;
	struct sq sq;
	struct rq rq;
	_Alignas(8) char link_state[QP_LINK_BYTES];
	struct stall stall;
	struct list waiting_link;
	struct ibv_qp_attr attr;
	struct event_source events;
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

static inline struct shard *qp_shard(const struct qp *qp)
{
	return load_relaxed(&qp->shard);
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

/* A request's own memory, if that is one stretch that passes; else sq_check_local() must tell. */
static inline char *sq_local_bytes(const struct qp *qp, struct send_wqe *wqe, uint32_t access)
{
	if (wqe->flags & IBV_SEND_INLINE)
		return (char *)wqe->sge;
	return likely(wqe->num_sge == 1) ? region_bytes(node.tables, qp->pd, *wqe->sge, access)
					 : NULL;
}

/* Completes the oldest request, which the link has finished. */
static inline __attribute__((always_inline)) void sq_complete(struct qp *qp)
{
	if (inspecting(INSPECT_TRACE))
		inspect_outcome(qp, CAUSE_NONE, IBV_WC_SUCCESS);

	const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.done++);

	if (!(wqe->flags & IBV_SEND_SIGNALED))
		return;

	struct cq *cq = qp->send_cq;
	struct ibv_wc *wc = cq_begin(cq);

	*wc = (struct ibv_wc){ .wr_id = wqe->wr_id,
			       .opcode = opcode_rules[wqe->opcode].completion,
			       .byte_len = wqe->length,
			       .qp_num = qp->number };
	cq_commit(cq, wc, &qp->sq, false);
}

struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
struct ibv_qp_ex *qp_extension(struct ibv_qp *qp);
int qp_query(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init);
int qp_destroy(struct ibv_qp *qp);

/* modify.c */
int qp_modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
/* The same under the node's lock, for the connection manager of an iWARP profile. */
int qp_modify_for_manager(uint32_t number, const struct ibv_qp_attr *attr, int mask);

/* Ends and frees the QP, under the node's lock. */
void qp_end(struct qp *qp);

/* state.c, under the QP's lock. */
void qp_raise(struct qp *qp, enum ibv_event_type event);
/* Enters a state and shows it, with the attributes, to peers. */
void qp_set_state(struct qp *qp, enum ibv_qp_state state);
/* Under any shard's lock, since such a QP has not yet joined the common one. */
static inline bool qp_waits_in_init(uint32_t qp_num)
{
	const struct qp *qp = qp_at(qp_num);

	return qp && qp->number == qp_num && qp->type != IBV_QPT_UD &&
	       status_state(load_relaxed(&qp->shared->status)) == IBV_QPS_INIT;
}

void qp_show_link(const struct qp *qp); /* to `adverb top` */
/* Enters RESET, dropping all requests and their completions. */
void qp_reset(struct qp *qp);
/* Enters ERR and flushes both queues. */
void qp_fail(struct qp *qp);
/* Enters SQE and flushes the send queue. */
void qp_fail_sending(struct qp *qp);
void qp_flush_receives(struct qp *qp);
void qp_check_drained(struct qp *qp);
/* Its first request has arrived. */
void qp_establish(struct qp *qp);
