/* The ends of a QP: failure, reset and close. All three stop the device first, then settle up. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/events.h"
#include "engine/inbox.h"
#include "engine/status.h"

#define FLUSH_PAUSE_NS (20 * NS_PER_US)

static void refuse_work(struct adv_qp *qp, enum qp_state state)
{
	qp->state = state;
	qp->engine->chain.run_end = 0;
	qp->sq.opcodes = qp->sq.short_bytes = qp->sq.short_datagram_bytes = 0;
	qp->own_rq.stopped = true;
}

void qp_fail(struct adv_qp *qp, int error, const char *format, ...)
{
	char cause[ERROR_TEXT_BYTES];
	va_list arguments;

	if (qp->state > QP_FAILING || (qp->state == QP_FAILING && !qp->provisional))
		return;
	/* That a peer which has said farewell answers no more is no news. */
	if (qp->error == -ECONNRESET && error == -EHOSTUNREACH)
		return;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	free(qp->error_text);
	if (asprintf(&qp->error_text, "%s QP %#x%s%s%s: %s", transport_name(qp->options.transport),
		     qp->entry.number, *qp->name ? " (" : "", qp->name, *qp->name ? ")" : "",
		     cause) < 0)
		qp->error_text = NULL;

	engine_enter(qp->engine);
	if ((!qp->error || qp->error == -ECONNRESET) && error != -ECONNRESET)
		stats_add(qp->stats, STATS_QP_ERRORS, 1);
	qp->error = error;
	qp->provisional = false;
	refuse_work(qp, QP_FAILING);
	qp_schedule(qp);
	engine_leave(qp->engine);
	engine_nudge(qp->engine);
}

/* A peer that disconnects because it has refused a request may be heard before the refusal. */
void qp_note_disconnect(struct adv_qp *qp)
{
	qp_fail(qp, -ECONNRESET, "%s port %u: the peer disconnected", qp->connection->host,
		qp->connection->party.port);
	qp->provisional = true;
}

/* The flush may overtake its cause, which can come on another CQ or as an event. */
void qp_note_flush(struct adv_qp *qp)
{
	if (qp->state > QP_READY)
		return;
	/* There the end of a connection flushes the QP, and a failed handshake too. */
	if (qp->connection && qp->engine->device->network == NETWORK_IWARP) {
		if (qp->connection->established)
			qp_note_disconnect(qp);
		return;
	}
	qp_fail(qp, status_error(IBV_WC_WR_FLUSH_ERR), "its work was flushed; usual causes: %s",
		status_causes(IBV_WC_WR_FLUSH_ERR));
	qp->provisional = true;
}

static void fail_by_event(struct adv_qp *qp, enum ibv_event_type type)
{
	qp_fail(qp, type == IBV_EVENT_QP_FATAL ? -EIO : -EPROTO, "%s; usual causes: %s",
		ibv_event_type_str(type), fatal_event_causes(type));
}

/* The event may be older than the last reset, so the device has the last word. */
void qp_note_event(struct adv_qp *qp, enum ibv_event_type type)
{
	if (qp->state > QP_READY ||
	    (!fatal_event_causes(type) && type != IBV_EVENT_QP_LAST_WQE_REACHED))
		return;
	if (verbs_state(qp->verbs) == IBV_QPS_ERR ||
	    (qp->xrc_target && verbs_state(qp->xrc_target) == IBV_QPS_ERR))
		qp_note_flush(qp);
}

int qp_report(struct adv_qp *qp)
{
	if (qp->state > QP_FAILED)
		return fail(-ECANCELED, "QP %#x is being closed or reset", qp->entry.number);
	if (!qp->options.on_error)
		qp->error_told = true;
	list_remove(&qp->unreported_node);
	return fail(qp->error, "%s", qp->error_text ?: "a QP has failed");
}

static int force_state(struct adv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes = { .qp_state = state };
	int result = ibv_modify_qp(qp->verbs, &attributes, IBV_QP_STATE);

	if (qp->xrc_target)
		result = ibv_modify_qp(qp->xrc_target, &attributes, IBV_QP_STATE) ?: result;
	return result;
}

/* Bounded by the size of the CQs, since other QPs may go on filling them. */
static void drain(struct adv_qp *qp)
{
	cq_drain(qp->send_cq, (uint64_t)qp->send_cq->verbs->cqe, BY_OWNER);
	if (qp->receive_cq != qp->send_cq)
		cq_drain(qp->receive_cq, (uint64_t)qp->receive_cq->verbs->cqe, BY_OWNER);
}

/* Only an event tells that a QP will take no more of its SRQ's receives. */
bool qp_may_hold_srq_receive(struct adv_qp *qp)
{
	if (!qp->srq || qp->xrc_target || !qp->was_connected)
		return false;
	events_route(qp->engine->device);
	return !atomic_load(&qp->left_srq);
}

static bool await_flush(struct adv_qp *qp)
{
	const struct timespec pause = timespec_from_ns(FLUSH_PAUSE_NS);
	uint64_t deadline_ns = clock_now_ns() + FLUSH_TIMEOUT_NS;

	for (;;) {
		drain(qp);
		if (qp->sq.completed >= qp->sq.last_signalled &&
		    qp->own_rq.missing == qp->own_rq.depth)
			return true;
		if (qp->sq.torn || qp->send_cq->broken || qp->receive_cq->broken ||
		    clock_now_ns() > deadline_ns)
			return false;
		nanosleep(&pause, NULL);
	}
}

