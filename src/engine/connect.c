/* Walks QPs through the verbs states, up to ready to send. */
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "common/options.h"
#include "common/qp_states.h"
#include "engine/address.h"
#include "engine/qp.h"

#define PSN_MASK 0xffffff
#define RETRY_COUNT 7
#define MIN_RNR_TIMER 8 /* 0.16 ms */

enum ibv_qp_state verbs_state(struct ibv_qp *verbs)
{
	struct ibv_qp_init_attr creation;
	struct ibv_qp_attr now;

	return ibv_query_qp(verbs, &now, IBV_QP_STATE, &creation) ? IBV_QPS_UNKNOWN : now.qp_state;
}

void qp_become_ready(struct adv_qp *qp)
{
	const struct adv_device *device = qp->engine->device;
	enum adv_transport transport = qp->options.transport;
	struct send_queue *sq = &qp->sq;

	qp->state = QP_READY;
	qp->was_connected = true;
	qp->own_rq.plain = qp->options.on_receive && !qp->receive_cq->timestamps_ns &&
			   qp->options.when_empty == ADV_EMPTY_WAIT;
	sq->length_max = transport == ADV_UD ? qp->mtu_bytes : device->port.max_msg_sz;
	sq->opcodes = 1U << ADV_SEND;
	if (transport == ADV_UD) {
		sq->short_datagram_bytes = min_u32(sq->inline_bytes, sq->length_max);
		return;
	}
	sq->opcodes |= 1U << ADV_WRITE;
	sq->short_bytes = sq->inline_bytes;
	if (transport == ADV_UC)
		return;
	sq->opcodes |= 1U << ADV_READ;
	if (device->limits.atomic_cap != IBV_ATOMIC_NONE)
		sq->opcodes |= 1U << ADV_COMPARE_SWAP | 1U << ADV_FETCH_ADD;
}

/* A fresh PSN keeps the packets of an earlier connection out of this one. */
static uint32_t choose_psn(void)
{
	uint32_t psn;

	if (getrandom(&psn, sizeof(psn), GRND_NONBLOCK) != sizeof(psn))
		psn = (uint32_t)clock_now_ns();
	return psn & PSN_MASK;
}

int qp_start(struct adv_qp *qp)
{
	const struct adv_device_info *device = &qp->engine->device->info;
	enum ibv_qp_state state = qp->options.adopt ? verbs_state(qp->verbs) : IBV_QPS_RESET;
	bool datagram = qp->options.transport == ADV_UD;
	struct ibv_qp_attr attributes = {
		.port_num = (uint8_t)device->port,
		.qp_access_flags = qp->options.access,
		.qkey = qp->options.qkey,
		.sq_psn = choose_psn(),
	};
	int error;

	qp->state = QP_NEW;
	qp->was_connected = qp->own_rq.plain = false;
	qp->psn = attributes.sq_psn;
	qp->mtu_bytes = min_u32(device->mtu_bytes, qp->options.mtu_bytes);
	if ((error = qp_advance(qp->verbs, &attributes, state,
				datagram ? IBV_QPS_RTS : IBV_QPS_INIT)) ||
	    (qp->xrc_target &&
	     (error = qp_advance(qp->xrc_target, &attributes, IBV_QPS_RESET, IBV_QPS_INIT))) ||
	    (qp->own_rq.key && (error = receive_start(&qp->own_rq))))
		return error;
	if (datagram || state == IBV_QPS_RTS)
		qp_become_ready(qp);
	return 0;
}

int qp_check_ready(struct adv_qp *qp)
{
	if (qp->state == QP_NEW && qp->options.adopt && verbs_state(qp->verbs) == IBV_QPS_RTS)
		qp_become_ready(qp);
	if (qp->state == QP_READY)
		return 0;
	if (qp->state == QP_NEW)
		return fail(-ENOTCONN, "QP %#x is not connected; connect it first",
			    qp->entry.number);
	return qp_report(qp);
}

static int connect_datagram(struct adv_qp *qp, const struct adv_address *address)
{
	struct adv_peer *peer;
	int error = adv_peer_create(qp, address, &peer);

	if (error)
		return error;
	adv_peer_release(qp->peer);
	qp->peer = peer;
	return 0;
}

