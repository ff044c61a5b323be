/* The engine's connections by host and port. Both ends are on one engine, so each is seen. */
#include "../engine/rig.h"

#include <adverb/cm.h>
#include <dlfcn.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define NEAR "192.0.2.1"
#define SILENT "192.0.2.2" /* a host that runs no program */
#define HANDSHAKE(...) ADV_OPTIONS(adv_handshake_options, __VA_ARGS__)
#define LISTENER(...) ADV_OPTIONS(adv_listener_options, __VA_ARGS__)
#define ON(name) ADV_OPTIONS(adv_device_options, .host = (name))
#define HOSTED(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

static struct adv_listener *listener;
static uint16_t port;
static uint32_t connections;

/* The name "several" has a silent address, one of another device, and this host's. */
int look_up(const char *host, const char *service, const struct addrinfo *hints,
	    struct addrinfo **found) __asm__("getaddrinfo") __attribute__((visibility("default")));

int look_up(const char *host, const char *service, const struct addrinfo *hints,
	    struct addrinfo **found)
{
	typeof(look_up) *real = dlsym(RTLD_NEXT, "getaddrinfo");

	if (!host || strcmp(host, "several") != 0)
		return real(host, service, hints, found);
	return real(SILENT, service, hints, found)
		       ?: real("127.0.0.1", service, hints, &(*found)->ai_next)
		       ?: real(NEAR, service, hints, &(*found)->ai_next->ai_next);
}

static int set_up(void **state __attribute__((unused)))
{
	memset(&rig, 0, sizeof(rig));
	connections = 0;
	ok(adv_device_open(ON(NEAR), &rig.device));
	ok(adv_pool_create(rig.device,
			   ADV_OPTIONS(adv_pool_options, .buffers = POOL_BUFFERS,
				       .buffer_bytes = BUFFER_BYTES, .access = ALL_ACCESS),
			   &rig.pool));
	remake_engine(ADV_OPTIONS(adv_engine_options, .wait = ADV_WAIT_EVENT));
	return 0;
}

static void count_connection(void *context, struct adv_qp *qp)
{
	(void)context;
	assert_non_null(adv_qp_party(qp));
	connections++;
}

static void listen_with(struct adv_listener_options *options)
{
	ok(adv_listen(rig.engine, options, &listener));
	port = adv_listener_port(listener);
}

static void open_ends(void)
{
	open_end(&rig.a, QP(.name = "client"));
	open_end(&rig.b, QP(.name = "server"));
}

static void dial(struct adv_qp *qp, const char *host, struct adv_handshake_options *options)
{
	options->on_connected = count_connection;
	ok(adv_qp_dial(qp, host, port, options));
}

static struct adv_party *next_caller(void)
{
	struct adv_party *caller;

	ok(adv_listener_wait(listener, &caller, PATIENCE));
	return caller;
}

static void connect_ends(void)
{
	dial(rig.a.qp, NEAR, HANDSHAKE());
	ok(adv_qp_accept(rig.b.qp, next_caller(), NULL));
}

static void expect_failure(const struct end *end, int error, const char *words)
{
	run_until(end->errors);
	assert_int_equal(end->error, error);
	mentions(end->error_text, words);
}

static void accept_on_b(void *context, struct adv_party *caller)
{
	(void)context;
	ok(adv_qp_accept(rig.b.qp, caller, HANDSHAKE(.on_connected = count_connection)));
}

static void expect_device(const char *host, const char *name, uint8_t last_gid_byte)
{
	struct adv_device *device;

	ok(adv_device_open(ON(host), &device));
	assert_string_equal(adv_device_query(device)->name, name);
	assert_int_equal(adv_device_query(device)->gid.raw[15], last_gid_byte);
	ok(adv_device_close(device));
}