/*
 * When this returns the device has let go of all the QP's memory, every request has an outcome,
 * every message that arrived is in the inbox, and no handler has run. Where no flush can be had,
 * the move to RESET gives the same promise.
 */
static void halt(struct adv_qp *qp)
{
	struct adv_engine *engine = qp->engine;
	bool unused = !qp->was_connected && !qp->options.adopt;

	if (engine->chain.qp == qp)
		chain_flush(&engine->chain);
	if (unused || force_state(qp, IBV_QPS_ERR) || !await_flush(qp) || qp->sq.torn)
		force_state(qp, IBV_QPS_RESET);
	send_cancel_rest(&qp->sq);
	qp->sq.key = route_renew(&engine->routes, qp->sq.key);
	if (qp->own_rq.key)
		receive_reclaim(&qp->own_rq);
	connection_end(qp->connection);
	pairing_dismiss(qp);
}

static void stop_after_failure(struct adv_qp *qp)
{
	int event;

	/* The move to the error state would flush a request whose refusal has already arrived. */
	if (qp->provisional)
		drain(qp);
	halt(qp);
	if (qp->provisional)
		events_route(qp->engine->device);
	event = atomic_load(&qp->fatal_event);
	if (event != NO_EVENT)
		fail_by_event(qp, (enum ibv_event_type)event);
	qp->state = QP_FAILED;
	/* Elsewhere a QP that was connected by address does not notice that its peer has closed. */
	if (qp->error == -ECONNRESET && qp->connection && qp->connection->paired &&
	    qp->sq.first_failed >= qp->sq.last_awaited && !qp->sq.stalled)
		qp->error_told = true;
}

static void tell_of_failure(struct adv_qp *qp)
{
	char text[ERROR_TEXT_BYTES];

	qp->error_told = true;
	if (!qp->options.on_error) {
		list_append(&qp->engine->unreported, &qp->unreported_node);
		return;
	}
	/* A copy, since the handler may reset the QP and then print. */
	snprintf(text, sizeof(text), "%s", adv_qp_query(qp)->error_text);
	qp->options.on_error(qp->options.context, qp, qp->error, text);
}

void qp_service(struct adv_qp *qp)
{
	if (qp->state == QP_FAILING)
		stop_after_failure(qp);
	send_retire(qp);
	inbox_deliver(qp);
	if (qp->state == QP_FAILED) {
		if (!qp->error_told && !(qp->inbox && qp->options.on_receive))
			tell_of_failure(qp);
	} else if (qp->state == QP_READY && qp->sq.stalled && send_room(&qp->sq) &&
		   list_empty(&qp->starved_node)) {
		qp->sq.stalled = false;
		if (qp->options.on_room)
			qp->options.on_room(qp->options.context, qp);
	}
}

static void empty(struct adv_qp *qp, enum qp_state state)
{
	bool halted = qp->state >= QP_FAILED;

	refuse_work(qp, state);
	if (!halted)
		halt(qp);
	inbox_discard(qp);
	send_retire(qp);
}

static void finish_call(struct adv_engine *engine)
{
	receives_refill(engine, BY_OWNER);
	engine_leave(engine);
	engine_nudge(engine);
}

void adv_qp_close(struct adv_qp *qp)
{
	struct adv_engine *engine;

	if (!qp || qp->state == QP_CLOSED)
		return;
	engine = qp->engine;
	engine_enter(engine);
	empty(qp, QP_CLOSED);
	/* The handlers may have drained the SRQ's CQ again. */
	inbox_discard(qp);
	qp_dismantle(qp);
	finish_call(engine);
}

static void forget_connection(struct adv_qp *qp)
{
	struct send_queue *sq = &qp->sq;

	sq->epoch = sq->last_signalled = sq->head;
	sq->first_failed = UINT64_MAX;
	sq->stalled = sq->torn = false;
	free(qp->error_text);
	qp->error_text = NULL;
	qp->error = 0;
	qp->error_told = qp->provisional = false;
	list_remove(&qp->unreported_node);
	list_remove(&qp->starved_node);
	adv_peer_release(qp->peer);
	qp->peer = NULL;
	connection_free(qp->connection);
	qp->connection = NULL;

	events_route(qp->engine->device);
	atomic_store(&qp->fatal_event, NO_EVENT);
	atomic_store(&qp->left_srq, false);
}

/* Not every card has a way back from the error state, so only the program's own QP is kept. */
static int rewind_verbs(struct adv_qp *qp)
{
	int result;

	if (!qp->options.adopt)
		return qp_renew(qp);
	drain(qp);
	result = force_state(qp, IBV_QPS_RESET);
	return result ? fail_verbs(result, "cannot reset the QP") : 0;
}

static int restart(struct adv_qp *qp)
{
	int error = rewind_verbs(qp);

	inbox_discard(qp);
	forget_connection(qp);
	qp->state = QP_NEW;
	error = error ?: qp_start(qp);
	if (error)
		qp_fail(qp, error, "%s", adv_last_error());
	return error;
}

int adv_qp_reset(struct adv_qp *qp)
{
	struct adv_engine *engine = qp->engine;
	int error;

	if (qp->state > QP_FAILED)
		return qp_report(qp);
	engine_enter(engine);
	empty(qp, QP_RESETTING);
	error = qp->state == QP_CLOSED ? qp_report(qp) : restart(qp);
	finish_call(engine);
	return error;
}
