/* Attaching QPs to multicast groups. The node's tables hold the only record of it. */
#include "device/verbs/multicast.h"

#include "device/core/refusal.h"

#include <unistd.h>

static struct shared_member *find(const struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	for (uint32_t i = 0; i < members_used(node.tables); i++)
		if (member_of(&node.tables->members[i], gid, lid) == qp->number)
			return &node.tables->members[i];
	return NULL;
}

/* The first entry from `start` on that has this number, which is 0 for a free one. */
static uint32_t next_with(uint32_t qp_num, uint32_t start)
{
	while (start < members_used(node.tables) &&
	       load_relaxed(&node.tables->members[start].qp_num) != qp_num)
		start++;
	return start;
}

static uint16_t lid_that_counts(const struct qp *qp, uint16_t lid)
{
	return device_is_roce(qp_device(qp)) ? 0 : lid;
}

static int check_group(const struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	if (qp->type != IBV_QPT_UD)
		return refusal(EINVAL, "only UD QPs join multicast groups, and this one is %s",
			       type_name(qp->type));
	if (!gid_is_multicast(gid))
		return refusal(EINVAL, "the GID is not a multicast address");
	if (!device_is_roce(qp_device(qp)) && !lid_is_multicast(lid))
		return refusal(EINVAL, "lid is %#x, and a group's is from 0xc000 to 0xfffe", lid);
	return 0;
}

static int add(struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	uint32_t place = next_with(0, 0);

	if (find(qp, gid, lid))
		return 0;
	if (place == MAX_MEMBERS)
		return shortage(ENOMEM, "a process may attach QPs to groups %u times", MAX_MEMBERS);

	int error = link_for_path(qp_device(qp), NULL)->join_group(qp, gid);
	struct shared_member *member = &node.tables->members[place];

	if (error)
		return error;
	member->gid = *gid;
	member->lid = lid;
	store_release(&member->qp_num, qp->number); /* acquired in member_of() */
	store_release(&node.tables->members_used, max_u32(members_used(node.tables), place + 1));
	return 0;
}

int multicast_attach(struct ibv_qp *ibv, const union ibv_gid *gid, uint16_t lid)
{
	struct qp *qp = to_qp(ibv);

	if (!node_enter(qp->generation))
		return failure(EIO);

	int error = check_group(qp, gid, lid) ?: add(qp, gid, lid_that_counts(qp, lid));
	const struct link *link = link_for_path(qp_device(qp), NULL);

	/* Whatever is sent after this call has returned must find the QP. */
	while (!error && link->has_joined && !link->has_joined()) {
		node_unlock();
		usleep(200);
		node_lock();
	}
	node_unlock();
	return failure(error);
}

static void drop(const struct qp *qp, struct shared_member *member)
{
	link_call(link_for_path(qp_device(qp), NULL), leave_group, qp, &member->gid);
	store_relaxed(&member->qp_num, 0);
	release_fence(); /* before the entry is used again */
}

int multicast_detach(struct ibv_qp *ibv, const union ibv_gid *gid, uint16_t lid)
{
	struct qp *qp = to_qp(ibv);

	if (!node_enter(qp->generation))
		return failure(EIO);

	struct shared_member *member = find(qp, gid, lid_that_counts(qp, lid));

	if (member)
		drop(qp, member);
	node_unlock();
	return member ? 0 : failure(refusal(EINVAL, "the QP is not attached to that group"));
}

bool multicast_has(const struct qp *qp)
{
	return next_with(qp->number, 0) < members_used(node.tables);
}

void multicast_detach_all(const struct qp *qp)
{
	for (uint32_t i = 0; (i = next_with(qp->number, i)) < members_used(node.tables); i++)
		drop(qp, &node.tables->members[i]);
}
