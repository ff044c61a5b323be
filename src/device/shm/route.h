/* What a connected QP knows of its responder, and how far its current request has come. */
#pragma once
#include "device/shm/outbox.h"
#include "device/shm/shm.h"

/* The request at sq.next. */
struct transfer {
	uint32_t offset_bytes; /* placed, or in the ring */
	uint32_t slot; /* of its receive */
	uint32_t assisted_bytes; /* past the offset: our part is copied and the job is out */
	bool claimed; /* we have taken that receive, and will place the rest ourselves */
	bool held; /* the responder may have taken one of an SRQ for it */
	bool needs_ring; /* no direct copy can carry it */
	bool awaits_ack;
	bool alone; /* sharing the copy has failed */
	uint64_t until_ns; /* when to look for its receive or responder again, or give up on a
			      helper */
};

struct route {
	struct outbox *outbox; /* where requests go; for XRC, to the last SRQ's process */
	struct shared_qp *responder;
	uint32_t status; /* the responder's, when the rest was read */
	struct shared_sink sink;
	struct record_address address;
	bool has_channel; /* either end may sleep on one */
	bool careful; /* requests have come back, so the next is checked here before it is sent */
	bool contacted;
	bool doomed; /* the responder's process has ended; another may have its number now */
	bool receives_are_plain; /* the last that we looked at could not be mapped */
	bool drops_message; /* as a UC responder, until the next one starts */
	enum cause failure : 8; /* that the oldest request has met in its response */
	uint32_t pd;
	uint32_t sent_mark; /* the ring's count of requests after our last fragment */
	uint64_t ring_mark; /* for UC: the ring's tail after our last record */
	struct outbox *qp_outbox; /* to the responder; NULL while the route is not bound */
	struct rq_view rq;
	struct transfer transfer;
	uint32_t told_status; /* the responder's, when it was last told of our path; or 0 */
	uint64_t told_mark;
};

static inline struct route *route_of(const struct qp *qp)
{
	_Static_assert(sizeof(struct route) <= QP_LINK_BYTES, "the QP has room");
	return (struct route *)qp->link_state;
}

static inline bool route_is_midway(const struct qp *qp)
{
	const struct transfer *transfer = &route_of(qp)->transfer;

	return transfer->offset_bytes || transfer->claimed || transfer->assisted_bytes;
}

/* Whether all that the QP has put in the ring has taken effect, so that nothing can overtake it. */
static inline bool route_is_clear(const struct qp *qp)
{
	const struct route *route = route_of(qp);
	const struct ring_writer *ring = &route->outbox->ring;

	if (qp->type == IBV_QPT_UC)
		return ring_has_consumed(ring, route->ring_mark);
	return qp->sq.done == qp->sq.next &&
	       (!route->transfer.offset_bytes ||
		ring->sent - route->sent_mark >= ring_unretired(ring));
}

static inline bool route_target_polls(const struct route *route)
{
	return load_relaxed(&route->outbox->reader->polling) == POLLING_NOW;
}

/* Finds the request's responder. Returns 0, a cause, or STEP_WAIT if one may just be slow. */
int route_find(struct qp *qp, const struct send_wqe *wqe);

/* Whether the responder, and the SRQ if there is one, are still those that were found. */
bool route_is_current(const struct route *route);

/* The record, and all that the QP sent after it, will never be carried out. */
void route_rewind(struct qp *qp, const struct record *record);

/* Stops a helper that is still copying for this QP. */
void route_drop_job(struct qp *qp);

/* Gives up the request at sq.next, and what it has claimed. */
void route_drop_transfer(struct qp *qp);

/* Under the node's lock, when the rings of a peer have closed. */
void routes_lose_closed(void);

/* Operations of the link. */
int route_attach(struct qp *qp, const struct ibv_qp_attr *attr);
void route_change_path(struct qp *qp);
void route_quiesce(struct qp *qp);
void route_halt(struct qp *qp);
bool shm_transmit(struct qp *qp, bool posting);