TEST(a_host_chooses_the_device_and_gid_of_its_route)
{
	struct adv_device *device;

	expect_device(SILENT, "adv_near", 1);
	expect_device("localhost", "adv_lo", 1);
	expect_device("0.0.0.0", "adv_near", 1);
	refused(adv_device_open(ON("198.51.100.1"), &device), -EHOSTUNREACH, "no RDMA device");
	refused(adv_device_open(ON(""), &device), -ENXIO, "cannot find host");
	refused(adv_device_open(ADV_OPTIONS(adv_device_options, .host = NEAR, .name = "adv0"),
				&device),
		-EXDEV, "adv_near");
}

/* Before any other use of the port, which librdmacm's contexts would keep open. */
TEST(a_held_port_is_named)
{
	struct sockaddr_in roce = { .sin_family = AF_INET, .sin_port = htons(4791) };
	int stranger = socket(AF_INET, SOCK_DGRAM, 0);
	struct adv_address address;

	assert_int_equal(bind(stranger, (struct sockaddr *)&roce, sizeof(roce)), 0);
	if (!getenv("ADVERB_LINK")) { /* TCP does without it */
		listen_with(NULL);
		close(stranger);
		return;
	}
	refused(adv_listen(rig.engine, NULL, &listener), -EADDRINUSE, "4791 is held by");
	open_ends();
	refused(adv_qp_dial(rig.a.qp, SILENT, 7000, NULL), -EADDRINUSE, "4791 is held by");
	adv_qp_address(rig.b.qp, &address);
	refused(adv_qp_connect(rig.b.qp, &address), -EADDRINUSE, "4791 is held by");
	close(stranger);
}

TEST(a_peer_that_never_answers_is_named)
{
	struct adv_address address;

	open_end(&rig.a, QP(.ack_timeout = 10));
	open_end(&rig.b, QP());
	adv_qp_address(rig.b.qp, &address);
	ok(adv_qp_connect(rig.a.qp, &address));
	stream(&rig.a, 1, BUFFER_BYTES);
	expect_failure(&rig.a, -EHOSTUNREACH, "has never answered");
}

/* Packets for this host's own address go through loopback, whose MTU the device does not take. */
TEST(a_path_that_drops_only_large_packets_is_named)
{
	if (!getenv("ADVERB_LINK"))
		skip();
	open_pair(QP(.ack_timeout = 13), NULL);
	assert_int_equal(system("ip link set lo mtu 600"), 0);
	stream(&rig.a, 5, 100);
	run_until(rig.a.succeeded == 5);
	stream(&rig.a, 1, BUFFER_BYTES);
	run_until(rig.a.errors);
	assert_int_equal(system("ip link set lo mtu 65536"), 0);
	expect_failure(&rig.a, -EHOSTUNREACH, "drops large packets");
}

TEST(a_peer_that_falls_silent_is_not_blamed_on_the_path)
{
	open_pair(QP(.ack_timeout = 13), NULL);
	stream(&rig.a, 1, BUFFER_BYTES);
	run_until(rig.a.succeeded);
	close_end(&rig.b);
	stream(&rig.a, 1, BUFFER_BYTES);
	expect_failure(&rig.a, -EHOSTUNREACH, "usual causes: the peer has died");
}

TEST(private_data_and_addresses_reach_both_sides)
{
	char question[ADV_DIAL_DATA_MAX], answer[ADV_ACCEPT_DATA_MAX];
	const struct adv_party *server;
	struct adv_party *caller;

	memset(question, 'q', sizeof(question));
	memset(answer, 'a', sizeof(answer));
	listen_with(NULL);
	open_ends();
	assert_null(adv_qp_party(rig.a.qp));
	dial(rig.a.qp, NEAR, HANDSHAKE(.data = question, .length = sizeof(question)));
	caller = next_caller();
	assert_string_equal(caller->host, NEAR);
	assert_int_equal(caller->length, sizeof(question));
	assert_memory_equal(caller->data, question, sizeof(question));
	ok(adv_qp_accept(rig.b.qp, caller, HANDSHAKE(.data = answer, .length = sizeof(answer))));

	server = adv_qp_party(rig.a.qp);
	assert_int_equal(connections, 1);
	assert_int_equal(server->port, port);
	assert_memory_equal(server->data, answer, sizeof(answer));
	assert_int_equal(adv_qp_query(rig.a.qp)->mtu_bytes, 1024);
}

