/* Shared by the tests that use librdmacm as any program does. */
#include "rig.h"

#include "base/clock.h"
#include "base/util.h"

#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEST_SECONDS 60

struct rdma_event_channel *server_channel, *client_channel;
static struct rdma_cm_id *ids[1024];
static size_t id_count;

struct sockaddr *address(const char *host, uint16_t port)
{
	static struct sockaddr_storage ring[4];
	static size_t turn;
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found;
	struct sockaddr_storage *result = &ring[turn++ % ARRAY_SIZE(ring)];

	if (getaddrinfo(host, NULL, &hints, &found))
		abort();
	memcpy(result, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	((struct sockaddr_in *)result)->sin_port = htons(port);
	return (struct sockaddr *)result;
}

bool is_address(struct sockaddr *given, const char *host)
{
	char text[NI_MAXHOST];

	return !getnameinfo(given, sizeof(struct sockaddr_in6), text, sizeof(text), NULL, 0,
			    NI_NUMERICHOST) &&
	       !strcmp(text, host);
}

static bool host_has(const char *host)
{
	struct sockaddr *wanted = address(host, 0);
	int fd = socket(wanted->sa_family, SOCK_DGRAM, 0);
	bool found = fd >= 0 && !bind(fd, wanted, sizeof(struct sockaddr_in6));

	if (fd >= 0)
		close(fd);
	return found;
}

void need_ipv6(void)
{
	if (!host_has(HERE_IPV6))
		skip_for_lack("IPv6");
}

void rig_start(int argc, char **argv)
{
	if (!host_has(HERE)) {
		fprintf(stderr, "This host lacks %s; run the test through tests/shell/within.sh.\n",
			HERE);
		exit(2);
	}
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
}

int rig_set_up(void **state)
{
	(void)state;
	alarm(TEST_SECONDS); /* for the calls that have no time limit of their own */
	server_channel = rdma_create_event_channel();
	client_channel = rdma_create_event_channel();
	return server_channel && client_channel ? 0 : -1;
}

int rig_tear_down(void **state)
{
	(void)state;
	while (id_count)
		destroy_id(ids[id_count - 1]);
	rdma_destroy_event_channel(server_channel);
	rdma_destroy_event_channel(client_channel);
	return 0;
}

static struct rdma_cm_id *keep(struct rdma_cm_id *id)
{
	assert_true(id_count < ARRAY_SIZE(ids));
	ids[id_count++] = id;
	return id;
}

struct rdma_cm_id *make_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_create_id(channel, &id, NULL, space));
	return keep(id);
}

void destroy_id(struct rdma_cm_id *id)
{
	for (size_t i = 0; i < id_count; i++)
		if (ids[i] == id)
			ids[i] = ids[--id_count];
	if (id->qp)
		rdma_destroy_qp(id);
	assert_ok(rdma_destroy_id(id));
}

void set_flag(struct rdma_cm_id *id, int option, int value)
{
	assert_ok(rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value)));
}

struct rdma_cm_id *make_listener(enum rdma_port_space space, const char *host, uint16_t port)
{
	struct rdma_cm_id *id = make_id(server_channel, space);

	assert_ok(rdma_bind_addr(id, address(host, port)));
	assert_ok(rdma_listen(id, 0));
	return id;
}

void resolve(struct rdma_cm_id *id, struct sockaddr *destination)
{
	assert_ok(rdma_resolve_addr(id, NULL, destination, DEADLINE_MS));
	expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_ok(rdma_resolve_route(id, DEADLINE_MS));
	expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

struct ibv_qp_init_attr small_qp(enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr){ .cap = { 4, 4, 1, 1, 0 },
					  .qp_type = type,
					  .sq_sig_all = 1 };
}

void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = small_qp(id->qp_type);

	assert_ok(rdma_create_qp(id, NULL, &init));
}

struct rdma_cm_id *make_client(enum rdma_port_space space, const char *host, uint16_t port)
{
	struct rdma_cm_id *id = make_id(client_channel, space);

	resolve(id, address(host, port));
	add_qp(id);
	return id;
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

/* The end of time-wait comes whenever a test is slow, and is passed over. */
struct seen expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type, int status)
{
	struct rdma_cm_event *event;
	struct seen seen = { 0 };

	do {
		if (!is_readable(channel->fd, DEADLINE_MS))
			fail_msg("%s did not come", rdma_event_str(type));
		assert_ok(rdma_get_cm_event(channel, &event));
		seen.event = *event;
		if (event->param.conn.private_data_len)
			memcpy(seen.data, event->param.conn.private_data,
			       event->param.conn.private_data_len);
		if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
			keep(event->id);
		rdma_ack_cm_event(event);
	} while (seen.event.event == RDMA_CM_EVENT_TIMEWAIT_EXIT);
	assert_string_equal(rdma_event_str(seen.event.event), rdma_event_str(type));
	assert_int_equal(seen.event.status, status);
	return seen;
}

struct rdma_cm_id *accept_next(void)
{
	struct rdma_cm_id *id = expect(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0).event.id;

	add_qp(id);
	assert_ok(rdma_accept(id, NULL));
	return id;
}

void join(struct pair *pair)
{
	assert_ok(rdma_connect(pair->client, NULL));
	pair->server = accept_next();
	expect(client_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect(server_channel, RDMA_CM_EVENT_ESTABLISHED, 0);
}

struct pair make_pair(const char *host)
{
	struct pair pair = { .listener = make_listener(RDMA_PS_TCP, host, PORT) };

	pair.client = make_client(RDMA_PS_TCP, host, PORT);
	join(&pair);
	return pair;
}

struct ibv_wc await_completion(struct ibv_cq *cq)
{
	uint64_t deadline_ns = clock_now_ns() + DEADLINE_MS * NS_PER_MS;
	struct ibv_wc completion;

	for (; ibv_poll_cq(cq, 1, &completion) != 1; sched_yield())
		assert_true(clock_now_ns() < deadline_ns);
	return completion;
}

void carry(struct ibv_qp *from, struct ibv_qp *to)
{
	char sent[] = "over the connection", received[sizeof(sent)] = "";
	struct ibv_mr *source = ibv_reg_mr(from->pd, sent, sizeof(sent), 0);
	struct ibv_mr *sink =
		ibv_reg_mr(to->pd, received, sizeof(received), IBV_ACCESS_LOCAL_WRITE);

	assert_non_null(source);
	assert_non_null(sink);

	struct ibv_sge out = { (uintptr_t)sent, sizeof(sent), source->lkey };
	struct ibv_sge in = { (uintptr_t)received, sizeof(received), sink->lkey };
	struct ibv_send_wr send = { .sg_list = &out, .num_sge = 1, .opcode = IBV_WR_SEND },
			   *bad_send;
	struct ibv_recv_wr receive = { .sg_list = &in, .num_sge = 1 }, *bad_receive;

	assert_int_equal(ibv_post_recv(to, &receive, &bad_receive), 0);
	assert_int_equal(ibv_post_send(from, &send, &bad_send), 0);
	assert_int_equal(await_completion(from->send_cq).status, IBV_WC_SUCCESS);
	assert_int_equal(await_completion(to->recv_cq).status, IBV_WC_SUCCESS);
	assert_string_equal(received, sent);
	ibv_dereg_mr(source);
	ibv_dereg_mr(sink);
}
