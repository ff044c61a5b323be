/* The short way for a WRITE or READ; see express.h. */
#include "device/shm/express.h"

#include "device/shm/region.h"
#include "device/shm/step.h"

bool express_rdma(struct qp *qp, const struct ibv_send_wr *wr, uint32_t revocations)
{
	struct route *route = &qp->route;
	uint32_t bytes = wr->sg_list->length;
	bool reads = wr->opcode == IBV_WR_RDMA_READ;
	struct ibv_sge range = { wr->wr.rdma.remote_addr, bytes, wr->wr.rdma.rkey };
	struct extents remote;
	struct extent local;
	char *mapped;

	if (bytes - 1 >= FRAGMENT_BYTES || !route_is_clear(route))
		return false;
	if (reads ? !qp_is_reliable(qp) || !qp->attr.max_rd_atomic ||
			    wr->send_flags & IBV_SEND_INLINE ||
			    !access_check(node.tables, qp->pd, wr->sg_list, IBV_ACCESS_LOCAL_WRITE,
					  &local)
		  : wr->opcode != IBV_WR_RDMA_WRITE || !express_source(qp, wr, &local))
		return false;
	if (judge_access(route->link->tables, route->responder, route->pd,
			 &opcode_rules[reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE], &range,
			 &remote) ||
	    !(mapped = mapping_of(route->link, &remote.at[0])))
		return false;
	if (guard_copy(route->link, (struct warrant){ revocations, range.lkey },
		       reads ? extent_bytes(&local) : mapped, reads ? mapped : extent_bytes(&local),
		       bytes, reads ? 0 : write_tail_bytes(remote.at[0].address + bytes, bytes)) !=
	    COPY_DONE)
		return false;
	express_count(qp, bytes);
	express_complete(qp, wr, wr->opcode);
	return true;
}