TEST(the_connection_carries_sends_and_reads)
{
	struct adv_buffer *from, *to;
	uint64_t ticket;

	listen_with(NULL);
	open_ends();
	connect_ends();
	stream(&rig.a, 300, BUFFER_BYTES);
	stream(&rig.b, 300, 8);
	run_until(rig.a.received == 300 && rig.b.received == 300);
	assert_int_equal(rig.a.disordered + rig.b.disordered, 0);

	from = adv_qp_get_buffer(rig.a.qp);
	to = adv_qp_get_buffer(rig.b.qp);
	memcpy(from->data, "read me", 8);
	ok(adv_post(rig.b.qp, REQUEST(.opcode = ADV_READ, .data = to->data, .length = 8,
				      .buffer = to, .remote_address = (uintptr_t)from->data,
				      .rkey = from->rkey, .ticket = &ticket)));
	ok(adv_qp_wait(rig.b.qp, ticket, PATIENCE));
	assert_string_equal(to->data, "read me");
	adv_buffer_release(from);
	adv_buffer_release(to);
}

TEST(a_dial_that_waits_works_with_each_way_of_waiting)
{
	for (enum adv_wait wait = ADV_WAIT_ADAPTIVE; wait <= ADV_WAIT_EVENT; wait++) {
		remake_engine(ADV_OPTIONS(adv_engine_options, .wait = wait));
		listen_with(LISTENER(.on_caller = accept_on_b));
		open_ends();
		ok(adv_qp_dial(rig.a.qp, NEAR, port, NULL));
		run_until(connections == (uint32_t)wait + 1);
	}
}

TEST(the_engines_descriptor_wakes_for_each_step)
{
	struct pollfd watch = { .fd = adv_engine_fd(rig.engine), .events = POLLIN };

	listen_with(LISTENER(.on_caller = accept_on_b));
	open_ends();
	dial(rig.a.qp, NEAR, HANDSHAKE());
	while (connections < 2) {
		assert_int_equal(poll(&watch, 1, 5000), 1);
		ok(adv_engine_poll(rig.engine));
	}
}

TEST(a_close_is_reported_after_the_last_message_and_both_may_connect_again)
{
	listen_with(NULL);
	open_ends();
	connect_ends();
	stream(&rig.a, 10, 100);
	run_until(rig.a.succeeded == 10);
	ok(adv_qp_reset(rig.a.qp));
	expect_failure(&rig.b, -ECONNRESET, "the peer disconnected");
	assert_int_equal(rig.b.received, 10);

	ok(adv_qp_reset(rig.b.qp));
	connect_ends();
	close_end(&rig.b);
	expect_failure(&rig.a, -ECONNRESET, NEAR);
}

TEST(a_refusal_is_not_taken_for_the_disconnect_that_follows_it)
{
	listen_with(NULL);
	open_ends();
	for (int round = 0; round < 5; round++) {
		struct adv_engine *other;
		struct adv_qp *server;
		struct pollfd watch = { .fd = adv_engine_fd(rig.engine), .events = POLLIN };
		int result;

		rig.a.errors = 0;
		ok(adv_qp_reset(rig.a.qp));
		ok(adv_engine_create(ADV_OPTIONS(adv_engine_options, .device = rig.device),
				     &other));
		ok(adv_qp_create(other, NULL, &server));
		dial(rig.a.qp, NEAR, HANDSHAKE());
		ok(adv_qp_accept(server, next_caller(),
				 HANDSHAKE(.on_connected = count_connection)));
		for (uint32_t wanted = connections + 2; connections < wanted;) {
			ok(adv_engine_poll(rig.engine));
			ok(adv_engine_poll(other));
		}

		/* The client is away until the server has refused, and disconnected. */
		ok(adv_post(rig.a.qp,
			    REQUEST(.opcode = ADV_WRITE, .data = "x", .length = 1, .rkey = 1)));
		while ((result = adv_engine_wait(other, PATIENCE)) > 0)
			continue;
		assert_int_equal(result, -EPROTO);
		ok(adv_engine_destroy(other));
		poll(NULL, 0, 30);
		assert_int_equal(poll(&watch, 1, 5000), 1);
		expect_failure(&rig.a, -EACCES, "remote access error");
	}
}

