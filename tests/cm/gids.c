/* Addresses of the family AF_IB, which name a port by its GID. */
#include "rig.h"

#include <infiniband/ib.h>
#include <string.h>

#define GRH_BYTES 40
#define REQUEST_BYTES 92

static struct sockaddr_ib at_gid(union ibv_gid gid, enum rdma_port_space space, uint16_t port)
{
	struct sockaddr_ib address = { AF_IB, 0xffff,
				       .sib_sid = htobe64((uint64_t)space << 16 | port),
				       .sib_sid_mask = UINT64_MAX };

	memcpy(&address.sib_addr, &gid, sizeof(gid));
	return address;
}

static union ibv_gid gid_of(const char *name, uint8_t port, uint8_t first_byte)
{
	struct ibv_context **contexts = rdma_get_devices(NULL);
	union ibv_gid gid, found = { 0 };

	assert_non_null(contexts);
	for (struct ibv_context **context = contexts; *context; context++)
		for (int i = 0; !strcmp((*context)->device->name, name) &&
				!ibv_query_gid(*context, port, i, &gid);
		     i++)
			if (gid.global.interface_id && gid.raw[0] == first_byte)
				found = gid;
	rdma_free_devices(contexts);
	assert_true(found.global.interface_id);
	return found;
}

static union ibv_gid adv0(uint8_t port)
{
	return gid_of("adv0", port, 0xfe);
}

static struct rdma_cm_id *listen_at(enum rdma_port_space space, struct sockaddr_ib address)
{
	struct rdma_cm_id *id = make_id(server_channel, space);

	assert_ok(rdma_bind_addr(id, (struct sockaddr *)&address));
	assert_ok(rdma_listen(id, 0));
	return id;
}

static struct rdma_cm_id *aim_at(enum rdma_port_space space, struct sockaddr_ib address)
{
	struct rdma_cm_id *id = make_id(client_channel, space);

	resolve(id, (struct sockaddr *)&address);
	add_qp(id);
	return id;
}

static void connects_at(union ibv_gid bound, union ibv_gid gid, const char *device, uint8_t port)
{
	struct pair pair = { .listener = listen_at(RDMA_PS_TCP, at_gid(bound, RDMA_PS_TCP, PORT)) };

	pair.client = aim_at(RDMA_PS_TCP, at_gid(gid, RDMA_PS_TCP, PORT));
	join(&pair);

	const struct sockaddr_ib *local = (struct sockaddr_ib *)rdma_get_local_addr(pair.server);

	assert_string_equal(pair.client->verbs->device->name, device);
	assert_string_equal(pair.server->verbs->device->name, device);
	assert_int_equal(pair.server->port_num, port);
	assert_int_equal(local->sib_family, AF_IB);
	assert_memory_equal(&local->sib_addr, &gid, sizeof(gid));
	assert_memory_equal(&pair.client->route.path_rec->dgid, &gid, sizeof(gid));
	assert_int_equal(ntohs(rdma_get_src_port(pair.server)), PORT);
	carry(pair.client->qp, pair.server->qp);
	carry(pair.server->qp, pair.client->qp);
}

TEST(connects_on_adv0)
{
	connects_at(adv0(1), adv0(1), "adv0", 1);
}

TEST(a_wildcard_serves_the_second_port_of_adv0)
{
	connects_at((union ibv_gid){ 0 }, adv0(2), "adv0", 2);
}

TEST(connects_on_a_link_local_gid_of_roce)
{
	need_ipv6();
	connects_at(gid_of("adv_near", 1, 0xfe), gid_of("adv_near", 1, 0xfe), "adv_near", 1);
}

TEST(a_wildcard_serves_a_gid_of_ipv4)
{
	connects_at((union ibv_gid){ 0 }, gid_of("adv_near", 1, 0), "adv_near", 1);
}

TEST(all_of_a_requests_private_data_is_the_programs)
{
	uint8_t data[REQUEST_BYTES + 1];
	struct rdma_conn_param param = { .private_data = data, .private_data_len = sizeof(data) };
	struct rdma_cm_id *client = aim_at(RDMA_PS_TCP, at_gid(adv0(1), RDMA_PS_TCP, PORT));

	listen_at(RDMA_PS_TCP, at_gid(adv0(1), RDMA_PS_TCP, PORT));
	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)(i * 0x41); /* which opens as a header of IPv4 does */
	assert_fails(rdma_connect(client, &param), EINVAL);
	param.private_data_len = REQUEST_BYTES;
	assert_ok(rdma_connect(client, &param));

	struct seen seen = expect(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

	assert_int_equal(seen.event.param.conn.private_data_len, REQUEST_BYTES);
	assert_memory_equal(seen.data, data, REQUEST_BYTES);
}

