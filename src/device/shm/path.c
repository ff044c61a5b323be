/*
 * Ports and path migration. Every packet of a card tells of its path and of its sender's state of
 * migration. Here one record does so whenever either end has changed, and the responder's status
 * afterwards stands for the acknowledgement.
 */
#include "device/shm/path.h"

#include "device/shm/step.h"
#include "device/verbs/migration.h"

/* True once the responder has taken the record in. */
static bool tell(struct qp *qp, struct outbox *outbox, uint32_t status)
{
	const struct ibv_ah_attr *path = &qp->attr.ah_attr;
	struct route *route = route_of(qp);

	if (route->told_status != status) {
		struct path_header header = {
			device_lid(qp_device(qp), qp->attr.port_num, path->src_path_bits),
			path->dlid, qp->attr.path_mig_state == IBV_MIG_MIGRATED
		};
		struct record *record = ring_reserve(&outbox->ring, sizeof(header));

		if (!record)
			return false;
		record->kind = RECORD_PATH;
		record->flags = 0;
		record->to = (struct record_address){ qp->attr.dest_qp_num,
						      .epoch = status_epoch(status) };
		memcpy(record->payload, &header, sizeof(header));
		ring_publish(&outbox->ring, record, sizeof(header));
		route->told_status = status;
		route->told_mark = outbox->ring.tail;
		peer_call(outbox->peer, true, NO_INDEX);
	}
	return ring_has_consumed(&outbox->ring, route->told_mark);
}

/* Whether a packet in state `mine` can change a responder in state `theirs`. */
static bool is_news(enum ibv_mig_state mine, enum ibv_mig_state theirs)
{
	return theirs == (mine == IBV_MIG_MIGRATED ? IBV_MIG_ARMED : IBV_MIG_REARM);
}

int path_check(struct qp *qp, struct outbox *outbox, const struct shared_qp *responder,
	       uint32_t *status)
{
	enum ibv_mig_state mine = qp->attr.path_mig_state;

	if (is_news(mine, status_migration(*status))) {
		uint32_t before = *status;

		if (!tell(qp, outbox, before))
			return wait_for_ring(qp, outbox);
		*status = load_acquire(&responder->status);
		if (status_epoch(*status) != status_epoch(before) ||
		    !state_receives(status_state(*status)))
			return CAUSE_PEER_RESTARTED;
		if (is_news(mine, status_migration(*status)))
			return CAUSE_PEER_PORT;
	}
	route_of(qp)->told_status = 0;
	if (responder->port != device_port_at(qp_device(qp), qp->attr.ah_attr.dlid))
		return CAUSE_PEER_PORT;
	if (!qp_is_reliable(qp))
		return 0;
	if (responder->peer_port != qp->attr.port_num)
		return CAUSE_NO_WAY_BACK;
	if (mine == IBV_MIG_REARM && status_migration(*status) != IBV_MIG_MIGRATED)
		migration_enter(qp, IBV_MIG_ARMED);
	return 0;
}

bool path_take(struct qp *qp, const struct record *record, uint32_t payload_bytes)
{
	struct path_header header;

	if (payload_bytes != sizeof(header))
		return false;
	memcpy(&header, record->payload, sizeof(header));
	if (qp && state_receives(qp->state))
		migration_see_request(qp, &header);
	return true;
}
