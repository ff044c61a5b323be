/* Sending datagrams. The receiver matches them with receives, and drops those that find none. */
#include "device/shm/dial.h"
#include "device/shm/fast.h"
#include "device/shm/multicast.h"
#include "device/shm/step.h"
#include "device/verbs/ah.h"

/* One stopped peer must not hold up a queue that serves many; after this its datagrams are lost. */
#define STALL_TIMEOUT_NS (250 * NS_PER_MS)
/* Its thread would empty the ring and drop what the program has no receives for yet. */
#define FULL_RING_TIMEOUT_NS (2 * NS_PER_MS)

static int wait_or_drop(uint64_t *since_ns)
{
	uint64_t now_ns = clock_now_ns();

	*since_ns = *since_ns ?: now_ns;
	return now_ns - *since_ns < STALL_TIMEOUT_NS ? STEP_WAIT : CAUSE_PEER_STALLED;
}

static __attribute__((noinline)) int wait_for_room(struct qp *qp, struct outbox *outbox)
{
	if (outbox->full_limit != outbox->ring.limit)
		outbox->full_since_ns = 0;
	outbox->full_limit = outbox->ring.limit;
	outbox_await(outbox, qp_sleeps(qp), outbox->peer->is_self ? 0 : FULL_RING_TIMEOUT_NS);
	return wait_or_drop(&outbox->full_since_ns);
}

static inline __attribute__((always_inline)) void fill(struct record *record, const struct qp *qp,
						       const struct send_wqe *wqe,
						       const struct extents *local, uint16_t epoch)
{
	const struct ibv_ah_attr *path = &wqe->path;
	uint16_t source_lid = device_lid(qp_device(qp), path->port_num, path->src_path_bits);
	bool has_imm = wqe->opcode == IBV_WR_SEND_WITH_IMM;
	char *payload = record->payload;

	if (path->is_global) {
		grh_build((struct ibv_grh *)payload, qp_device(qp), path, wqe->length, has_imm);
		payload += GRH_BYTES;
	}
	if (likely(local->count == 1) && !extent_is_split(local->at))
		copy_bytes(payload, extent_bytes(local->at), wqe->length);
	else
		extents_gather(local, 0, payload, wqe->length);
	record->kind = RECORD_DATAGRAM;
	record->flags = (wqe->flags & RECORD_SOLICITED) | (has_imm ? RECORD_HAS_IMM : 0) |
			(path->is_global ? RECORD_HAS_GRH : 0);
	record->imm = wqe->imm;
	record->qkey = wqe->qkey;
	record->to.qp_num = wqe->destination;
	record->to.source_qp_num = qp->number;
	record->to.epoch = epoch;
	record->to.source_lid = source_lid;
	record->to.service_level =
		source_lid || !path->is_global ? path->sl & 0xf : roce_packet_kind(record->payload);
	record->to.path_bits = source_lid ? path->dlid & PATH_BITS_MASK : 0;
}

static inline void announce(struct outbox *outbox, struct shared_qp *target, bool solicited)
{
	outbox_announce(outbox, target->sink,
			target->srq == NO_INDEX
				? &target->rq
				: &outbox->peer->tables->srqs[target->srq % MAX_SRQ].rq,
			solicited);
}

/* A datagram that a fault has taken out of the stream. A corrupt one would fail its CRC. */
static void send_stray(const void *item, uint64_t damage)
{
	const struct record *stray = item;
	struct peer *peer = peers[node_of(stray->to.qp_num)];

	if (damage || peer->state != PEER_READY)
		return;

	struct shared_qp *target = &peer->tables->qps[index_of(stray->to.qp_num)];
	struct outbox *outbox = outbox_to(COMMON_SHARD, peer, target->sink.shard);
	struct record *record = outbox ? ring_reserve(&outbox->ring, stray->payload_bytes) : NULL;

	if (!record)
		return;
	memcpy(&record->kind, &stray->kind,
	       sizeof(*stray) - sizeof(stray->stamp) + stray->payload_bytes);
	ring_publish(&outbox->ring, record, stray->payload_bytes);
	announce(outbox, target, stray->flags & RECORD_SOLICITED);
}

