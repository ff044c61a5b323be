/* How long a reliable requester keeps trying. */
#include "device/verbs/retry.h"

#include "device/verbs/qp.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define RNR_RETRY_FOREVER 7

uint32_t timeout_scale = 1;

/* The RNR NAK timer's codes, from the InfiniBand specification. */
static uint64_t rnr_timer_ns(uint32_t code)
{
	static const uint32_t tens_of_us[32] = {
		65536, 1,    2,	   3,	 4,    6,     8,     12,    16,	   24,	  32,
		48,    64,   96,   128,	 192,  256,   384,   512,   768,   1024,  1536,
		2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
	};

	return tens_of_us[code & 31] * 10 * NS_PER_US;
}

uint64_t retry_rnr_limit_ns(const struct ibv_qp_attr *attr, uint32_t timer_code)
{
	return attr->rnr_retry == RNR_RETRY_FOREVER ? FOREVER_NS
						    : attr->rnr_retry * rnr_timer_ns(timer_code);
}

bool retry_after_rnr(struct qp *qp, uint32_t timer_code, uint64_t now_ns)
{
	struct stall *stall = &qp->stall;

	stats_add(qp->stats, STATS_QP_RNR, 1);
	if (qp->attr.rnr_retry != RNR_RETRY_FOREVER && stall->rnr_tries >= qp->attr.rnr_retry)
		return false;
	stall->cause = CAUSE_NO_RECEIVE;
	stall->rnr_tries += stall->rnr_tries < UINT32_MAX;
	stall->rnr_until_ns = now_ns + rnr_timer_ns(timer_code);
	return true;
}

bool retry_has_timed_out(const struct qp *qp, uint64_t unheard_ns, uint64_t least_ns)
{
	uint64_t limit_ns = (UINT64_C(4096) << qp->attr.timeout) * (qp->attr.retry_cnt + 1U);

	return qp->attr.timeout && unheard_ns >= max_u64(limit_ns, least_ns) * timeout_scale;
}

void retry_tell(const char *format, ...)
{
	static _Atomic bool has_told;
	char text[400];
	va_list arguments;
	int cancel_state;

	if (atomic_exchange(&has_told, true))
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	dprintf(STDERR_FILENO, "adverb: %s\n", text);
	pthread_setcancelstate(cancel_state, NULL);
}
