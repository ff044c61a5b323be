/* The names of the verbs' values, as their header spells them. */
#include "base/util.h"
#include "device/core/refusal.h"

#include <infiniband/verbs.h>
#include <stdio.h>

#define NAME_IN(names, value, otherwise) \
	((value) < ARRAY_SIZE(names) && (names)[value] ? (names)[value] : (otherwise))

const char *state_name(uint32_t state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return NAME_IN(names, state, "an unknown state");
}

const char *type_name(uint32_t qp_type)
{
	static const char *const names[] = {
		[IBV_QPT_RC] = "RC",
		[IBV_QPT_UC] = "UC",
		[IBV_QPT_UD] = "UD",
		[IBV_QPT_RAW_PACKET] = "RAW_PACKET",
		[IBV_QPT_XRC_SEND] = "XRC_SEND",
		[IBV_QPT_XRC_RECV] = "XRC_RECV",
	};

	return NAME_IN(names, qp_type, "unknown");
}

const char *opcode_name(uint32_t opcode)
{
	static const char *const names[] = {
		"RDMA_WRITE",
		"RDMA_WRITE_WITH_IMM",
		"SEND",
		"SEND_WITH_IMM",
		"RDMA_READ",
		"ATOMIC_CMP_AND_SWP",
		"ATOMIC_FETCH_AND_ADD",
		"LOCAL_INV",
		"BIND_MW",
		"SEND_WITH_INV",
		"TSO",
		[14] = "FLUSH",
		"ATOMIC_WRITE",
	};

	return NAME_IN(names, opcode, "an unknown opcode");
}

static struct flag_names join(const char *prefix, const char *const *names, size_t count,
			      uint32_t flags)
{
	struct flag_names joined = { "" };
	size_t used = 0, room = sizeof(joined.text) - 64;

	for (size_t bit = 0; bit < count && used < room; bit++)
		if (flags & 1U << bit) {
			used += (size_t)sprintf(joined.text + used, "%s%s%s", used ? " | " : "",
						prefix, names[bit]);
			flags &= ~(1U << bit);
		}
	if (flags || !used)
		sprintf(joined.text + used, "%s%#x", used ? " | " : "", flags);
	return joined;
}

struct flag_names attribute_names(uint32_t mask)
{
	static const char *const names[] = {
		"STATE",
		"CUR_STATE",
		"EN_SQD_ASYNC_NOTIFY",
		"ACCESS_FLAGS",
		"PKEY_INDEX",
		"PORT",
		"QKEY",
		"AV",
		"PATH_MTU",
		"TIMEOUT",
		"RETRY_CNT",
		"RNR_RETRY",
		"RQ_PSN",
		"MAX_QP_RD_ATOMIC",
		"ALT_PATH",
		"MIN_RNR_TIMER",
		"SQ_PSN",
		"MAX_DEST_RD_ATOMIC",
		"PATH_MIG_STATE",
		"CAP",
		"DEST_QPN",
	};

	return join("IBV_QP_", names, ARRAY_SIZE(names), mask);
}

struct flag_names access_names(uint32_t access)
{
	static const char *const names[] = { "LOCAL_WRITE",   "REMOTE_WRITE", "REMOTE_READ",
					     "REMOTE_ATOMIC", "MW_BIND",      "ZERO_BASED",
					     "ON_DEMAND",     "HUGETLB" };

	return join("IBV_ACCESS_", names, ARRAY_SIZE(names), access);
}
