/* The provider through libfabric's own calls: names, offers, waiting, and completion levels. */
#include <netinet/in.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../unit.h"

#define OK(call) assert_int_equal(call, 0)
#define PATIENCE_MS 60000
#define SERVICE "7000"
#define RIGGED(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

struct end {
	struct fid_ep *endpoint;
	struct fid_cq *cq;
	struct fid_cntr *receives;
};

static struct fi_info *hints;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct end client, server;
static char out[20000], in[sizeof(out)];

static struct fi_info *offers(const char *node, const char *service, uint64_t flags)
{
	struct fi_info *info;

	OK(fi_getinfo(FI_VERSION(1, 17), node, service, flags, hints, &info));
	return info;
}

static void open_end(struct end *end, const char *service)
{
	struct fi_info *info =
		offers(service ? "127.0.0.1" : NULL, service, service ? FI_SOURCE : 0);

	OK(fi_endpoint(domain, info, &end->endpoint, NULL));
	OK(fi_cq_open(domain, &(struct fi_cq_attr){ .wait_obj = FI_WAIT_FD }, &end->cq, &end->cq));
	OK(fi_cntr_open(domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_FD }, &end->receives,
			&end->receives));
	OK(fi_ep_bind(end->endpoint, &av->fid, 0));
	OK(fi_ep_bind(end->endpoint, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_ep_bind(end->endpoint, &end->receives->fid, FI_RECV));
	OK(fi_enable(end->endpoint));
	fi_freeinfo(info);
}

static void close_end(struct end *end)
{
	if (!end->endpoint)
		return;
	OK(fi_close(&end->endpoint->fid));
	OK(fi_close(&end->cq->fid));
	OK(fi_close(&end->receives->fid));
	*end = (struct end){ 0 };
}

static int set_up(void **format)
{
	struct fi_info *info;

	hints = fi_allocinfo();
	hints->addr_format = *format ? *(const uint32_t *)*format : FI_FORMAT_UNSPEC;
	hints->caps = FI_MSG | FI_RMA | FI_FENCE;
	hints->fabric_attr->prov_name = strdup("adverb");
	info = offers(NULL, NULL, 0);
	OK(fi_fabric(info->fabric_attr, &fabric, NULL));
	OK(fi_domain(fabric, info, &domain, NULL));
	OK(fi_av_open(domain, &(struct fi_av_attr){ 0 }, &av, NULL));
	fi_freeinfo(info);
	open_end(&client, NULL);
	return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
	close_end(&client);
	close_end(&server);
	OK(fi_close(&av->fid));
	OK(fi_close(&domain->fid));
	OK(fi_close(&fabric->fid));
	fi_freeinfo(hints);
	return 0;
}

static void *next_context(const struct end *end)
{
	struct fi_cq_entry entry;

	assert_int_equal(fi_cq_sread(end->cq, &entry, 1, NULL, PATIENCE_MS), 1);
	return entry.op_context;
}

static fi_addr_t start_server(void)
{
	fi_addr_t peer;

	open_end(&server, SERVICE);
	assert_int_equal(fi_av_insertsvc(av, "localhost", SERVICE, &peer, 0, NULL), 1);
	return peer;
}

static void send_with(fi_addr_t peer, uint64_t flags, void *context)
{
	const struct fi_msg message = {
		&(struct iovec){ out, sizeof(out) }, NULL, 1, peer, context, 0
	};

	OK(fi_sendmsg(client.endpoint, &message, flags));
}

static void receive(void)
{
	OK(fi_recv(server.endpoint, in, sizeof(in), NULL, FI_ADDR_UNSPEC, in));
}

static int is_readable(struct fid *fid, int timeout_ms)
{
	struct pollfd watch = { .events = POLLIN };

	OK(fi_control(fid, FI_GETWAIT, &watch.fd));
	return poll(&watch, 1, timeout_ms);
}

