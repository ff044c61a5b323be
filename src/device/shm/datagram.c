/* Sending datagrams. The receiver matches them with receives, and drops those that find none. */
#include "device/verbs/datagram.h"
#include "base/clock.h"
#include "device/inspect/fault.h"
#include "device/shm/express.h"
#include "device/shm/rendezvous.h"
#include "device/shm/shm.h"
#include "device/shm/step.h"
#include "device/verbs/ah.h"

/* One stopped peer must not hold up a queue that serves many; after this its datagrams are lost. */
#define STALL_PATIENCE_NS (250 * NS_PER_MS)
/* Its thread would empty the ring and drop what the program has no receives for yet. */
#define FULL_RING_PATIENCE_NS (2 * NS_PER_MS)

/* A request, whether it is in the send queue or still the program's. */
struct outgoing {
	const struct ibv_ah_attr *path;
	uint32_t destination, qkey, length;
	__be32 imm;
	bool with_imm, solicited;
	const struct extents *local;
};

static int wait_or_drop(struct qp *qp, struct link *link)
{
	uint64_t now_ns = clock_now_ns();

	if (!link->stalled_since_ns || link->stalled_consumed != link->tx.consumed) {
		link->stalled_since_ns = now_ns;
		link->stalled_consumed = link->tx.consumed;
	}
	if (link->state == LINK_READY)
		link_await(link, qp_sleeps(qp), FULL_RING_PATIENCE_NS);
	return now_ns - link->stalled_since_ns < STALL_PATIENCE_NS ? STEP_WAIT : STEP_LOST;
}

static inline void fill(struct record *record, const struct qp *qp, const struct outgoing *datagram,
			uint16_t epoch)
{
	const struct ibv_ah_attr *path = datagram->path;
	uint16_t source_lid = device_lid(qp_device(qp), qp->attr.port_num, path->src_path_bits);
	char *payload = record->payload;

	if (path->is_global) {
		struct ibv_ah_attr from_port = *path;

		from_port.port_num = qp->attr.port_num;
		grh_build((struct ibv_grh *)payload, qp_device(qp), &from_port, datagram->length,
			  datagram->with_imm);
		payload += GRH_BYTES;
	}
	if (likely(datagram->local->count == 1))
		copy_bytes(payload, extent_bytes(datagram->local->at), datagram->length);
	else
		extents_gather(datagram->local, 0, payload, datagram->length);
	record->kind = RECORD_DATAGRAM;
	record->flags = (datagram->solicited ? RECORD_SOLICITED : 0) |
			(datagram->with_imm ? RECORD_HAS_IMM : 0) |
			(path->is_global ? RECORD_HAS_GRH : 0);
	record->qp_num = datagram->destination;
	record->epoch = epoch;
	record->service_level =
		source_lid || !path->is_global ? path->sl & 0xf : roce_packet_kind(record->payload);
	record->source_lid = source_lid;
	record->path_bits = source_lid ? path->dlid & PATH_BITS_MASK : 0;
	record->imm = datagram->imm;
	record->qkey = datagram->qkey;
	record->source_qp_num = qp->number;
}

static inline void announce(struct link *link, struct shared_qp *target, bool solicited)
{
	struct shared_sink sink = target->sink;

	if (target->srq != NO_INDEX)
		sink.eager |=
			load_relaxed(&link->tables->srqs[target->srq % MAX_SRQ].rq.limit) != 0;
	/* To read the counts below would take their lines from a receiver that polls. */
	if (!sink.eager && !link_sink_is_armed(link, sink, solicited))
		return;

	/* A datagram that is going to be dropped must not fire the CQ, so the receiver decides. */
	struct shared_rq *rq = target->srq == NO_INDEX
				       ? &target->rq
				       : &link->tables->srqs[target->srq % MAX_SRQ].rq;

	if (load_relaxed(&rq->posted) == load_relaxed(&rq->taken))
		link_call(link, false);
	else
		link_announce(link, sink, solicited);
}

/* A datagram that a fault has taken out of the stream. A corrupt one would fail its CRC. */
static void send_stray(const void *item, uint64_t damage)
{
	const struct record *stray = item;
	struct link *link = links[node_of(stray->qp_num)];
	struct record *record = !damage && link->state == LINK_READY
					? ring_reserve(&link->tx, stray->payload_bytes)
					: NULL;

	if (!record)
		return;
	memcpy(&record->kind, &stray->kind,
	       sizeof(*stray) - sizeof(stray->stamp) + stray->payload_bytes);
	ring_publish(&link->tx, record, stray->payload_bytes);
	announce(link, &link->tables->qps[index_of(stray->qp_num)],
		 stray->flags & RECORD_SOLICITED);
	if (link->is_self)
		progress_defer(); /* so that it is read even if this was not in a post */
}

