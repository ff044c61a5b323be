/* How long a reliable requester keeps trying, from its QP's attributes. */
#pragma once
#include "base/clock.h"
#include "base/util.h"

#include <infiniband/verbs.h>

#define FOREVER_NS UINT64_MAX
#define RNR_RETRY_FOREVER 7

/* The RNR NAK timer's codes, from the InfiniBand specification. */
static inline uint64_t rnr_timer_ns(uint32_t code)
{
	static const uint32_t tens_of_us[32] = {
		65536, 1,    2,	   3,	 4,    6,     8,     12,    16,	   24,	  32,
		48,    64,   96,   128,	 192,  256,   384,   512,   768,   1024,  1536,
		2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
	};

	return tens_of_us[code & 31] * 10 * NS_PER_US;
}

/* From the first try that found no receive to the last. */
static inline uint64_t rnr_patience_ns(const struct ibv_qp_attr *attr, uint32_t timer_code)
{
	return attr->rnr_retry == RNR_RETRY_FOREVER ? FOREVER_NS
						    : attr->rnr_retry * rnr_timer_ns(timer_code);
}

extern uint32_t timeout_scale; /* ADVERB_TIMEOUT_SCALE */

/* From the first try that nobody answered until the last has timed out, and at least `least_ns`. */
static inline uint64_t silence_patience_ns(const struct ibv_qp_attr *attr, uint64_t least_ns)
{
	uint64_t patience_ns = (UINT64_C(4096) << attr->timeout) * (attr->retry_cnt + 1U);

	return attr->timeout ? max_u64(patience_ns, least_ns) * timeout_scale : FOREVER_NS;
}
