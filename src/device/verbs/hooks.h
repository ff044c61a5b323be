/*
 * The hooks that inspect/ fills: what the device tells the faults, the checker and the trace. While
 * all are off, they cost the fast paths one test. Once one is on, the inline verbs get other
 * operations, all objects are in the common shard, and callers hold its lock unless a comment says
 * otherwise.
 */
#pragma once
#include "base/list.h"
#include "device/core/atomic.h"
#include "device/verbs/cause.h"

struct context;
struct cq;
struct envelope;
struct finding;
struct flow;
struct mr;
struct qp;
struct rq;
struct stack;

enum {
	INSPECT_FAULTS = 1 << 0, /* other than those of packets */
	INSPECT_CHECK = 1 << 1,
	INSPECT_TRACE = 1 << 2,
	INSPECT_UNDECIDED = 1 << 3, /* the settings have yet to be read */
	INSPECT_THREADS = 1 << 4, /* by the program's ThreadSanitizer */
	INSPECT_ANY = (1 << 5) - 1,
};

extern __attribute__((visibility("hidden"))) _Atomic uint32_t inspection;

/* The benchmark builds a device with 0, to measure what all this costs while it is off. */
#ifndef INSPECTABLE
#define INSPECTABLE 1
#endif

/* Without the lock. */
static inline bool inspecting(uint32_t what)
{
	return INSPECTABLE && unlikely(load_relaxed(&inspection) & what);
}

/* A fault has taken the ports down. Peers then see this bit in the state of every QP. */
extern bool ports_are_down;
#define STATE_UNPLUGGED 0x80U

/* What is kept about a request from its post until it is polled. */
struct inspected_request {
	uint64_t due_ns; /* a fault holds it until then */
	enum ibv_wc_status doom; /* or is going to fail it so */
	const struct stack *stack;
	uint64_t sum; /* of its bytes, if `summed` */
	uint32_t peer_writes, receives_used; /* these counts at the time */
	uint32_t psn; /* its first in the trace, if `traced` */
	bool summed, traced;
};

struct inspected_qp {
	struct inspected_request *requests; /* beside the send queue; NULL until they are needed */
	struct list held_link; /* while sq.held is not 0 */
	uint64_t unheard_since_ns;
	struct list watch_link; /* while the checker watches requests, from `watched` on */
	uint32_t watched;
	uint32_t first_position; /* of the send queue, since the last reset */
	uint32_t traced_psns;
	uint32_t stalled_at;
	uint64_t stalled_since_ns;
	struct finding *failure; /* to be shown if the program sees an error */
	bool explained; /* why it has failed */
	uint32_t explained_until; /* the position after the last request that has been */
	int (*wr_complete)(struct ibv_qp_ex *qp); /* the device's own, once it is replaced */
};

struct inspected_cq {
	/* With lag, polls see completions up to `shown`, and from `due_ns` on up to `noticed`. */
	uint32_t shown, noticed;
	uint64_t due_ns;
	uint32_t neglected_head;
	uint64_t neglected_since_ns;
	bool neglect_is_known, too_small; /* each is reported once */
	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
};

/* Reads the settings, once; with or without the lock. */
void inspect_configure(void);

/* A new object. Returns 0 or an errno. */
int inspect_context(struct context *context);
void inspect_qp(struct qp *qp);
void inspect_cq(struct cq *cq);

/* The QP has dropped all its requests. */
void inspect_reset(struct qp *qp);

/* The node ends, or is forgotten in a forked child. */
void inspect_stop(void);

/* The last `count` requests are new, and the link has not seen them. */
void inspect_post(struct qp *qp, uint32_t count);

/* Around a fork, within the node's lock. */
void inspect_before_fork(void);
void inspect_after_fork(bool in_child);

/* The oldest request is about to complete; only while something is inspected. */
void inspect_outcome(struct qp *qp, enum cause cause, enum ibv_wc_status status);

/* A packet has come by UDP, or a batch of them is about to leave; likewise. False if it is lost. */
bool inspect_packet(const struct envelope *envelope, const struct flow *flow, const char *bytes,
		    uint32_t length);
void inspect_batch(const struct envelope *envelope, const struct flow *flow, const char *bytes,
		   uint32_t length, uint32_t segment_bytes);

static inline bool inspect_arrival(const struct envelope *envelope, const struct flow *flow,
				   const char *bytes, uint32_t length)
{
	return !inspecting(INSPECT_ANY) || inspect_packet(envelope, flow, bytes, length);
}

/* Tells the checker, if it is on, by one of the calls that follow. */
#define IF_CHECKING(call) (inspecting(INSPECT_CHECK) ? (call) : (void)0)

/* The program is about to see up to that many completions. */
void check_completions(struct cq *cq, uint32_t wanted);
/* The oldest request is about to fail, and the responder may then destroy what tells why. */
void explain_failed_request(struct qp *qp, enum cause cause, enum ibv_wc_status status);
/* The unreliable request at sq.next has come to nothing. */
void explain_lost_request(struct qp *qp, enum cause cause);
void explain_failed_receive(struct rq *rq, uint32_t slot, uint32_t qp_num, enum cause cause,
			    enum ibv_wc_status status);
void explain_dropped_message(struct qp *qp, enum cause cause, uint32_t source_qp_num);
/* A peer's request ends the QP, and no receive tells of it. */
void explain_refused_request(struct qp *qp, enum cause cause);
/* A LOCAL_INV is about to free a window that another QP has bound. */
void explain_foreign_invalidation(struct qp *qp);
void explain_excess_acknowledgements(uint32_t excess);
void explain_overrun(struct cq *cq);
/* A request has reached memory, as it was registered, that is gone. False if no region has it. */
bool check_unmapped(uintptr_t address, const struct mr *only);

/* How long another thread gets to end a wait that this one cannot. */
#define THREADS_TIMEOUT_NS (3 * UINT64_C(1000000000))
/* Without the lock. True if no other thread could acknowledge them, so that waiting is no use. */
bool explain_unacknowledged(uint32_t events, bool has_waited);

/* 0, or ENOMEM if a new region would pass the limit on locked memory. */
int fault_check_memlock(const void *address, size_t length);

/*
 * Looks at a caller's first message, and serves it if it is from `adverb fault`. Returns 0 if it
 * is a peer's, EAGAIN if there is none yet, and otherwise EPIPE: the call is over.
 */
int fault_serve_caller(int socket);

/* ADVERB_FAULT: what a bad network would do to a packet that this process sends. */
struct fate {
	uint32_t copies;
	uint64_t damage; /* random bits, if it is to be corrupted */
	uint64_t delay_ns;
};

/* Sends an item that a fault has held back. */
typedef void fault_sender(const void *item, uint64_t damage);

extern bool faults_are_set;

bool fault_roll(struct fate *fate);

/* Whether anything is to happen to the next packet; if so, fault_carry_out() takes it over. */
static inline bool fault_strikes(struct fate *fate)
{
	return unlikely(faults_are_set) && fault_roll(fate);
}

void fault_carry_out(const struct fate *fate, fault_sender *send, const void *item, size_t bytes);

/* Sends what is due. True if more is held. */
bool faults_release(bool *moved);
void faults_forget(void);
