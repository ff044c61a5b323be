/*
 * Ports and path migration. Every packet of a card tells of its path and of its sender's state of
 * migration. Here one record does so whenever either end has changed, and the responder's status
 * afterwards stands for the acknowledgement.
 */
#include "device/shm/path.h"

#include "device/shm/addressee.h"
#include "device/shm/shm.h"
#include "device/shm/step.h"
#include "device/verbs/migration.h"

void shm_change_path(struct qp *qp)
{
	struct route *route = &qp->route;

	/* No responder has this status, so the next step binds the route again. */
	route->status = make_status(status_epoch(route->status), IBV_QPS_RESET);
	route->express = false;
	route->told_status = 0;
	route->transfer.obstacle = OBSTACLE_NONE;
}

/* True once the responder has taken the record in. */
static bool tell(struct qp *qp, struct link *link, uint32_t status)
{
	const struct ibv_ah_attr *path = &qp->attr.ah_attr;
	struct route *route = &qp->route;

	if (route->told_status != status) {
		struct path_header header = {
			device_lid(qp_device(qp), qp->attr.port_num, path->src_path_bits),
			path->dlid, qp->attr.path_mig_state == IBV_MIG_MIGRATED
		};
		struct record *record = ring_reserve(&link->tx, sizeof(header));

		if (!record)
			return false;
		record->kind = RECORD_PATH;
		record->qp_num = qp->attr.dest_qp_num;
		record->epoch = status_epoch(status);
		memcpy(record->payload, &header, sizeof(header));
		ring_publish(&link->tx, record, sizeof(header));
		route->told_status = status;
		route->told_mark = link->tx.tail;
		link_call(link, true);
	}
	return ring_has_consumed(&link->tx, route->told_mark);
}

/* Whether a packet in state `mine` can change a responder in state `theirs`. */
static bool is_news(enum ibv_mig_state mine, enum ibv_mig_state theirs)
{
	return theirs == (mine == IBV_MIG_MIGRATED ? IBV_MIG_ARMED : IBV_MIG_REARM);
}

bool path_leads_to(struct qp *qp, struct link *link, const struct shared_qp *responder,
		   uint32_t *status, bool *pending)
{
	enum ibv_mig_state mine = qp->attr.path_mig_state;

	if (is_news(mine, status_migration(*status))) {
		uint32_t before = *status;

		if (!tell(qp, link, before)) {
			wait_for_ring(qp, link);
			*pending = true;
			return false;
		}
		*status = load_acquire(&responder->status);
		if (status_epoch(*status) != status_epoch(before) ||
		    !state_receives(status_state(*status)) ||
		    is_news(mine, status_migration(*status)))
			return false;
	}
	qp->route.told_status = 0;
	if (responder->port != device_port_at(qp_device(qp), qp->attr.ah_attr.dlid))
		return false;
	if (!qp_is_reliable(qp))
		return true;
	if (responder->peer_port != qp->attr.port_num)
		return false;
	if (mine == IBV_MIG_REARM && status_migration(*status) != IBV_MIG_MIGRATED)
		migration_enter(qp, IBV_MIG_ARMED);
	return true;
}

bool path_take(const struct record *record, uint32_t payload_bytes)
{
	struct qp *qp = record_qp(record);
	struct path_header header;

	if (payload_bytes != sizeof(header))
		return false;
	memcpy(&header, record->payload, sizeof(header));
	if (qp && state_receives(qp->state))
		migration_see_request(qp, &header);
	return true;
}
