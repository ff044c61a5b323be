/* The multicast groups that UD QPs are attached to. */
#pragma once
#include "device/verbs/qp.h"

int multicast_attach(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
int multicast_detach(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);

/* The rest needs the node's lock. */
bool multicast_has(const struct qp *qp);
void multicast_detach_all(const struct qp *qp);

/* How many entries of a node's `members` are worth a look. The node may be a peer. */
static inline uint32_t members_used(struct tables *tables)
{
	return min_u32(load_acquire(&tables->members_used), MAX_MEMBERS);
}

/* The number of the entry's QP if it is in that group, else 0. On RoCE the LID is 0. */
static inline uint32_t member_of(struct shared_member *member, const union ibv_gid *gid,
				 uint16_t lid)
{
	uint32_t qp_num = load_acquire(&member->qp_num);
	bool matches = qp_num && member->lid == lid && gid_equal(&member->gid, gid);

	acquire_fence();
	return matches && load_relaxed(&member->qp_num) == qp_num ? qp_num : 0;
}