TEST(a_dial_tries_each_address_of_a_name)
{
	listen_with(LISTENER(.on_caller = accept_on_b));
	open_ends();
	ok(adv_qp_dial(rig.a.qp, "several", port, HANDSHAKE(.timeout_ns = 4 * ADV_SECOND)));
	assert_string_equal(adv_qp_party(rig.a.qp)->host, NEAR);
}

TEST(a_rejection_brings_its_reason)
{
	listen_with(NULL);
	open_ends();
	dial(rig.a.qp, NEAR, HANDSHAKE());
	adv_reject(next_caller(), "not today", 10);
	expect_failure(&rig.a, -ECONNABORTED, "rejected");
	assert_string_equal(adv_qp_party(rig.a.qp)->data, "not today");
	assert_int_equal(connections, 0);
}

TEST(a_port_without_a_listener_refuses)
{
	struct adv_qp *qp;

	ok(adv_qp_create(rig.engine, NULL, &qp));
	refused(adv_qp_dial(qp, NEAR, 7000, NULL), -ECONNREFUSED, "nobody listens");
	assert_int_equal(adv_engine_poll(rig.engine), 0);
}

TEST(a_client_may_start_before_its_server)
{
	port = 7000;
	open_ends();
	dial(rig.a.qp, NEAR, HANDSHAKE(.flags = ADV_AWAIT_LISTENER));
	run_for(200 * ADV_MILLISECOND);
	listen_with(LISTENER(.port = port, .on_caller = accept_on_b));
	run_until(connections == 2);
}

TEST(silence_ends_at_the_deadline_and_names_its_causes)
{
	struct adv_qp *qp;

	ok(adv_qp_create(rig.engine, NULL, &qp));
	refused(adv_qp_dial(qp, SILENT, 7000, HANDSHAKE(.timeout_ns = 50 * ADV_MILLISECOND)),
		-EHOSTUNREACH, "firewall");
}

TEST(a_caller_that_gave_up_cannot_be_accepted)
{
	struct adv_party *caller;

	listen_with(NULL);
	open_ends();
	dial(rig.a.qp, NEAR, HANDSHAKE());
	caller = next_caller();
	close_end(&rig.a);
	refused(adv_qp_accept(rig.b.qp, caller, NULL), -ECONNABORTED, "gave up");
	refused(adv_listener_wait(listener, &caller, 0), -ETIMEDOUT, "nobody called");
}

TEST(callers_beyond_the_backlog_and_at_the_close_are_rejected)
{
	listen_with(LISTENER(.backlog = 1));
	open_ends();
	dial(rig.a.qp, NEAR, HANDSHAKE());
	assert_non_null(next_caller());
	dial(rig.b.qp, NEAR, HANDSHAKE());
	expect_failure(&rig.b, -ECONNABORTED, "too many waiting");
	assert_int_equal(rig.a.errors, 0);
	adv_listener_close(listener);
	expect_failure(&rig.a, -ECONNABORTED, "rejected");
}

