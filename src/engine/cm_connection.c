/* A connection's record: what is known of the peer, and letting go of its id. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "engine/cm.h"
#include "engine/qp.h"

struct connection *connection_create(void)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (connection)
		connection->party = (struct adv_party){ .host = connection->host,
							.local_host = connection->local_host,
							.data = connection->their_data };
	return connection;
}

void connection_note_addresses(struct connection *connection)
{
	host_describe(rdma_get_peer_addr(connection->id), connection->host);
	host_describe(rdma_get_local_addr(connection->id), connection->local_host);
	connection->party.port = ntohs(rdma_get_dst_port(connection->id));
}

void connection_note_data(struct connection *connection, const struct rdma_cm_event *event,
			  uint32_t padded_bytes)
{
	const struct rdma_conn_param *terms = &event->param.conn;

	connection->party.length = padded_bytes;
	if (terms->private_data)
		memcpy(connection->their_data, terms->private_data,
		       min_u32(terms->private_data_len, padded_bytes));
}

void connection_end_handshake(struct connection *connection)
{
	if (!connection->timer)
		return;
	adv_timer_destroy(connection->timer);
	connection->timer = NULL;
	connection->qp->engine->cm.handshakes--;
}

void connection_drop_id(struct connection *connection)
{
	if (connection->id)
		rdma_destroy_id(connection->id);
	connection->id = NULL;
}

void connection_end(struct connection *connection)
{
	if (!connection)
		return;
	connection_end_handshake(connection);
	connection_drop_id(connection);
}

void connection_free(struct connection *connection)
{
	connection_end(connection);
	free(connection);
}

const struct adv_party *adv_qp_party(const struct adv_qp *qp)
{
	return qp->connection && !qp->connection->paired ? &qp->connection->party : NULL;
}
