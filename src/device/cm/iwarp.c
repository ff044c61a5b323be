/* Moves QPs, and rewrites events, as the kernel's iWARP side does. */
#include "device/cm/iwarp.h"

#include "device/cm/connection.h"
#include "device/cm/host.h"
#include "device/cm/path.h"

int iwarp_connect_qp(const struct cm_id *id)
{
	int error = 0;

	for (uint32_t state = IBV_QPS_RTR; host_owns_qps() && !error && state <= IBV_QPS_RTS;
	     state++) {
		struct ib_uverbs_qp_attr attr = { 0 };

		error = path_qp_attributes(id, state, &attr) ?: host_move_qp(id->qp_num, &attr);
	}
	return error;
}

void iwarp_adapt_attributes(struct ib_uverbs_qp_attr *attr)
{
	if (!host_owns_qps())
		return;
	attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	if (attr->qp_state != IBV_QPS_INIT)
		attr->qp_attr_mask = 0;
}

void iwarp_adapt_event(struct rdma_ucm_event_resp *report)
{
	struct cm_id *id = host_owns_qps() ? id_find(CM_BY_HANDLE, report->id) : NULL;
	int error;

	if (!id)
		return;
	if (report->event == CM_EVENT_CONNECT_RESPONSE) {
		error = iwarp_connect_qp(id) ?: connection_confirm(id);
		report->event = error ? CM_EVENT_CONNECT_ERROR : CM_EVENT_ESTABLISHED;
		report->status = (uint32_t)-error;
	} else if (report->event == CM_EVENT_DISCONNECTED) {
		host_move_qp(id->qp_num, &(struct ib_uverbs_qp_attr){ .qp_attr_mask = IBV_QP_STATE,
								      .qp_state = IBV_QPS_ERR });
	} else if (report->event == CM_EVENT_REJECTED && report->status == CM_REJ_INVALID_SERVICE) {
		report->status = (uint32_t)-ECONNREFUSED;
		report->param.conn.private_data_len = 0;
	} else if (report->event == CM_EVENT_REJECTED) {
		report->status = (uint32_t)-ECONNRESET;
	}
}