TEST(a_listener_on_ip_takes_no_request_for_adv0)
{
	make_listener(RDMA_PS_TCP, "0.0.0.0", PORT);
	assert_ok(rdma_connect(aim_at(RDMA_PS_TCP, at_gid(adv0(1), RDMA_PS_TCP, PORT)), NULL));
	expect(client_channel, RDMA_CM_EVENT_REJECTED, 8);
}

TEST(the_service_id_names_the_port_space)
{
	struct sockaddr_ib address = at_gid(adv0(1), RDMA_PS_TCP, PORT);

	assert_fails(rdma_bind_addr(make_id(server_channel, RDMA_PS_UDP), (void *)&address),
		     EINVAL);
	listen_at(RDMA_PS_IB, address);
	assert_fails(rdma_bind_addr(make_id(server_channel, RDMA_PS_TCP), (void *)&address),
		     EADDRINUSE);
}

TEST(a_gid_that_no_port_has_cannot_be_bound_or_reached)
{
	struct sockaddr_ib address = at_gid(adv0(1), RDMA_PS_TCP, PORT);
	struct rdma_cm_id *id = make_id(client_channel, RDMA_PS_TCP);
	struct sockaddr_ib own = address;

	address.sib_addr.sib_raw[8] ^= 0x80;
	assert_fails(rdma_bind_addr(id, (void *)&address), EADDRNOTAVAIL);
	assert_ok(rdma_resolve_addr(id, (void *)&own, (void *)&address, DEADLINE_MS));
	expect(client_channel, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
}

static void send_datagram(struct rdma_cm_id *from, struct rdma_ud_param param,
			  struct rdma_cm_id *to)
{
	char text[] = "by its GID", received[GRH_BYTES + sizeof(text)] = "";
	struct ibv_ah *ah = ibv_create_ah(from->pd, &param.ah_attr);
	struct ibv_mr *source = rdma_reg_msgs(from, text, sizeof(text));
	struct ibv_mr *sink = rdma_reg_msgs(to, received, sizeof(received));

	assert_non_null(ah);
	assert_ok(rdma_post_recv(to, NULL, received, sizeof(received), sink));
	assert_ok(rdma_post_ud_send(from, NULL, text, sizeof(text), source, 0, ah, param.qp_num));
	assert_int_equal(await_completion(from->send_cq).status, IBV_WC_SUCCESS);
	assert_int_equal(await_completion(to->recv_cq).status, IBV_WC_SUCCESS);
	assert_string_equal(received + GRH_BYTES, text);
	ibv_destroy_ah(ah);
	ibv_dereg_mr(source);
	ibv_dereg_mr(sink);
}

TEST(a_datagram_service_is_found_on_adv0)
{
	struct rdma_cm_id *client = aim_at(RDMA_PS_UDP, at_gid(adv0(2), RDMA_PS_UDP, PORT));

	listen_at(RDMA_PS_UDP, at_gid((union ibv_gid){ 0 }, RDMA_PS_UDP, PORT));
	assert_ok(rdma_connect(client, NULL));

	struct rdma_cm_id *server = accept_next();

	send_datagram(client, expect(client_channel, RDMA_CM_EVENT_ESTABLISHED, 0).event.param.ud,
		      server);
}

TEST(a_group_is_joined_on_adv0)
{
	struct sockaddr_ib own = at_gid(adv0(1), RDMA_PS_UDP, 0);
	struct sockaddr_ib group = at_gid((union ibv_gid){ .raw = { 0xff, 0x12, [15] = 7 } }, 0, 0);
	struct rdma_cm_id *id = make_id(client_channel, RDMA_PS_UDP);

	assert_ok(rdma_bind_addr(id, (void *)&own));
	add_qp(id);
	assert_ok(rdma_join_multicast(id, (void *)&group, NULL));
	send_datagram(id, expect(client_channel, RDMA_CM_EVENT_MULTICAST_JOIN, 0).event.param.ud,
		      id);
	assert_ok(rdma_leave_multicast(id, (void *)&group));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(connects_on_adv0),
		CASE(a_wildcard_serves_the_second_port_of_adv0),
		CASE(connects_on_a_link_local_gid_of_roce),
		CASE(a_wildcard_serves_a_gid_of_ipv4),
		CASE(all_of_a_requests_private_data_is_the_programs),
		CASE(a_listener_on_ip_takes_no_request_for_adv0),
		CASE(the_service_id_names_the_port_space),
		CASE(a_gid_that_no_port_has_cannot_be_bound_or_reached),
		CASE(a_datagram_service_is_found_on_adv0),
		CASE(a_group_is_joined_on_adv0),
	};

	rig_start(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