int qp_join(struct adv_qp *qp, struct ibv_qp_attr *attributes)
{
	int error;

	attributes->min_rnr_timer = MIN_RNR_TIMER;
	attributes->timeout = (uint8_t)qp->options.ack_timeout;
	attributes->retry_cnt = RETRY_COUNT;
	attributes->rnr_retry = (uint8_t)qp->options.rnr_retries;
	error = qp_advance(qp->verbs, attributes, IBV_QPS_INIT, IBV_QPS_RTS);
	if (error)
		return error;
	qp->mtu_bytes = mtu_to_bytes(attributes->path_mtu);
	qp_become_ready(qp);
	return 0;
}

static int connect_to(struct adv_qp *qp, const struct address *theirs)
{
	uint32_t reads = min_u32(qp->options.outstanding_reads,
				 (uint32_t)qp->engine->device->limits.max_qp_init_rd_atom);
	struct ibv_qp_attr attributes;
	struct address ours;
	int error;

	address_of(qp, &ours);
	attributes = (struct ibv_qp_attr){
		.ah_attr = address_path(qp, theirs),
		.path_mtu = min_u32(ours.mtu, theirs->mtu),
		.dest_qp_num = theirs->target_number,
		.rq_psn = theirs->psn,
		.sq_psn = ours.psn,
		.max_dest_rd_atomic = ours.responder_resources,
		.max_rd_atomic = (uint8_t)min_u32(reads, theirs->responder_resources),
	};
	qp->remote_srq_number = theirs->srq_number;
	error = qp_join(qp, &attributes);
	if (error || !qp->xrc_target)
		return error;
	attributes.dest_qp_num = theirs->qp_number;
	error = qp_advance(qp->xrc_target, &attributes, IBV_QPS_INIT, IBV_QPS_RTS);
	if (error)
		qp_fail(qp, error, "%s", adv_last_error());
	return error;
}

int qp_check_unconnected(struct adv_qp *qp)
{
	if (qp->state > QP_READY)
		return qp_report(qp);
	if (qp->state == QP_READY || qp->connection)
		return fail(-EISCONN, "QP %#x is connected already; reset it first",
			    qp->entry.number);
	return 0;
}

int adv_qp_connect(struct adv_qp *qp, const struct adv_address *bytes)
{
	struct address address;
	int error;

	if (qp->options.transport == ADV_UD && qp->state <= QP_READY)
		return connect_datagram(qp, bytes);
	error = qp_check_unconnected(qp) ?: address_decode_for(qp, bytes, &address);
	if (error)
		return error;
	return address.network == NETWORK_IWARP ? pairing_begin(qp, &address)
						: connect_to(qp, &address);
}

/* The second exchange keeps either side from sending before the other can receive. */
int adv_qp_connect_socket(struct adv_qp *qp, int fd, uint64_t timeout_ns)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	struct adv_address ours, theirs;
	uint8_t ready, peer_ready = 0;
	int error;

	if (qp->state > QP_READY)
		return qp_report(qp);
	adv_qp_address(qp, &ours);
	error = adv_socket_exchange(fd, &ours, sizeof(ours), &theirs, sizeof(theirs), timeout_ns);
	if (error)
		return error;
	error = adv_qp_connect(qp, &theirs);
	ready = !error;
	if (error) {
		char cause[ERROR_TEXT_BYTES];

		/* The peer is told if that can be done at once; our own cause matters more. */
		snprintf(cause, sizeof(cause), "%s", adv_last_error());
		if (adv_socket_exchange(fd, &ready, 1, NULL, 0, 0))
			error_set("%s", cause);
		return error;
	}
	error = adv_socket_exchange(fd, &ready, 1, &peer_ready, 1, time_left_ns(deadline_ns));
	if (!error && peer_ready != 1)
		error = fail(-ECONNREFUSED,
			     "the peer could not connect its QP; its own error says why");
	if (!error && qp->connection)
		error = engine_refuse_handler(qp->engine)
				?: connection_await(qp, time_left_ns(deadline_ns));
	return error;
}
