/* The TCP helpers, and connecting QPs through a socket. */
#include <dlfcn.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rig.h"

#define INSTEAD_OF(name) __asm__(name) __attribute__((visibility("default")))
#define TWINS "twins" /* a name with two addresses, as localhost has on many hosts */

static int self_connections;

int look_up(const char *host, const char *service, const struct addrinfo *hints,
	    struct addrinfo **found) INSTEAD_OF("getaddrinfo");

int look_up(const char *host, const char *service, const struct addrinfo *hints,
	    struct addrinfo **found)
{
	typeof(look_up) *real = dlsym(RTLD_NEXT, "getaddrinfo");

	if (strcmp(host, TWINS) != 0)
		return real(host, service, hints, found);
	return real("127.0.0.1", service, hints, found)
		       ?: real("127.0.0.2", service, hints, &(*found)->ai_next);
}

/* Makes certain what the kernel does by chance: it picks the destination's port as the source. */
int steered_connect(int fd, const struct sockaddr *address, socklen_t length) INSTEAD_OF("connect");

int steered_connect(int fd, const struct sockaddr *address, socklen_t length)
{
	if (self_connections && address->sa_family == AF_INET && !bind(fd, address, length))
		self_connections--;
	return (int)syscall(SYS_connect, fd, address, length);
}

TEST(connecting_over_a_socket_survives_a_silent_foreign_or_closed_peer)
{
	char rubbish[sizeof(struct adv_address)] = "GET / HTTP/1.1";
	int fds[2];

	open_end(&rig.a, QP(.name = "a"));
	ok(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	refused(adv_qp_connect_socket(rig.a.qp, fds[0], ADV_MILLISECOND), -ETIMEDOUT,
		"did not answer");
	ok(adv_socket_exchange(fds[1], rubbish, sizeof(rubbish), NULL, 0, PATIENCE));
	refused(adv_qp_connect_socket(rig.a.qp, fds[0], PATIENCE), -EPROTO, "another kind");
	close(fds[1]);
	refused(adv_qp_connect_socket(rig.a.qp, fds[0], PATIENCE), -ECONNRESET, "closed");
	close(fds[0]);
}

TEST(tcp_helpers_meet_on_loopback_and_keep_their_deadlines)
{
	uint16_t port = 0;
	int listener = adv_socket_listen(NULL, &port), client, server;
	char word[3];

	ok(listener);
	refused(adv_socket_listen(NULL, &port), -EADDRINUSE, "cannot listen");
	refused(adv_socket_accept(listener, ADV_MILLISECOND), -ETIMEDOUT, "no client");
	ok(client = adv_socket_connect(NULL, port, PATIENCE));
	ok(server = adv_socket_accept(listener, PATIENCE));
	ok(adv_socket_exchange(client, "hi", 3, NULL, 0, PATIENCE));
	ok(adv_socket_exchange(server, NULL, 0, word, 3, PATIENCE));
	assert_string_equal(word, "hi");

	/* The accepted socket keeps the port ours. */
	close(listener);
	refused(adv_socket_connect(NULL, port, 50 * ADV_MILLISECOND), -ECONNREFUSED,
		"cannot connect");
	close(client);
	close(server);
}

TEST(a_taken_port_is_not_hidden_by_another_address_of_the_name)
{
	uint16_t port = 0;
	int listener = adv_socket_listen(TWINS, &port);

	ok(listener);
	refused(adv_socket_listen(TWINS, &port), -EADDRINUSE, "cannot listen");
	close(listener);
}

TEST(a_client_that_waits_for_its_server_does_not_connect_to_itself)
{
	uint16_t port = 0;
	int listener = adv_socket_listen(NULL, &port);

	ok(listener);
	close(listener);
	self_connections = 1;
	refused(adv_socket_connect(NULL, port, 50 * ADV_MILLISECOND), -ECONNREFUSED,
		"cannot connect");
	assert_int_equal(self_connections, 0);

	/* Nor does it leave the port blocked. */
	ok(listener = adv_socket_listen(NULL, &port));
	close(listener);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(connecting_over_a_socket_survives_a_silent_foreign_or_closed_peer),
		RIGGED(tcp_helpers_meet_on_loopback_and_keep_their_deadlines),
		RIGGED(a_taken_port_is_not_hidden_by_another_address_of_the_name),
		RIGGED(a_client_that_waits_for_its_server_does_not_connect_to_itself),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
