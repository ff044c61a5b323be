/* The path to a peer: finding it, and telling it in the forms that librdmacm asks for. */
#pragma once
#include "device/cm/channel.h"

#include <infiniband/sa.h>

#define CM_DATAGRAM_QKEY 0x01234567U /* RDMA_UDP_QKEY */

/* These return 0 or an errno. That there is no route is told by an event. `source` may be NULL. */
int path_resolve_address(struct cm_id *id, const struct cm_address *source,
			 const struct cm_address *destination);
int path_resolve_route(struct cm_id *id);
int path_qp_attributes(const struct cm_id *id, uint32_t state, struct ib_uverbs_qp_attr *attr);

/* Whether the GID is that of a port of adv0 on some host, and the IP addresses that lead there. */
bool path_on_fabric(const union ibv_gid *gid, struct flow *flow);
/* Of the id's source or destination; 0 on RoCE. */
uint16_t path_lid(const struct cm_id *id, const struct cm_address *end);

/* struct rdma_ucm_query_path_resp with one path. */
struct path_report {
	uint32_t count, reserved;
	struct ibv_path_data data;
};

void path_describe_ends(const struct cm_id *id, bool as_gids,
			struct rdma_ucm_query_addr_resp *ends);
void path_describe(const struct cm_id *id, struct path_report *report);
/* Both at once, in the form that has room only for IP. Returns 0 or an errno. */
int path_describe_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *route);
void path_address_vector(const struct cm_id *id, struct ib_uverbs_ah_attr *vector);