TEST(each_port_is_offered_and_the_one_on_the_route_comes_first)
{
	struct fi_info *info = offers(NULL, NULL, 0);
	char names[200] = "";

	for (const struct fi_info *one = info; one; one = one->next)
		snprintf(strchr(names, 0), 20, "%s ", one->domain_attr->name);
	assert_string_equal(names, "adv0 adv0:2 adv_near adv_lo ");
	fi_freeinfo(info);
	info = offers("192.0.2.2", SERVICE, 0);
	assert_string_equal(info->domain_attr->name, "adv_near");
	fi_freeinfo(info);
	assert_int_equal(fi_getinfo(FI_VERSION(1, 17), NULL, "70000", 0, hints, &info),
			 -FI_ENODATA);
}

TEST(the_order_of_writes_is_offered_to_those_who_ask)
{
	const uint64_t order = FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW;

	for (int asks = 0; asks <= 1; asks++) {
		struct fi_info *info;

		hints->tx_attr->msg_order = asks ? order : 0;
		info = offers(NULL, NULL, 0);
		assert_int_equal(info->tx_attr->msg_order & order, hints->tx_attr->msg_order);
		assert_int_equal(info->ep_attr->max_order_waw_size == info->ep_attr->max_msg_size,
				 asks);
		fi_freeinfo(info);
	}
}

TEST(a_peer_may_be_named_before_it_starts)
{
	struct fi_info *info = offers("127.0.0.1", SERVICE, 0);
	fi_addr_t peer;

	assert_int_equal(fi_av_insert(av, info->dest_addr, 1, &peer, 0, NULL), 1);
	fi_freeinfo(info);
	open_end(&server, SERVICE);
	receive();
	strcpy(out, "by name");
	send_with(peer, 0, out);
	assert_ptr_equal(next_context(&server), in);
	assert_string_equal(in, "by name");
}

TEST(addresses_may_be_sockets)
{
	struct fi_info *info = offers("127.0.0.1", SERVICE, 0);
	struct sockaddr_in sockets[3] = { *(struct sockaddr_in *)info->dest_addr }, kept;
	size_t length = sizeof(kept);
	fi_addr_t peers[3];

	assert_int_equal(info->addr_format, FI_SOCKADDR_IN);
	fi_freeinfo(info);
	assert_int_equal(fi_getinfo(FI_VERSION(1, 17), "::1", SERVICE, 0, hints, &info),
			 -FI_ENODATA);
	OK(fi_getname(&client.endpoint->fid, &sockets[1], &length));
	assert_int_equal(fi_av_insert(av, sockets, 3, peers, 0, NULL), 2);
	assert_int_equal(peers[2], FI_ADDR_NOTAVAIL);
	open_end(&server, SERVICE);
	receive();
	OK(fi_inject(client.endpoint, "", 1, peers[0]));
	assert_ptr_equal(next_context(&server), in);
	OK(fi_inject(server.endpoint, "", 1, peers[1]));
	OK(fi_recv(client.endpoint, out, 1, NULL, FI_ADDR_UNSPEC, out));
	assert_ptr_equal(next_context(&client), out);
	for (int i = 0; i < 2; i++) {
		OK(fi_av_lookup(av, peers[i], &kept, &length));
		assert_memory_equal(&kept, &sockets[i], sizeof(kept));
	}
}

TEST(a_range_of_nodes_and_services_is_counted_through)
{
	char address[64], text[64];
	size_t length = sizeof(address);
	fi_addr_t peers[4];

	assert_int_equal(fi_av_insertsym(av, "127.0.0.9", 2, SERVICE, 2, peers, 0, NULL), 4);
	OK(fi_av_lookup(av, peers[3], address, &length));
	assert_string_equal(fi_av_straddr(av, address, text, &length), "adverb://127.0.0.10:7001");
}

TEST(delivery_needs_no_receive_and_a_match_does_and_a_fence_waits_for_it)
{
	fi_addr_t peer = start_server();
	int delivered, matched, fenced;

	send_with(peer, FI_MATCH_COMPLETE, &matched);
	send_with(peer, FI_DELIVERY_COMPLETE, &delivered);
	send_with(peer, FI_FENCE, &fenced);
	assert_ptr_equal(next_context(&client), &delivered);
	assert_int_equal(fi_cq_sread(client.cq, &(struct fi_cq_entry){ 0 }, 1, NULL, 20),
			 -FI_EAGAIN);
	receive();
	assert_ptr_equal(next_context(&client), &matched);
	assert_ptr_equal(next_context(&client), &fenced);
}

