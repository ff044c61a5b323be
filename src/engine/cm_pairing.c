/*
 * adv_qp_connect() on iWARP, where only librdmacm can connect a QP. The engine keeps a listener,
 * whose host and port stand in its QPs' addresses. Of two QPs, the one with the lower address
 * dials, and names both; the other accepts no caller but the one that it was itself aimed at.
 */
#include <endian.h>
#include <string.h>

#include "engine/address.h"
#include "engine/qp.h"

#define BACKLOG 1024
#define PAIRING_TIMEOUT_NS (60 * NS_PER_S)

/* The private data of a request, big-endian. A PSN is new at each reset, and hard to guess. */
struct request {
	struct side {
		uint32_t qp_number, psn;
	} caller, called;
};

static struct side side_of(uint32_t qp_number, uint32_t psn)
{
	return (struct side){ htobe32(qp_number), htobe32(psn) };
}

void pairing_dismiss(struct adv_qp *qp)
{
	if (qp->suitor)
		adv_reject(&qp->suitor->party, NULL, 0);
	qp->suitor = NULL;
}

/* The QP's connection has no id so far, and holds the request that it waits for. */
static void answer_suitor(struct adv_qp *qp)
{
	struct connection *connection = qp->connection, *suitor = qp->suitor;

	if (memcmp(suitor->their_data, connection->our_data, sizeof(struct request)) != 0) {
		pairing_dismiss(qp);
		return;
	}
	connection->id = suitor->id;
	connection->id->context = &connection->owner;
	connection->terms = suitor->terms;
	suitor->id = NULL;
	qp->suitor = NULL;
	listener_forget(suitor);
	connection_free(suitor);
	connection_accept(connection);
}

static void take_caller(void *engine, struct adv_party *party)
{
	struct request request;
	struct adv_qp *qp;

	memcpy(&request, party->data, sizeof(request));
	qp = qp_table_find(&((struct adv_engine *)engine)->qp_table,
			   be32toh(request.called.qp_number));
	if (!qp || qp->state != QP_NEW || qp->psn != be32toh(request.called.psn) ||
	    (qp->connection && (!qp->connection->paired || qp->connection->id ||
				qp->connection->destination_count))) {
		adv_reject(party, NULL, 0);
		return;
	}
	pairing_dismiss(qp);
	qp->suitor = container_of(party, struct connection, party);
	if (qp->connection)
		answer_suitor(qp);
}

static int listen_once(struct adv_engine *engine)
{
	char host[HOST_TEXT_BYTES];
	struct cm *cm = &engine->cm;

	if (cm->pairing)
		return 0;
	if (!host_of_device(engine->device, &cm->own_host))
		return fail(-EADDRNOTAVAIL,
			    "%s is an iWARP device; give its interface an IP address",
			    engine->device->info.name);
	host_describe(&cm->own_host.any, host);
	return adv_listen(engine,
			  ADV_OPTIONS(adv_listener_options, .host = host, .backlog = BACKLOG,
				      .on_caller = take_caller, .context = engine),
			  &cm->pairing);
}

void pairing_locate(struct adv_engine *engine, union ibv_gid *host, uint16_t *port)
{
	*port = listen_once(engine) ? 0 : adv_listener_port(engine->cm.pairing);
	*host = host_to_gid(&engine->cm.own_host);
}

static bool comes_first(const struct address *one, const struct address *other)
{
	int order =
		memcmp(one->gid.raw, other->gid.raw, sizeof(one->gid.raw)) ?: one->lid - other->lid;

	return order ? order < 0 : one->qp_number < other->qp_number;
}

int pairing_begin(struct adv_qp *qp, const struct address *theirs)
{
	struct side own = side_of(qp->verbs->qp_num, qp->psn);
	struct side other = side_of(theirs->qp_number, theirs->psn);
	struct connection *connection;
	union ip_address destination;
	struct request request;
	struct address ours;
	bool dials;
	int error = listen_once(qp->engine);

	if (error)
		return error;
	if (!theirs->lid)
		return fail(-EHOSTUNREACH,
			    "the peer's iWARP device has no IP address to listen on");
	address_of(qp, &ours);
	dials = comes_first(&ours, theirs);
	if (!dials && !comes_first(theirs, &ours))
		return fail(-EOPNOTSUPP, "on iWARP a QP cannot be connected to itself");
	connection = connection_create();
	if (!connection)
		return fail_no_memory();
	destination = host_from_gid(&theirs->gid, qp->engine->cm.own_host.v6.sin6_scope_id);
	request = dials ? (struct request){ own, other } : (struct request){ other, own };
	connection->options = (struct adv_handshake_options){ .data = &request,
							      .length = sizeof(request),
							      .timeout_ns = PAIRING_TIMEOUT_NS };
	connection->paired = true;
	connection->destinations[0] = ip_with_port(&destination, theirs->lid);
	connection->destination_count = dials;
	connection->party.port = theirs->lid;
	host_describe(&destination.any, connection->host);
	error = connection_attach(connection, qp);
	if (error)
		return error;
	if (dials)
		return connection_dial(connection);
	if (qp->suitor)
		answer_suitor(qp);
	return 0;
}
