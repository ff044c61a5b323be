/* The handshake from either side, and the events that end a connection. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "common/options.h"
#include "common/qp_states.h"
#include "engine/cm.h"
#include "engine/qp.h"
#include "engine/status.h"
#include "engine/wait.h"

#define DEFAULT_TIMEOUT_NS (10 * NS_PER_S)
#define REDIAL_PAUSE_NS (50 * NS_PER_MS)

/* Reasons in a REJ, from the InfiniBand specification, 12.6.7.2. */
enum { REJECT_TIMEOUT = 4, REJECT_NO_SERVICE = 8, REJECT_BY_PROGRAM = 28 };

static int fail_as_refused(void)
{
	return fail(-ECONNREFUSED, "nobody listens there; start the server, and check its address "
				   "and port");
}

static int fail_as_silent(void)
{
	return fail(-EHOSTUNREACH, "no answer; usual causes: the host is down, no program on it "
				   "uses RDMA, or a firewall drops RoCE's UDP port 4791");
}

static int fail_as_abandoned(void)
{
	return fail(-ECONNABORTED, "the peer gave up before the connection was made");
}

/* Fails the QP with adv_last_error(). The id goes once the QP has stopped. */
static void break_off(struct connection *connection, int error)
{
	connection_end_handshake(connection);
	qp_fail(connection->qp, error, "%s port %u: %s", connection->host, connection->party.port,
		adv_last_error());
}

static struct rdma_conn_param our_terms(const struct connection *connection)
{
	const struct adv_qp *qp = connection->qp;
	const struct ibv_device_attr *limits = &qp->engine->device->limits;
	uint32_t reads = qp->options.outstanding_reads;

	return (struct rdma_conn_param){
		.private_data = connection->our_data,
		.private_data_len = (uint8_t)connection->options.length,
		.responder_resources = (uint8_t)min_u32(reads, (uint32_t)limits->max_qp_rd_atom),
		.initiator_depth = (uint8_t)min_u32(reads, (uint32_t)limits->max_qp_init_rd_atom),
		.flow_control = 1,
		.retry_count = 7,
		.rnr_retry_count = 7,
		.srq = qp->verbs->srq != NULL,
		.qp_num = qp->verbs->qp_num,
	};
}

/* An event gives the peer's terms as this side is to use them. */
static struct rdma_conn_param agree(const struct connection *connection,
				    const struct rdma_conn_param *theirs)
{
	struct rdma_conn_param terms = our_terms(connection);

	terms.responder_resources =
		(uint8_t)min_u32(terms.responder_resources, theirs->responder_resources);
	terms.initiator_depth = (uint8_t)min_u32(terms.initiator_depth, theirs->initiator_depth);
	return terms;
}

static int join_qp(struct connection *connection, const struct rdma_conn_param *terms)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT }, path = { .qp_state = IBV_QPS_RTR },
			   sending = { .qp_state = IBV_QPS_RTS };
	struct adv_qp *qp = connection->qp;
	int mask, result;

	if (rdma_init_qp_attr(connection->id, &init, &mask) ||
	    rdma_init_qp_attr(connection->id, &path, &mask) ||
	    rdma_init_qp_attr(connection->id, &sending, &mask))
		return fail_as_abandoned();
	/* The route chooses the partition. */
	if (init.pkey_index &&
	    (result = ibv_modify_qp(qp->verbs, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX)))
		return fail_verbs(result, "cannot give the QP the route's P_Key");
	path.sq_psn = sending.sq_psn;
	path.max_dest_rd_atomic = terms->responder_resources;
	path.max_rd_atomic = terms->initiator_depth;
	return qp_join(qp, &path);
}

static bool on_iwarp(const struct connection *connection)
{
	return connection->qp->engine->device->network == NETWORK_IWARP;
}

/* On iWARP the kernel has moved the QP, and messages may have come already. */
static void take_over_qp(struct adv_qp *qp)
{
	qp_become_ready(qp);
	if (qp->inbox || qp->sq.stalled)
		qp_schedule(qp);
}

static void establish(struct connection *connection)
{
	connection->established = true;
	connection_end_handshake(connection);
	if (connection->options.on_connected)
		connection->options.on_connected(connection->options.context, connection->qp);
}

static int take_address(struct connection *connection)
{
	const struct adv_qp *qp = connection->qp;
	uint8_t traffic_class = (uint8_t)qp->options.traffic_class;

	connection_note_addresses(connection);
	if (!host_id_is_on(connection->id, qp->engine->device))
		return fail(-EXDEV, "the route has left the engine's device");
	if (traffic_class && rdma_set_option(connection->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
					     &traffic_class, sizeof(traffic_class)))
		return fail_errno("cannot set the traffic class");
	if (rdma_resolve_route(connection->id, RESOLVE_TIMEOUT_MS))
		return fail_errno("cannot look for a path");
	return 0;
}

/*
 * Gives up on this address, which came to `error`, for the next. After the last one it may start
 * over, also after silence: on the software device, only a running program can refuse a request.
 */
