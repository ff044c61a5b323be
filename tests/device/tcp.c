/* What only the TCP link has: ports, strangers, and a kernel that speaks for a stopped peer. */
#include "fixture/fixture.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>

#define FIRST_NODE_PORT 61440
#define NODE_SHIFT 14
#define MAX_STRANGERS 128
#define LONG_BYTES (24 * MIB) /* more than the sockets hold */

/* Returns a socket, or -1 if the node does not listen. */
static int call_node_of(uint32_t qp_num)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(FIRST_NODE_PORT + (qp_num >> NODE_SHIFT)),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	check(fd >= 0);
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	return -1;
}

static void expect_hang_up(int fd)
{
	char byte;

	check_equal(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 20000), 1);
	check(read(fd, &byte, 1) <= 0);
}

TEST(connected_qp_opens_no_port_until_it_is_aimed, .needs = TCP | OWN_PROCESSES,
     .queues.unconnected = true)
{
	raise_to(end, IBV_QPS_INIT);
	check_equal(call_node_of(end->qp->qp_num), -1);
	connect_ends(end);

	int fd = call_node_of(end->qp->qp_num);

	check(fd >= 0);
	close(fd);
	check_connection(end);
}

TEST(caller_that_is_not_adverb_is_hung_up_on, .needs = TCP)
{
	static const char request[] =
		"GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
	int fd = call_node_of(end->qp->qp_num);

	check_equal(write(fd, request, sizeof(request)), sizeof(request));
	expect_hang_up(fd);
	close(fd);
	check_every_operation(end);
}

TEST(silent_strangers_are_bounded_and_keep_no_peer_out, .needs = TCP | OWN_PROCESSES,
     .queues.unconnected = true)
{
	int fds[2 * MAX_STRANGERS] = { 0 };

	on(RESPONDER) {
		raise_to(end, IBV_QPS_RTS);
		for_each(fd, fds)
			*(int *)fd = call_node_of(end->qp->qp_num);
		for (size_t i = 0; i < ARRAY_SIZE(fds) - MAX_STRANGERS; i++)
			expect_hang_up(fds[i]);
	}
	on(REQUESTER)
		raise_to(end, IBV_QPS_RTS);
	check_connection(end);
	on(RESPONDER)
		for_each(fd, fds)
			close(*fd);
}

/* Sends to 16 wrong numbers, and then to the right one. */
static void guess(struct end *end)
{
	const uint32_t right = end->peer.qpn;

	on(RESPONDER)
		receive(end, .length = 8);
	on(REQUESTER)
		for (uint32_t distance = 16; distance != UINT32_MAX; distance--) {
			end->peer.qpn = right ^ distance;
			perform(end, SEND, .length = 8);
		}
}

TEST(stranger_that_guesses_numbers_never_finds_a_datagram_qp, .needs = TCP | OWN_PROCESSES,
     .over = UD)
{
	guess(end);
	on(RESPONDER)
		expect_no_completion(end);
}

TEST(host_that_has_been_sent_to_is_no_stranger, .needs = TCP | OWN_PROCESSES, .over = UD)
{
	on(RESPONDER)
		perform(end, SEND, .length = 8);
	guess(end);
	on(RESPONDER)
		expect_message(end, 0, 8);
}

TEST(datagrams_of_both_directions_come_to_share_one_stream, .needs = TCP | OWN_PROCESSES,
     .over = UD)
{
	enum { ROUNDS = 20, BYTES = 1000, MOST_BYTES = (ROUNDS - 2) * BYTES };
	int shared = 0;

	for (int i = 0; i < 2 * ROUNDS; i++) {
		on(i % 2 ? REQUESTER : RESPONDER)
			receive(end, .length = BYTES);
		on(i % 2 ? RESPONDER : REQUESTER)
			perform(end, SEND, .length = BYTES);
		on(i % 2 ? REQUESTER : RESPONDER)
			expect_message(end, 0, BYTES);
	}
	for (int fd = 0; fd < FD_SETSIZE; fd++) {
		struct tcp_info info;

		shared += !getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info,
				      &(socklen_t){ sizeof(info) }) &&
			  info.tcpi_bytes_sent > MOST_BYTES &&
			  info.tcpi_bytes_received > MOST_BYTES;
	}
	check_equal(shared, 1);
}

TEST(stopped_peer_is_waited_for, .needs = TCP | OWN_PROCESSES, .queues.impatient = true,
     .memory_bytes = LONG_BYTES)
{
	check_connection(end);
	if (is(REQUESTER)) {
		stop_end(RESPONDER);
		post(end, WRITE, .id = 1, .length = LONG_BYTES);
		sleep_us(600000);
		expect_no_completion(end);
		resume_end(RESPONDER);
		expect_success(end, 1);
	}
	meet();
	on(RESPONDER)
		check_copied(end, 0, 0, LONG_BYTES);
}

/* What the stream had yet to read of it is copied, and the QPs that share the stream go on. */
TEST(buffer_of_a_flushed_request_is_never_read_again, .needs = TCP | OWN_PROCESSES,
     .memory_bytes = LONG_BYTES)
{
	struct end *other = add_queues(end, .transport = RC);

	check_connection(other);
	check_connection(end);
	memset(end->memory->bytes, is(REQUESTER) ? 'a' : 0, LONG_BYTES);
	meet();
	if (is(REQUESTER)) {
		stop_end(RESPONDER);
		post(end, WRITE, .id = 1, .length = LONG_BYTES);
		expect_no_completion(end);
		move_to(end, IBV_QPS_ERR);
		expect_flushed(end, 1);
		memset(end->memory->bytes, 'b', LONG_BYTES);
		resume_end(RESPONDER);
	}
	meet();
	check_connection(other);
	on(RESPONDER) {
		within_deadline("the first part")
			if (*(volatile char *)end->memory->bytes == 'a')
				break;
		check(!memchr(end->memory->bytes, 'b', LONG_BYTES));
	}
}

TEST(qp_without_a_receive_holds_up_no_other, .needs = TCP, .memory_bytes = LONG_BYTES)
{
	struct end *other = add_queues(end, .transport = RC);

	on(REQUESTER)
		post(end, SEND, .id = 1, .length = LONG_BYTES);
	check_connection(other);
	on(RESPONDER)
		receive(end, .length = LONG_BYTES);
	on(REQUESTER)
		expect_success(end, 1);
	on(RESPONDER) {
		expect_message(end, 0, LONG_BYTES);
		check_copied(end, 0, 0, LONG_BYTES);
	}
}
