/* The limits of the software device, as ibv_query_device reports them. */
#pragma once
#include "base/util.h"

#include <infiniband/verbs.h>

/* A QP or SRQ number is a node (a process on this host) and an index into that node's table. */
#define INDEX_BITS 14
#define INDEX_MASK ((1U << INDEX_BITS) - 1)
#define NUMBER_MASK 0xffffffU
#define NODE_SLOTS 1024U
#define FIRST_NODE 1U /* node 0 would hold QP 0 and 1 */
#define LAST_NODE 1022U /* node 1023 would hold the multicast QP */

#define SHARDS 8U /* see core/shard.h */

#define MULTICAST_QP 0xffffffU

#define MAX_QP (1U << INDEX_BITS)
#define MAX_SRQ (1U << INDEX_BITS)
#define MAX_CQ (1U << 15)
#define MR_INDEX_BITS 18
#define MAX_MR (1U << MR_INDEX_BITS)
#define MAX_MW (1U << 16)
#define MAX_MEMBERS 1024U /* attachments of QPs to multicast groups */
#define MAX_PD (1U << 20)
#define MAX_AH (1U << 24)
#define MAX_WR 32768U
#define MAX_CQE ((1U << 22) - 1)
#define MAX_SGE 16U
#define MAX_INLINE_BYTES 512U
#define MAX_RD_ATOMIC 16U
#define MAX_MESSAGE_BYTES (1U << 31)
#define MAX_MR_BYTES (UINT64_C(1) << 46)
#define MTU_BYTES 4096U
#define GRH_BYTES 40U
#define PSN_MASK 0xffffffU

static inline uint32_t node_of(uint32_t number)
{
	return (number & NUMBER_MASK) >> INDEX_BITS;
}

static inline uint32_t index_of(uint32_t number)
{
	return number & INDEX_MASK;
}

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}