static int move_on(struct connection *connection, int error)
{
	bool last = connection->tried == connection->destination_count;

	connection->was_refused |= error == -ECONNREFUSED;
	if (!connection->timer || !connection->destination_count)
		return error;
	if (last && !(connection->options.flags & ADV_AWAIT_LISTENER))
		return connection->was_refused ? fail_as_refused() : error;
	connection_drop_id(connection);
	adv_timer_start(connection->timer,
			last ? min_u64(REDIAL_PAUSE_NS, time_left_ns(connection->deadline_ns)) : 0,
			0);
	return 0;
}

static int take_route(struct connection *connection)
{
	struct rdma_conn_param terms = our_terms(connection);

	if (!rdma_connect(connection->id, &terms))
		return 0;
	if (errno == ECONNREFUSED)
		return move_on(connection, fail_as_refused());
	if (errno == EHOSTUNREACH || errno == ETIMEDOUT)
		return move_on(connection, fail_as_silent());
	return fail_errno("cannot send the request%s", wire_causes(errno));
}

static int take_response(struct connection *connection, const struct rdma_cm_event *event)
{
	struct rdma_conn_param terms = agree(connection, &event->param.conn);
	int error;

	connection_note_data(connection, event, ADV_ACCEPT_DATA_MAX);
	error = join_qp(connection, &terms);
	if (error)
		return error;
	if (rdma_establish(connection->id))
		return fail_as_abandoned();
	establish(connection);
	return 0;
}

/* iWARP gives an errno for a reason, and some drivers the same one whether anybody listens or not.
 */
static int reason_of(const struct connection *connection, const struct rdma_cm_event *event)
{
	if (!on_iwarp(connection))
		return event->status;
	return event->status == -ECONNREFUSED && !event->param.conn.private_data_len
		       ? REJECT_NO_SERVICE
		       : REJECT_BY_PROGRAM;
}

static int take_rejection(struct connection *connection, const struct rdma_cm_event *event)
{
	int reason = reason_of(connection, event);

	if (reason == REJECT_NO_SERVICE)
		return move_on(connection, fail_as_refused());
	if (!connection->destination_count || reason == REJECT_TIMEOUT)
		return fail_as_abandoned();
	if (reason != REJECT_BY_PROGRAM)
		return fail(-ECONNABORTED, "its connection manager refused, with reason %d",
			    reason);
	connection_note_data(connection, event, ADV_REJECT_DATA_MAX);
	return fail(-ECONNABORTED, "the server rejected the connection, or has too many waiting");
}

static int act_on(struct connection *connection, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return take_address(connection);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return take_route(connection);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return take_response(connection, event);
	case RDMA_CM_EVENT_ESTABLISHED:
		/* On iWARP this is all the answer that a caller gets. */
		if (connection->qp->state == QP_NEW) {
			connection_note_data(connection, event, ADV_ACCEPT_DATA_MAX);
			take_over_qp(connection->qp);
		}
		establish(connection);
		return 0;
	case RDMA_CM_EVENT_REJECTED:
		return take_rejection(connection, event);
	case RDMA_CM_EVENT_UNREACHABLE:
		return move_on(connection, fail_as_silent());
	case RDMA_CM_EVENT_DISCONNECTED:
		connection_end_handshake(connection);
		qp_note_disconnect(connection->qp);
		return 0;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return fail(-ENODEV, "the device was removed");
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return move_on(connection,
			       fail(-EHOSTUNREACH, "%s: %s", rdma_event_str(event->event),
				    strerror(abs(event->status))));
	default:
		return 0;
	}
}

/* After a success a handler may have freed the connection. */
static void take_event(struct cm_owner *owner, const struct rdma_cm_event *event)
{
	struct connection *connection = container_of(owner, struct connection, owner);
	int error = connection->qp->state > QP_READY ? 0 : act_on(connection, event);

	if (error)
		break_off(connection, error);
}

/* The addresses that are left share the time that is left. */
static int dial(struct connection *connection)
{
	uint32_t index = connection->tried % connection->destination_count;
	union ip_address *destination = &connection->destinations[index];
	int error;

	connection_drop_id(connection);
	connection->tried = index + 1;
	connection->party.port = ip_port(destination);
	host_describe(&destination->any, connection->host);
	error = cm_create_id(connection->qp->engine, &connection->owner, &connection->id);
	if (error)
		return error;
	if (rdma_resolve_addr(connection->id, NULL, &destination->any, RESOLVE_TIMEOUT_MS))
		return move_on(connection, fail_errno("cannot look for a route"));
	adv_timer_start(
		connection->timer,
		time_left_ns(connection->deadline_ns) / (connection->destination_count - index), 0);
	return 0;
}

static void take_expiry(void *context)
{
	struct connection *connection = context;
	int error;

	if (!connection->destination_count)
		error = fail(-EHOSTUNREACH,
			     connection->id ? "the caller did not confirm the connection in time"
					    : "the peer did not connect its QP in time");
	else if (time_left_ns(connection->deadline_ns))
		error = dial(connection);
	else
		error = connection->was_refused ? fail_as_refused() : fail_as_silent();
	if (error)
		break_off(connection, error);
}