TEST(a_lost_injection_fails_the_next_call_and_puts_no_error_without_a_context_in_the_queue)
{
	fi_addr_t peer = start_server();
	struct fi_cq_err_entry error = { 0 };

	/* The fence keeps the write from failing before the read is posted. */
	send_with(peer, FI_MATCH_COMPLETE, out);
	send_with(peer, FI_FENCE, out);
	OK(fi_inject_write(client.endpoint, out, 8, peer, 0, 12345));
	OK(fi_read(client.endpoint, in, 8, NULL, peer, 0, 12345, in));
	receive();
	assert_ptr_equal(next_context(&client), out);
	assert_ptr_equal(next_context(&client), out);
	assert_int_equal(fi_cq_sread(client.cq, &(struct fi_cq_entry){ 0 }, 1, NULL, PATIENCE_MS),
			 -FI_EAVAIL);
	assert_int_equal(fi_cq_readerr(client.cq, &error, 0), 1);
	assert_ptr_equal(error.op_context, in);
	assert_int_equal(fi_inject(client.endpoint, out, 8, peer), -FI_EACCES);
}

TEST(a_counter_and_an_event_queue_have_descriptors)
{
	fi_addr_t peer = start_server();
	struct fid *fids[2] = { &server.receives->fid };
	struct fid_eq *eq;
	uint32_t type;

	OK(fi_eq_open(fabric, &(struct fi_eq_attr){ .flags = FI_WRITE, .wait_obj = FI_WAIT_FD },
		      &eq, NULL));
	fids[1] = &eq->fid;
	OK(fi_trywait(fabric, fids, 2));
	assert_false(is_readable(fids[0], 0) || is_readable(fids[1], 0));
	receive();
	send_with(peer, 0, out);
	assert_int_equal(fi_eq_write(eq, FI_NOTIFY, out, 8, 0), 8);
	assert_int_equal(fi_trywait(fabric, fids, 2), -FI_EAGAIN);
	assert_true(is_readable(fids[0], PATIENCE_MS) && is_readable(fids[1], 0));
	assert_int_equal(fi_cntr_read(server.receives), 1);
	assert_int_equal(fi_eq_read(eq, &type, in, 8, 0), 8);
	assert_false(is_readable(fids[0], 0) || is_readable(fids[1], 0));
	OK(fi_close(&eq->fid));
}

TEST(a_poll_set_names_the_members_that_have_news)
{
	fi_addr_t peer = start_server();
	struct fid_poll *set;
	void *contexts[2];

	OK(fi_poll_open(domain, &(struct fi_poll_attr){ 0 }, &set));
	OK(fi_poll_add(set, &server.cq->fid, 0));
	OK(fi_poll_add(set, &server.receives->fid, 0));
	assert_int_equal(fi_poll(set, contexts, 2), 0);
	receive();
	send_with(peer, 0, out);
	assert_true(is_readable(&server.cq->fid, PATIENCE_MS));
	assert_int_equal(fi_poll(set, contexts, 2), 2);
	assert_int_equal(fi_poll(set, contexts, 2), 1);
	assert_ptr_equal(contexts[0], &server.cq);
	OK(fi_poll_del(set, &server.cq->fid, 0));
	assert_int_equal(fi_poll(set, contexts, 2), 0);
	OK(fi_close(&set->fid));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(each_port_is_offered_and_the_one_on_the_route_comes_first),
		RIGGED(the_order_of_writes_is_offered_to_those_who_ask),
		RIGGED(a_peer_may_be_named_before_it_starts),
		cmocka_unit_test_prestate_setup_teardown(addresses_may_be_sockets, set_up,
							 tear_down, &(uint32_t){ FI_SOCKADDR }),
		RIGGED(a_range_of_nodes_and_services_is_counted_through),
		RIGGED(delivery_needs_no_receive_and_a_match_does_and_a_fence_waits_for_it),
		RIGGED(a_lost_injection_fails_the_next_call_and_puts_no_error_without_a_context_in_the_queue),
		RIGGED(a_counter_and_an_event_queue_have_descriptors),
		RIGGED(a_poll_set_names_the_members_that_have_news),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
