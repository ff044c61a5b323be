/* Automatic path migration: the states of a connected QP that has an alternate path. */
#include "device/verbs/migration.h"

#include "device/core/refusal.h"

static int check_alternate(const struct device *device, const struct ibv_qp_attr *attr)
{
	struct ibv_ah_attr path = attr->alt_ah_attr;

	if (path.port_num != attr->alt_port_num || attr->alt_pkey_index || attr->alt_timeout >= 32)
		return refusal(EINVAL, "alt_ah_attr.port_num differs from alt_port_num, "
				       "alt_pkey_index is not 0, or alt_timeout is above 31");
	return device_check_path(device, &path);
}

int migration_check(const struct qp *qp, const struct ibv_qp_attr *attr, int mask,
		    enum ibv_mig_state state)
{
	bool arms = (mask & IBV_QP_PATH_MIG_STATE) && state != IBV_MIG_MIGRATED;

	if (!arms && !(mask & IBV_QP_ALT_PATH))
		return 0;
	if (device_is_roce(qp_device(qp)))
		return refusal(EOPNOTSUPP, "a RoCE device has no alternate paths");
	/* Only the peer's packets can arm a QP. */
	if (arms && state != IBV_MIG_REARM && state != qp->attr.path_mig_state)
		return refusal(EINVAL, "a program can ask for IBV_MIG_REARM, and only the peer's "
				       "packets arm a QP");
	return check_alternate(qp_device(qp), attr);
}

void migration_enter(struct qp *qp, enum ibv_mig_state state)
{
	struct ibv_qp_attr *attr = &qp->attr;

	if (state == attr->path_mig_state)
		return;
	if (attr->path_mig_state == IBV_MIG_ARMED && state == IBV_MIG_MIGRATED) {
		attr->ah_attr = attr->alt_ah_attr;
		attr->port_num = attr->alt_port_num;
		attr->timeout = attr->alt_timeout;
		qp_raise(qp, IBV_EVENT_PATH_MIG);
	}
	attr->path_mig_state = state;
	qp_set_state(qp, qp->state);
	link_call(qp->link, change_path, qp);
}

static bool came_by_alternate_path(const struct qp *qp, const struct path_header *header)
{
	const struct ibv_ah_attr *path = &qp->attr.alt_ah_attr;

	return header->slid == path->dlid &&
	       header->dlid == device_lid(qp_device(qp), path->port_num, path->src_path_bits);
}

void migration_see_request(struct qp *qp, const struct path_header *header)
{
	if (qp->attr.path_mig_state == IBV_MIG_REARM && !header->migrated &&
	    device_port_at(qp_device(qp), header->dlid) == qp->attr.port_num)
		migration_enter(qp, IBV_MIG_ARMED);
	if (qp->attr.path_mig_state != IBV_MIG_ARMED || !header->migrated)
		return;
	if (came_by_alternate_path(qp, header))
		migration_enter(qp, IBV_MIG_MIGRATED);
	else
		qp_raise(qp, IBV_EVENT_PATH_MIG_ERR);
}