static int check_handshake(struct adv_qp *qp, struct adv_handshake_options *options,
			   const struct adv_handshake_options *given, uint32_t data_max,
			   uint32_t known_flags)
{
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = option_settle(&options->length, "the private data's length", 0, data_max)) ||
	    (error = option_check_flags(options->flags, "flags", known_flags)) ||
	    (error = timeout_check(options->timeout_ns)) ||
	    (!options->on_connected && (error = engine_refuse_handler(qp->engine))))
		return error;
	if (options->length && !options->data)
		return fail(-EINVAL, "the private data has a length and no address");
	if (qp->options.transport != ADV_RC)
		return fail(-EOPNOTSUPP, "only an RC QP is connected by host and port; give this "
					 "one its peer's adv_qp_address()");
	return qp_check_unconnected(qp);
}

static int begin_handshake(struct connection *connection, struct adv_qp *qp)
{
	struct adv_handshake_options *options = &connection->options;
	int error = adv_timer_create(qp->engine, take_expiry, connection, &connection->timer);

	if (error)
		return error;
	if (options->length)
		memcpy(connection->our_data, options->data, options->length);
	connection->deadline_ns = clock_now_ns() + (options->timeout_ns ?: DEFAULT_TIMEOUT_NS);
	connection->owner.take = take_event;
	connection->qp = qp;
	qp->connection = connection;
	qp->engine->cm.handshakes++;
	qp->engine->cm.next_check_ns = 0;
	adv_timer_start(connection->timer, time_left_ns(connection->deadline_ns), 0);
	return 0;
}

/* A handler may have reset or closed the QP, which frees its connection. */
static bool is_settled(const void *subject)
{
	const struct adv_qp *qp = subject;

	return !qp->connection || qp->connection->established || qp->state >= QP_FAILED;
}

int connection_await(struct adv_qp *qp, uint64_t timeout_ns)
{
	struct adv_engine *engine = qp->engine;
	int error;

	engine_enter(engine);
	error = engine_wait_for(engine, timeout_ns, is_settled, qp);
	if (!error && !qp->connection)
		error = fail(-ECANCELED, "a handler closed or reset the QP");
	else if (!error && !qp->connection->established)
		error = qp_report(qp);
	engine_leave(engine);
	engine_nudge(engine);
	return error;
}

/* The handshake's own timer ends the wait. */
static int conclude(struct connection *connection, int error)
{
	if (error)
		break_off(connection, error);
	if (connection->options.on_connected || connection->paired)
		return 0;
	return connection_await(connection->qp, 2 * ADV_TIMEOUT_MAX);
}

int connection_attach(struct connection *connection, struct adv_qp *qp)
{
	int error = begin_handshake(connection, qp);

	if (error)
		free(connection);
	return error;
}

int connection_dial(struct connection *connection)
{
	return conclude(connection, dial(connection));
}

int adv_qp_dial(struct adv_qp *qp, const char *host, uint16_t port,
		const struct adv_handshake_options *given)
{
	struct adv_handshake_options options;
	struct connection *connection;
	int result = check_handshake(qp, &options, given, ADV_DIAL_DATA_MAX, ADV_AWAIT_LISTENER);

	if (result)
		return result;
	if (!host || !port)
		return fail(-EINVAL, "dialling takes a host, and a port other than 0");
	connection = connection_create();
	if (!connection)
		return fail_no_memory();
	result = host_find_addresses(host, port, qp->engine->device, connection->destinations);
	if (result < 0) {
		free(connection);
		return result;
	}
	connection->destination_count = (uint32_t)result;
	connection->options = options;
	return connection_attach(connection, qp) ?: connection_dial(connection);
}

int connection_adopt(struct connection *caller, struct adv_qp *qp,
		     const struct adv_handshake_options *given)
{
	struct adv_engine *engine = qp->engine;
	int error = check_handshake(qp, &caller->options, given, ADV_ACCEPT_DATA_MAX, 0);

	if (error)
		return error;
	if (!host_id_is_on(caller->id, engine->device))
		return fail(-EXDEV,
			    "%s called %s, which is not on this engine's port of %s; accept it on "
			    "an engine whose device was opened with that `host`",
			    caller->host, caller->local_host, engine->device->info.name);
	error = cm_open(engine);
	if (error)
		return error;
	if (caller->id->channel != engine->cm.channel &&
	    rdma_migrate_id(caller->id, engine->cm.channel))
		return fail_errno("cannot move the caller to this engine");
	return begin_handshake(caller, qp);
}

int connection_accept(struct connection *connection)
{
	struct rdma_conn_param terms = agree(connection, &connection->terms);
	int error = on_iwarp(connection) ? 0 : join_qp(connection, &terms);

	if (!error && rdma_accept(connection->id, &terms))
		error = fail_as_abandoned();
	if (!error && on_iwarp(connection))
		take_over_qp(connection->qp);
	return conclude(connection, error);
}
