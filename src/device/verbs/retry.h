/* How long a reliable requester keeps trying, on every link. The caller brings the clock. */
#pragma once
#include "base/clock.h"
#include "device/verbs/cause.h"

#include <stdbool.h>

#define FOREVER_NS UINT64_MAX

/* Why the oldest request stands still; all zero while it does not. */
struct stall {
	enum cause cause;
	uint32_t rnr_tries;
	uint64_t since_ns;
	uint64_t rnr_until_ns; /* when the RNR timer ends, or 0 */
};

struct qp;

extern uint32_t timeout_scale; /* ADVERB_TIMEOUT_SCALE */

/* From the first try that found no receive to the last, which may be FOREVER_NS. */
uint64_t retry_rnr_limit_ns(const struct ibv_qp_attr *attr, uint32_t timer_code);

/* The responder has no receive. Starts the RNR timer, or returns false if no try is left. */
bool retry_after_rnr(struct qp *qp, uint32_t timer_code, uint64_t now_ns);

/* Names a fault of the set-up, for which requests can never arrive. A process prints one line. */
void retry_tell(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

/* Whether all tries have timed out when nothing has been heard for so long, or for `least_ns`. */
bool retry_has_timed_out(const struct qp *qp, uint64_t unheard_ns, uint64_t least_ns);
