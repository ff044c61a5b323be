/* What a sending QP knows of its responder, and how far its current request has come. */
#pragma once
#include "device/shm/way.h"
#include "device/verbs/rq.h"

struct link;
struct qp;
struct send_wqe;

/* What a request that the link has wholly sent still waits for. */
enum awaits {
	AWAITS_NOTHING,
	AWAITS_CONSUMPTION, /* of the ring up to its mark */
	AWAITS_DELIVERY, /* the same for a SEND in doubt, which the responder may have lost */
	AWAITS_ANSWER,
	AWAITS_FAILURE, /* its turn to fail, with its mark as the status */
};

enum obstacle { OBSTACLE_NONE, OBSTACLE_SILENCE, OBSTACLE_NO_RECEIVE };

struct transfer {
	uint32_t offset_bytes; /* placed, or in the ring */
	uint32_t slot;
	uint32_t assisted_bytes; /* past the offset: our part is copied and the job is out */
	bool claimed; /* it has a receive */
	bool begun; /* a record has named that receive */
	bool by_ring;
	bool alone; /* sharing the copy has failed */
	enum way way : 8;
	enum obstacle obstacle : 8;
	struct way_trial *trial; /* that chose the way; NULL if none has */
	uint64_t started_ns; /* 0 unless it had to wait for the ring, or is being timed */
	uint64_t obstacle_since_ns, retry_ns;
};

struct route {
	bool express; /* see express.h */
	bool doomed; /* the responder's process has ended; another may have its number now */
	bool contacted;
	bool in_doubt; /* a SEND awaits delivery, and nothing may follow it meanwhile */
	struct link *link; /* where requests go; for XRC, the last SRQ's process */
	struct link *qp_link; /* where the responder is; NULL while the route is not bound */
	struct shared_qp *responder;
	uint32_t status; /* the responder's, when the rest was read */
	uint32_t pd;
	uint16_t srq, srq_epoch;
	struct shared_sink sink;
	struct rq_view rq;
	/* For a QP's own receive queue: the next `credits` receives hold `sure_bytes` each. */
	uint32_t taken, credits, sure_bytes;
	/* Receives before `doubt_until` were posted before the peer's last revocation. */
	uint32_t revocations, doubt_until;
	uint32_t answers_due, reads_due;
	uint64_t ring_mark; /* direct access must wait until the ring is consumed to here */
	uint64_t large_mark; /* the same, but only for messages that had a choice of ways */
	struct transfer transfer;
	uint32_t told_status; /* the responder's, when it was last told of our path; or 0 */
	uint64_t told_mark;
};

/* Whether the request has a responder. If not, `*pending` says that one may just be slow. */
bool route_find(struct qp *qp, const struct send_wqe *wqe, bool *pending);

/* Looks for new receives in the responder's own queue; true if there are any. */
bool route_refresh_credits(struct route *route);

/* Ends a request's wait for the ring to be read, if that has happened. */
void route_check_consumption(struct qp *qp, struct send_wqe *wqe);

/* Stops a helper that is still copying for this QP. */
void route_drop_job(struct qp *qp);

/* The link is closing. */
void routes_lose(struct link *link);
