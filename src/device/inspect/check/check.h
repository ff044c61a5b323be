/* What the checker's files share, and what the rest of this folder calls. */
#pragma once
#include "device/inspect/call.h"
#include "device/inspect/check/finding.h"
#include "device/inspect/internal.h"

/* What `writes` in a checked process's shared QP starts as. It stays odd, and so is never 0. */
#define PEER_COUNTS_WRITES 1U

/* The shared part of the QP with that number, if its process is a peer of this one. */
static inline const struct shared_qp *find_shared_qp(uint32_t number)
{
	struct peer *peer = peers[node_of(number)];

	return peer && peer->state == PEER_READY && tables_owner_lives(peer->tables)
		       ? &peer->tables->qps[index_of(number)]
		       : NULL;
}

static inline const struct stack *receive_stack(const struct rq *rq, uint32_t slot)
{
	return (rq->stacks ? rq->stacks[slot & rq->view.mask] : NULL) ?: &no_stack;
}

/* What this thread is doing in the device. */
extern __thread __attribute__((tls_model("initial-exec"))) struct visit {
	void *site; /* where the verb returns to; NULL outside one */
	bool refused; /* a check has given a reason for the call's failure */
} visit;

/* calls.c, without the node's lock. False if the call must not go on. */
bool check_call_begin(struct call *call);
void check_call_end(const struct call *call, intptr_t result);
/* Explains the failure of the call that this thread is in. */
void check_failed_call(enum verb_id verb, int error);
/* Shows the notes on verbs that were refused and never succeeded. */
void calls_show_failed_verbs(void);
void calls_forget(void);

/* ledger.c: the program's objects. These take the checker's lock. */
void ledger_add(enum verb_object type, void *object);
/* False, with a finding, if it is NULL or has been destroyed. */
bool ledger_vouch(enum verb_id verb, const void *object);
void ledger_set_destroyed(const void *object, bool destroyed);
/* Where it was made. */
const struct stack *ledger_stack(const void *object);
/* Of one context, which is being closed, or with NULL of all. */
void ledger_report_leaks(const struct ibv_context *context);
void ledger_forget(void);

/* sleep.c, without the node's lock: the program is about to wait for an event. */
void check_sleep(struct ibv_comp_channel *channel);

/* signals.c */
void signals_configure(void);
/* Lets the device's thread survive memory that has been unmapped. */
void signals_cover_this_thread(void);
/* Counts the pages that were missing, and have been replaced. */
extern uint32_t replaced_pages;

/* The rest needs the common shard's lock. */

/* sleep.c: looks for threads that wait in vain. */
void check_sleepers(uint64_t now_ns);

/* buffers.c */
void check_new_request(struct qp *qp, uint32_t position);
void check_deregistration(const struct ibv_mr *mr);
void check_forget_qps(void);

/* queues.c */
void check_new_receives(struct qp *qp, struct rq *rq, const struct ibv_recv_wr *wr);
void check_cq_size(struct qp *qp, bool signals);
void check_reads(const struct qp *qp, uint32_t position);
void check_mtu(const struct qp *qp, uint32_t position);

/* explain_cause.c: says a cause of a check that has just been made here, by its evidence. */
void say_cause(struct reason *reason, enum cause cause);
enum finding_kind kind_of_refusal(enum cause cause);

/* explain_peer.c: says why nobody takes the QP's requests, or that datagram. */
enum finding_kind say_no_responder(struct reason *reason, const struct qp *qp,
				   const struct send_wqe *wqe, enum cause cause);

/* explain_send.c */
/* Begins a sentence: "The SEND with wr_id 0x7 on QP 0x1234". */
void say_request(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe);
const struct stack *request_stack(const struct qp *qp, uint32_t position);
void check_stalled_requests(uint64_t now_ns);