static __attribute__((noinline)) void meet_fate(const struct fate *fate, const struct qp *qp,
						struct outgoing datagram, uint16_t epoch,
						uint32_t bytes)
{
	_Alignas(CACHE_LINE) char room[sizeof(struct record) + GRH_BYTES + MTU_BYTES];
	struct record *record = (struct record *)room;

	fill(record, qp, &datagram, epoch);
	record->payload_bytes = (uint16_t)bytes;
	fault_carry_out(fate, send_stray, record, sizeof(*record) + bytes);
}

static inline __attribute__((always_inline)) int send_on(struct link *link, struct qp *qp,
							 const struct outgoing *datagram)
{
	struct shared_qp *target = &link->tables->qps[index_of(datagram->destination)];
	uint32_t status = load_acquire(&target->status);

	if (unlikely(!state_receives(status_state(status)) || target->type != IBV_QPT_UD ||
		     target->medium != qp->shared->medium || target->qkey != datagram->qkey ||
		     target->port != device_port_at(qp_device(qp), datagram->path->dlid)))
		return STEP_LOST;

	uint32_t bytes = datagram->length + (datagram->path->is_global ? GRH_BYTES : 0);
	struct record *record = ring_reserve(&link->tx, bytes);
	struct fate fate;

	if (unlikely(!record))
		return wait_or_drop(qp, link);
	link->stalled_since_ns = 0;
	if (unlikely(fault_strikes(&fate))) {
		meet_fate(&fate, qp, *datagram, status_epoch(status), bytes);
		return STEP_DONE;
	}
	fill(record, qp, datagram, status_epoch(status));
	ring_publish(&link->tx, record, bytes);
	announce(link, target, datagram->solicited);
	return STEP_DONE;
}

int shm_send_datagram(struct qp *qp, const struct send_wqe *wqe, const struct extents *local)
{
	enum reach reach = link_reach(node_of(wqe->destination));
	struct link *link = links[node_of(wqe->destination)];

	if (unlikely(reach != REACH_READY))
		return reach == REACH_ABSENT ? STEP_LOST : wait_or_drop(qp, link);
	return send_on(link, qp,
		       &(struct outgoing){ &wqe->path, wqe->destination, wqe->qkey, wqe->length,
					   wqe->imm, opcode_rules[wqe->opcode].with_imm,
					   wqe->flags & IBV_SEND_SOLICITED, local });
}

static inline bool express_datagram(struct qp *qp, const struct ibv_send_wr *wr)
{
	uint32_t destination = wr->wr.ud.remote_qpn & NUMBER_MASK, bytes = wr->sg_list->length;
	struct link *link = links[node_of(destination)];
	const struct device *device = qp_device(qp);
	struct extents source;

	source.count = 1;
	if (unlikely((wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM) ||
		     !wr->wr.ud.ah || !device_path_is_local(device, &to_ah(wr->wr.ud.ah)->path) ||
		     !link || link->state != LINK_READY || link->is_self || link->broken ||
		     !tables_owner_lives(link->tables) || bytes - 1 >= mtu_bytes(device->mtu) ||
		     !express_source(qp, wr, source.at)))
		return false;
	if (send_on(link, qp,
		    &(struct outgoing){ &to_ah(wr->wr.ud.ah)->path, destination,
					qkey_to_send(qp, wr->wr.ud.remote_qkey), bytes,
					wr->imm_data, wr->opcode == IBV_WR_SEND_WITH_IMM,
					wr->send_flags & IBV_SEND_SOLICITED, &source }) !=
	    STEP_DONE)
		return false;
	express_count(qp, bytes);
	express_complete(qp, wr, IBV_WR_SEND);
	return true;
}

struct ibv_send_wr *express_datagrams(struct qp *qp, struct ibv_send_wr *wr)
{
	if (qp->state != IBV_QPS_RTS || qp->sq.done != qp->sq.head || !qp->sq.max_sge ||
	    inspecting(INSPECT_ANY))
		return wr;
	while (wr && wr->num_sge == 1 && sq_has_room_at(&qp->sq, qp->sq.head) &&
	       express_datagram(qp, wr))
		wr = wr->next;
	return wr;
}
