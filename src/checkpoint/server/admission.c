/* Greets clients, admits those that prove themselves, and lets them go. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "checkpoint/server/server.h"
#include "common/error.h"

/* Beyond this the oldest newcomer makes room, so that silent connections keep nobody out. */
#define NEWCOMERS_MAX 1024

/* Each message of the greeting is far smaller than a socket's buffer. */
static bool send_whole(int socket, const void *bytes, size_t size)
{
	return send(socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

static uint16_t hello_flags(const struct client *client)
{
	const struct adv_server *server = client->server;
	const struct adv_device_info *device = adv_device_query(client->rail->fabric.device);
	bool is_ethernet = device->port_attributes->link_layer == IBV_LINK_LAYER_ETHERNET;

	return (server->has_key ? GREETING_KEYED : 0) | (is_ethernet ? GREETING_ETHERNET : 0) |
	       (server->has_key && !(server->options.flags & ADV_STORE_NO_ENCRYPT)
			? GREETING_ENCRYPT
			: 0);
}

void client_arrive(struct adv_server *server, int socket)
{
	union ip_address peer = ip_peer_address(socket);
	struct client *client = calloc(1, sizeof(*client));

	if (!client) {
		close(socket);
		return;
	}
	if (server->newcomer_count == NEWCOMERS_MAX)
		client_drop(container_of(server->newcomers.next, struct client, node), NULL);
	client->server = server;
	client->rail = rail_for(server, socket);
	client->socket = socket;
	client->active_ns = clock_now_ns();
	client->is_local = ip_is_loopback(&peer);
	tcp_name(&peer, client->name);
	list_init(&client->wanting);
	list_init(&client->outbox);
	list_init(&client->turn);
	session_start(&client->session, serves_any_path(server) ? NULL : &server->home.catalog,
		      server->home.root, server->home.states);
	list_append(&server->newcomers, &client->node);
	server->newcomer_count++;

	struct hello hello = { PROTOCOL_VERSION, PROTOCOL_VERSION, hello_flags(client),
			       .gid = adv_device_query(client->rail->fabric.device)->gid };

	cipher_start(&client->cipher, ROLE_SERVER, hello.public_key);
	codec_hello(encoder(client->transcript.hello, HELLO_BYTES), &hello);
	if (!send_whole(socket, client->transcript.hello, HELLO_BYTES) ||
	    epoll_ctl(server->epoll, EPOLL_CTL_ADD, socket,
		      &(struct epoll_event){ EPOLLIN, { .ptr = client } }))
		client_drop(client, NULL);
}

static void on_lane_error(void *context, struct adv_qp *qp, int error, const char *text)
{
	(void)qp;
	(void)error;
	client_drop(context, text);
}

static int connect_lanes(struct client *client, const struct lanes *theirs, struct lanes *ours)
{
	for (size_t i = 0; i < theirs->count; i++) {
		int error = fabric_add_lane(
			&client->rail->fabric,
			ADV_OPTIONS(adv_qp_options, .name = client->name, .context = client,
				    .srq = i ? NULL : client->rail->srq,
				    .on_receive = i ? NULL : jobs_on_request,
				    .on_room = jobs_on_room, .on_error = on_lane_error,
				    .send_depth = LANE_DEPTH,
				    .receive_depth = i ? 1 : OWN_RECEIVES),
			client->silence_ns, &client->lanes[i]);

		if (error)
			return error;
		client->lane_count++;
		error = adv_qp_connect(client->lanes[i], &theirs->addresses[i]);
		if (error)
			return error;
		adv_qp_address(client->lanes[i], &ours->addresses[ours->count++]);
	}
	return 0;
}

/* No QP is spent on a client before its proof. */
static int judge(struct client *client, struct verdict *verdict)
{
	struct adv_server *server = client->server;
	struct claim claim = { 0 };

	if (!codec_claim(decoder(client->transcript.claim, CLAIM_BYTES), &claim))
		return fail(-EPROTO, "the greeting is not that of an adverb client");
	if (claim.version != PROTOCOL_VERSION)
		return fail(-EPROTONOSUPPORT, "this server speaks only version %d of the protocol",
			    PROTOCOL_VERSION);
	if (!cipher_agree(&client->cipher, &server->key, claim.public_key, &client->transcript) ||
	    !cipher_is_proven(&client->cipher, &client->transcript))
		return fail(-EACCES, "the client's key is not the server's");
	if (!server->has_key && !tcp_peer_is_own_user(client->socket))
		return fail(-EACCES, "without a key the server admits only its own user");
	if (server->client_count == server->info.clients)
		return fail(-EUSERS, "the server has its %u clients; try later, or raise --clients",
			    server->info.clients);
	client->silence_ns = fabric_silence_ns(claim.timeout_s * NS_PER_S);
	tcp_watch_peer(client->socket, client->silence_ns);
	client->encrypts = (claim.flags | hello_flags(client)) & GREETING_ENCRYPT;
	verdict->flags = (server->options.memory_bytes ? GREETING_IN_MEMORY : 0) |
			 (serves_any_path(server) ? GREETING_ANY_PATH : 0);
	if (claim.flags & GREETING_MOUNT && server->options.memory_bytes) {
		client->session.root = server->home.catalog.root;
		client->session.states = -1;
	}
	return connect_lanes(client, &claim.lanes, &verdict->lanes);
}

static void answer_claim(struct client *client)
{
	struct adv_server *server = client->server;
	struct verdict verdict = { 0 };
	int error = judge(client, &verdict);

	if (error) {
		verdict = (struct verdict){ .error = (uint16_t)-error };
		snprintf(verdict.text, sizeof(verdict.text), "%s", adv_last_error());
		catalog_notice(&server->home.catalog, "refused %s: %s", client->name, verdict.text);
	}
	codec_verdict(encoder(client->transcript.verdict, VERDICT_BYTES), &verdict);
	/* A refusal has no proof, which would help to guess the key. */
	if (!error)
		cipher_prove(&client->cipher, &client->transcript);
	if (!send_whole(client->socket, client->transcript.verdict, VERDICT_BYTES) || error) {
		client_drop(client, NULL);
		return;
	}
	client->is_admitted = server->has_had_client = true;
	list_remove(&client->node);
	list_append(&server->clients, &client->node);
	server->newcomer_count--;
	server->client_count++;
}

/* Returns whether the client has gone. */
static bool read_status(struct client *client)
{
	struct status status = tcp_receive_status(client->socket);
	bool is_busy = client->job_count || session_is_busy(&client->session);
	bool waits_for_client =
		!client->job_count || client->transfer_count || !list_empty(&client->outbox);

	if (status.kind == STATUS_QUERY) {
		tcp_send_status(client->socket, waits_for_client ? STATUS_WAITING : STATUS_WORKING,
				"");
		catalog_notice(&client->server->home.catalog,
			       "%s has had no answer within its time-out: %s", client->name,
			       waits_for_client ? "the network was cut, or this server was stopped"
						: "the disk hangs, or is too busy");
	} else if (status.kind == STATUS_FAREWELL)
		catalog_notice(&client->server->home.catalog, "lost %s: %s", client->name,
			       status.text);
	else if (status.kind == STATUS_CLOSED && is_busy)
		catalog_notice(&client->server->home.catalog,
			       "lost %s: it left with work unfinished", client->name);
	return status.kind >= STATUS_FAREWELL;
}
void client_read_socket(struct client *client)
{
	ssize_t got;

	if (client->is_dropped)
		return;
	if (client->is_admitted) {
		if (read_status(client))
			client_drop(client, NULL);
		return;
	}
	got = recv(client->socket, client->transcript.claim + client->claim_bytes,
		   CLAIM_BYTES - client->claim_bytes, MSG_DONTWAIT);
	if (got > 0 && (client->claim_bytes += (size_t)got) == CLAIM_BYTES)
		answer_claim(client);
	else if (!got || (got < 0 && errno != EAGAIN && errno != EINTR))
		client_drop(client, NULL);
}

void client_drop(struct client *client, const char *why)
{
	struct adv_server *server = client->server;

	if (atomic_exchange(&client->is_dropped, true))
		return;
	/* A QP's failure may only follow from the client's end, and then that is the cause. */
	if (why && !read_status(client)) {
		catalog_notice(&server->home.catalog, "lost %s: %s", client->name, why);
		tcp_send_status(client->socket, STATUS_FAREWELL, why);
	}
	/* A forked child may have the socket too, so closing it would not be enough. */
	epoll_ctl(server->epoll, EPOLL_CTL_DEL, client->socket, NULL);
	shutdown(client->socket, SHUT_RDWR);
	close(client->socket);
	for (size_t i = 0; i < client->lane_count; i++)
		adv_qp_close(client->lanes[i]);
	jobs_abandon(client);
	list_remove(&client->node);
	list_append(&server->leavers, &client->node);
	if (client->is_admitted)
		server->client_count--;
	else
		server->newcomer_count--;
}

static void end_session(struct work *work)
{
	session_end(&container_of(work, struct client, farewell)->session);
}

static void free_client(struct work *work)
{
	struct client *client = container_of(work, struct client, farewell);

	list_remove(&client->node);
	cipher_end(&client->cipher);
	free(client);
}

void clients_see_off(struct adv_server *server)
{
	list_for_each(node, &server->leavers) {
		struct client *client = container_of(node, struct client, node);

		if (client->job_count || client->farewell.run)
			continue;
		client->farewell = (struct work){ .run = end_session, .after = free_client };
		workers_release(&server->workers, &client->farewell);
	}
}