TEST(a_caller_on_another_device_needs_an_engine_there)
{
	struct adv_engine *other;
	struct adv_device *device;
	struct adv_qp *client, *server;
	struct adv_party *caller = NULL;

	listen_with(LISTENER(.host = "0.0.0.0"));
	open_ends();
	refused(adv_qp_dial(rig.a.qp, "127.0.0.1", port, NULL), -EXDEV, "adv_lo");
	ok(adv_device_open(ON("127.0.0.1"), &device));
	ok(adv_engine_create(ADV_OPTIONS(adv_engine_options, .device = device), &other));
	ok(adv_qp_create(other, NULL, &client));
	ok(adv_qp_create(other, NULL, &server));
	dial(client, "127.0.0.1", HANDSHAKE());
	while (adv_listener_wait(listener, &caller, ADV_MILLISECOND) == -ETIMEDOUT)
		ok(adv_engine_poll(other));
	assert_string_equal(caller->local_host, "127.0.0.1");
	ok(adv_qp_accept(server, caller, NULL));
	assert_int_equal(connections, 1);
	ok(adv_engine_destroy(other));
	ok(adv_device_close(device));
}

TEST(misuse_is_refused_and_leaves_the_qp_usable)
{
	static const char data[ADV_DIAL_DATA_MAX + 1];
	struct adv_listener *second;
	struct adv_qp *datagram;

	listen_with(NULL);
	open_ends();
	refused(adv_listen(rig.engine, LISTENER(.port = port), &second), -EADDRINUSE, "in use");
	refused(adv_listen(rig.engine, LISTENER(.host = "0.0.0.0", .port = port), &second),
		-EADDRINUSE, "in use");
	refused(adv_listen(rig.engine, LISTENER(.host = SILENT), &second), -EADDRNOTAVAIL, SILENT);
	refused(adv_listen(rig.engine, LISTENER(.port = 65536), &second), -EINVAL, "port");
	refused(adv_qp_dial(rig.a.qp, NEAR, 0, NULL), -EINVAL, "port");
	refused(adv_qp_dial(rig.a.qp, NEAR, port, HANDSHAKE(.data = data, .length = sizeof(data))),
		-EINVAL, "at most 56");
	ok(adv_qp_create(rig.engine, QP(.transport = ADV_UD), &datagram));
	refused(adv_qp_dial(datagram, NEAR, port, NULL), -EOPNOTSUPP, "RC");
	connect_ends();
	refused(adv_qp_dial(rig.a.qp, NEAR, port, NULL), -EISCONN, "reset");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_host_chooses_the_device_and_gid_of_its_route),
		HOSTED(a_held_port_is_named),
		HOSTED(a_peer_that_never_answers_is_named),
		HOSTED(a_peer_that_falls_silent_is_not_blamed_on_the_path),
		HOSTED(private_data_and_addresses_reach_both_sides),
		HOSTED(the_connection_carries_sends_and_reads),
		HOSTED(a_dial_that_waits_works_with_each_way_of_waiting),
		HOSTED(the_engines_descriptor_wakes_for_each_step),
		HOSTED(a_close_is_reported_after_the_last_message_and_both_may_connect_again),
		HOSTED(a_refusal_is_not_taken_for_the_disconnect_that_follows_it),
		HOSTED(a_dial_tries_each_address_of_a_name),
		HOSTED(a_rejection_brings_its_reason),
		HOSTED(a_port_without_a_listener_refuses),
		HOSTED(a_client_may_start_before_its_server),
		HOSTED(silence_ends_at_the_deadline_and_names_its_causes),
		HOSTED(a_caller_that_gave_up_cannot_be_accepted),
		HOSTED(callers_beyond_the_backlog_and_at_the_close_are_rejected),
		HOSTED(a_caller_on_another_device_needs_an_engine_there),
		HOSTED(misuse_is_refused_and_leaves_the_qp_usable),
		HOSTED(a_path_that_drops_only_large_packets_is_named),
	};

	if (!getenv("ADVERB_TEST_HOST"))
		return 77;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