static __attribute__((noinline)) void meet_fate(const struct fate *fate, const struct qp *qp,
						const struct send_wqe *wqe,
						const struct extents *local, uint16_t epoch)
{
	_Alignas(CACHE_LINE) char room[sizeof(struct record) + GRH_BYTES + MTU_BYTES];
	struct record *record = (struct record *)room;

	fill(record, qp, wqe, local, epoch);
	record->payload_bytes = (uint16_t)(wqe->length + (wqe->path.is_global ? GRH_BYTES : 0));
	fault_carry_out(fate, send_stray, record, sizeof(*record) + record->payload_bytes);
}

static inline __attribute__((always_inline)) int send_to(struct peer *peer, struct qp *qp,
							 const struct send_wqe *wqe,
							 const struct extents *local,
							 bool has_faults)
{
	struct shared_qp *target = &peer->tables->qps[index_of(wqe->destination)];
	uint32_t status = load_acquire(&target->status);
	enum cause cause = check_peer(target, status, qp->shared);

	if (unlikely(cause))
		return (int)cause;
	if (unlikely(target->qkey != wqe->qkey))
		return CAUSE_QKEY;
	if (unlikely(target->port != device_port_at(qp_device(qp), wqe->path.dlid)))
		return CAUSE_PEER_PORT;

	struct outbox *outbox = outbox_to(qp_shard(qp), peer, target->sink.shard);
	uint32_t bytes = wqe->length + (wqe->path.is_global ? GRH_BYTES : 0);
	struct record *record = outbox ? ring_reserve(&outbox->ring, bytes) : NULL;
	struct fate fate;

	if (unlikely(!record))
		return outbox ? wait_for_room(qp, outbox) : CAUSE_PEER_STALLED;
	if (has_faults && fault_roll(&fate)) {
		meet_fate(&fate, qp, wqe, local, status_epoch(status));
		return STEP_DONE;
	}
	fill(record, qp, wqe, local, status_epoch(status));
	ring_publish(&outbox->ring, record, bytes);
	announce(outbox, target, wqe->flags & IBV_SEND_SOLICITED);
	return STEP_DONE;
}

int shm_send_unicast(struct qp *qp, const struct send_wqe *wqe, const struct extents *local)
{
	int result = peer_reach(qp_shard(qp), node_of(wqe->destination));
	struct peer *peer = peers[node_of(wqe->destination)];

	if (result == STEP_WAIT && peer) {
		uint64_t since_ns = load_relaxed(&peer->awaited_since_ns);

		result = wait_or_drop(&since_ns);
		store_relaxed(&peer->awaited_since_ns, since_ns);
	}
	if (unlikely(result))
		return result;
	qp->is_fast = qp->state == IBV_QPS_RTS;
	return send_to(peer, qp, wqe, local, faults_are_set);
}

int shm_send_datagram(struct qp *qp, struct send_wqe *wqe, const struct extents *local)
{
	return device_path_is_local(qp_device(qp), &wqe->path) ? shm_send_unicast(qp, wqe, local)
							       : shm_send_multicast(qp, wqe, local);
}

bool shm_send_datagram_fast(struct qp *qp, struct send_wqe *wqe)
{
	struct peer *peer = peers[node_of(wqe->destination)];
	const struct device *device = qp_device(qp);
	struct extents local;

	local.count = 1;
	local.at->file = 0;
	local.at->address = (uintptr_t)sq_local_bytes(qp, wqe, 0);
	if (unlikely(!local.at->address || wqe->length > mtu_bytes(device->mtu) || faults_are_set ||
		     !device_path_is_local(device, &wqe->path) || !peer ||
		     peer->state != PEER_READY || !tables_owner_lives(peer->tables) ||
		     !load_acquire(&peer->theirs->has_joined) ||
		     send_to(peer, qp, wqe, &local, false)))
		return false;
	qp->sq.next++;
	sq_complete(qp);
	return true;
}
