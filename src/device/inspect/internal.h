/* What the files of this folder share. Callers hold the common shard's lock. */
#pragma once
#include "base/fault_spec.h"
#include "device/roce/conn.h"
#include "device/shm/route.h"

/* inspect.c: turns something on in a process that already has objects. Returns 0 or an errno. */
int inspect_enable(uint32_t what);
/* Has the device's thread call faults_attend() no later than that. */
void inspect_wake_at(uint64_t time_ns);

static inline struct inspected_request *inspected_at(const struct qp *qp, uint32_t position)
{
	return &qp->inspected.requests[position & qp->sq.mask];
}

/* The QP's peer on this host, once a request has found it; else NULL. */
static inline const struct shared_qp *known_responder(const struct qp *qp)
{
	return qp->link == &shm_link && route_of(qp)->qp_outbox ? route_of(qp)->responder : NULL;
}

/* operations.c */
void operations_replace(struct verbs_context *context);
void operations_replace_in_qp(struct qp *qp);
void operations_replace_in_cq(struct cq *cq);

/* fault.c */
extern struct fault_spec faults;
/* Reads the setting. True if there are faults other than those of packets. */
bool faults_configure(void);
/* The next of a seeded series. */
uint64_t fault_random(uint64_t *state);

/* fault_rules.c: starts counting calls, requests and time anew. */
void fault_rules_start(void);
/* The errno that this call is to fail with, or 0. It takes the lock itself. */
int fault_for_call(uint32_t verb);
/* Decides what becomes of a new request. */
void fault_for_request(struct qp *qp, const struct send_wqe *wqe,
		       struct inspected_request *request);
/* Does whatever has become due. */
void faults_attend(void);

/* fault_queues.c: the last `count` requests have their records; holds those that must wait. */
void fault_hold_requests(struct qp *qp, uint32_t count);
void fault_release_requests(void);
void fault_forget_requests(void);
/* How many completions a poll may take, of those that it wants. */
uint32_t fault_shown_completions(struct cq *cq, uint32_t wanted);

/* NULL unless the program has ThreadSanitizer. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __tsan_acquire(void *address) __attribute__((weak));
void __tsan_release(void *address) __attribute__((weak));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
