/*
 * Founding and joining the group of sockets on the port.
 *
 * Closing one socket of a group renumbers another, so all must live as long as any member. They lie
 * unread in the queue of a Unix socket, the vault, from which a member takes its own by peeking.
 * Descriptors in flight count against a limit for the whole user, so the group starts small, and
 * the member that finds it full doubles it. Every member holds the vault and the listener, at which
 * any of them lets a new one in.
 *
 * The filter must change when a member dies. Each has the slot table open by a description of its
 * own, whose closing an inotify instance in the vault reports to the others.
 */
#include "device/roce/port.h"

#include "base/clock.h"
#include "device/core/control.h"
#include "device/core/flow.h"
#include "device/core/memfd.h"
#include "device/core/node.h"
#include "device/core/progress.h"
#include "device/roce/steering.h"
#include "device/roce/udp.h"

#include <fcntl.h>
#include <netinet/udp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#define JOIN_TIMEOUT_NS (3 * NS_PER_S)
/* The sockets of a group whose last member has just ended take a moment to go. */
#define BIND_TIMEOUT_NS (200 * NS_PER_MS)
#define LISTENER_NAME "\0adverb/port"

#define FIRST_SOCKETS 4U

/* The vault is one message. Without inotify, its place has the slot table again. */
enum { VAULT_SLOT_TABLE, VAULT_DEPARTURES, VAULT_SOCKETS, VAULT_FDS = VAULT_SOCKETS + PORT_SLOTS };

static const struct sockaddr_un listener_address = { AF_UNIX, LISTENER_NAME };
static const socklen_t listener_address_bytes =
	offsetof(struct sockaddr_un, sun_path) + sizeof(LISTENER_NAME) - 1;

static struct watcher listener = { .fd = -1 }, departures = { .fd = -1 };
static int vault_fd = -1;
static bool shows_headers;
static bool has_failed; /* the last try did, so the next one does not wait for the port */
static struct slot slot = { .table_fd = -1, .socket = -1 };

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void show_headers(int fd, bool shown)
{
	socket_set(fd, SOL_IP, IP_RECVTOS, shown);
	socket_set(fd, SOL_IP, IP_RECVTTL, shown);
	socket_set(fd, SOL_IPV6, IPV6_RECVTCLASS, shown);
	socket_set(fd, SOL_IPV6, IPV6_RECVHOPLIMIT, shown);
}

int port_socket(int family, bool shared)
{
	int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -1;
	if (family == AF_INET6) {
		socket_set(fd, SOL_IPV6, IPV6_V6ONLY, 0);
		socket_set(fd, SOL_IPV6, IPV6_RECVPKTINFO, 1);
		socket_set(fd, SOL_IPV6, IPV6_MULTICAST_ALL, 0);
		socket_set(fd, SOL_UDP, UDP_NO_CHECK6_RX, 1); /* cards send no UDP checksum */
	} else {
		socket_set(fd, SOL_IP, IP_PKTINFO, 1);
	}
	socket_set(fd, SOL_IP, IP_MULTICAST_ALL, 0); /* not the groups that other sockets join */
	show_headers(fd, true);
	socket_set(fd, SOL_UDP, UDP_GRO, 1);
	socket_set(fd, SOL_SOCKET, SO_REUSEPORT, shared);
	return fd;
}

/* For both families where the host has IPv6. Returns -1 with errno on failure. */
static int bind_port(bool shared)
{
	struct sockaddr_in6 any6 = { .sin6_family = AF_INET6, .sin6_port = htobe16(ROCE_PORT) };
	struct sockaddr_in any4 = { .sin_family = AF_INET, .sin_port = htobe16(ROCE_PORT) };
	int fd = port_socket(AF_INET6, shared);
	bool has_ipv6 = fd >= 0;

	if (!has_ipv6 && (fd = port_socket(AF_INET, shared)) < 0)
		return -1;
	if (has_ipv6 ? bind(fd, (struct sockaddr *)&any6, sizeof(any6))
		     : bind(fd, (struct sockaddr *)&any4, sizeof(any4)))
		close_fd(&fd);
	return fd;
}

void port_show_headers(void)
{
	shows_headers = true;
	if (slot.socket >= 0)
		show_headers(slot.socket, shows_headers);
}

/* Binds sockets until there are `wanted`, and puts all of `fds` in the vault as a new message. */
static int add_sockets(int *fds, uint32_t wanted)
{
	for (uint32_t i = VAULT_SOCKETS; i < VAULT_SOCKETS + wanted; i++)
		if (fds[i] < 0 && (fds[i] = bind_port(true)) < 0)
			return errno;
	return control_send(vault_fd, &(struct control){ .kind = CONTROL_PORT }, fds,
			    VAULT_SOCKETS + wanted);
}

/* A datagram socket that is connected to itself takes nothing from any other. */
static int make_vault(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	socklen_t length = sizeof(name);
	int fds[VAULT_FDS], error;

	memset(fds, -1, sizeof(fds));
	vault_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (vault_fd < 0 || bind(vault_fd, (struct sockaddr *)&name, sizeof(name.sun_family)) ||
	    getsockname(vault_fd, (struct sockaddr *)&name, &length) ||
	    connect(vault_fd, (struct sockaddr *)&name, length) ||
	    (fds[VAULT_SLOT_TABLE] = memfd_make("adverb-port", sizeof(struct slot_table))) < 0)
		return errno;
	while (recv(vault_fd, NULL, 0, MSG_DONTWAIT) >= 0)
		; /* what came before it was connected */
	fds[VAULT_DEPARTURES] = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (fds[VAULT_DEPARTURES] < 0)
		fds[VAULT_DEPARTURES] = fcntl(fds[VAULT_SLOT_TABLE], F_DUPFD_CLOEXEC, 0);
	error = add_sockets(fds, FIRST_SOCKETS);
	control_close_fds(fds, VAULT_FDS);
	return error;
}

/* The listener is bound, so nobody else is founding. An unshared socket proves the port free. */
static int found(void)
{
	uint64_t deadline_ns = clock_now_ns() + (has_failed ? 0 : BIND_TIMEOUT_NS);
	int probe;

	while ((probe = bind_port(false)) < 0 && errno == EADDRINUSE &&
	       clock_now_ns() < deadline_ns)
		usleep(2000);
	if (probe < 0)
		return errno;
	close(probe);

	int error = make_vault();

	return error || !listen(listener.fd, PORT_SLOTS) ? error : errno;
}

/* EAGAIN if the group is just coming or going. */
static int call_listener(int socket, uint64_t deadline_ns)
{
	struct pollfd readable = { .fd = socket, .events = POLLIN };
	struct control message;
	int fds[CONTROL_FDS];
	pid_t pid;

	if (connect(socket, (const struct sockaddr *)&listener_address, listener_address_bytes))
		return EAGAIN;
	if (!control_peer_is_same_user(socket, &pid))
		return EADDRINUSE;
	while (poll(&readable, 1, 100) <= 0 && clock_now_ns() < deadline_ns)
		;

	int error = control_receive(socket, &message, fds, CONTROL_FDS, 0);

	if (error)
		return error == EPROTO ? error : EAGAIN;
	vault_fd = fds[0];
	listener.fd = fds[1];
	return vault_fd < 0 || listener.fd < 0 ? EMFILE : 0;
}

static int get_vault(void)
{
	uint64_t deadline_ns = clock_now_ns() + (has_failed ? 0 : JOIN_TIMEOUT_NS);

	do {
		int fd = control_socket();

		if (fd < 0)
			return errno;
		if (!bind(fd, (const struct sockaddr *)&listener_address, listener_address_bytes)) {
			listener.fd = fd;
			return found();
		}

		int error = call_listener(fd, deadline_ns);

		close(fd);
		if (error != EAGAIN)
			return error;
		usleep(1000);
	} while (clock_now_ns() < deadline_ns);
	return ETIMEDOUT;
}

static void take_departures(struct watcher *watcher)
{
	_Alignas(struct inotify_event) char events[1024];

	if (read(watcher->fd, events, sizeof(events)) > 0)
		slot_steer(&slot);
}

/*
 * Before the slot is taken, since closing any descriptor of a file drops its locks. Without /proc
 * or inotify, requests for a dead member go without a response until the slot table next changes.
 */
static void watch_for_departures(void)
{
	char path[sizeof("/proc/self/fd/2147483647")];
	int own_fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", slot.table_fd);
	departures.ready = take_departures;
	if (departures.fd < 0 || inotify_add_watch(departures.fd, path, IN_CLOSE_WRITE) < 0 ||
	    (own_fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
		return;
	close(slot.table_fd);
	slot.table_fd = own_fd;
	progress_watch(&departures);
}

static int take_slot(void)
{
	if (slot.table_fd < 0)
		return EMFILE;
	slot.table = memfd_map(slot.table_fd, sizeof(struct slot_table), NULL);
	if (!slot.table)
		return errno;
	watch_for_departures();
	return slot_take(&slot, node.number) ? 0 : EUSERS;
}

/* One member at a time, since the order of binding is that of the group. Drops the slot's lock. */
static int enlarge_group(void)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = PORT_SLOTS, .l_len = 1 };
	uint64_t deadline_ns = clock_now_ns() + JOIN_TIMEOUT_NS;
	struct control message;
	int fds[VAULT_FDS];

	while (fcntl(slot.table_fd, F_SETLK, &lock)) {
		if (clock_now_ns() > deadline_ns)
			return ETIMEDOUT;
		usleep(1000);
	}

	int error = control_receive(vault_fd, &message, fds, VAULT_FDS, MSG_PEEK);

	if (error)
		return error;
	if (fds[VAULT_SOCKETS + slot.index] < 0 &&
	    !(error = add_sockets(fds, power_of_two(slot.index + 1))))
		recv(vault_fd, NULL, 0, MSG_DONTWAIT); /* the old message */
	control_close_fds(fds, VAULT_FDS);
	return error;
}

static void leave_slot(bool in_child)
{
	if (!in_child && slot.socket >= 0)
		slot_give_up(&slot);
	if (!in_child && slot.table)
		munmap(slot.table, sizeof(struct slot_table));
	slot.table = NULL;
	close_fd(&slot.socket);
	close_fd(&slot.table_fd);
	progress_close(&departures);
}

/* EAGAIN if it has had to enlarge the group first. */
static int join_group(void)
{
	struct control message;
	int fds[VAULT_FDS], error = control_receive(vault_fd, &message, fds, VAULT_FDS, MSG_PEEK);

	if (error)
		return error;
	slot.table_fd = fds[VAULT_SLOT_TABLE];
	departures.fd = fds[VAULT_DEPARTURES];
	error = take_slot();
	if (!error)
		slot.socket = fds[VAULT_SOCKETS + slot.index];
	for (uint32_t i = VAULT_SOCKETS; i < VAULT_FDS; i++)
		if (fds[i] != slot.socket)
			close_fd(&fds[i]);
	if (error)
		return error;
	if (slot.socket < 0) {
		error = enlarge_group();
		leave_slot(false);
		return error ?: EAGAIN;
	}
	show_headers(slot.socket, shows_headers);
	/* What came for the slot's last owner. */
	for (int i = 0; i < 65536 && recv(slot.socket, NULL, 0, MSG_DONTWAIT) >= 0; i++)
		;
	return slot_steer(&slot);
}

static void admit_member(struct watcher *watcher)
{
	int fd = control_accept(watcher->fd);

	if (fd >= 0) {
		control_send(fd, &(struct control){ .kind = CONTROL_PORT },
			     (int[]){ vault_fd, listener.fd }, 2);
		close(fd);
	}
}

int port_join(int *socket)
{
	int cancel_state, tries = PORT_SLOTS;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	listener.ready = admit_member;

	int error = get_vault();

	if (!error)
		while ((error = join_group()) == EAGAIN && tries--)
			;
	if (!error)
		error = progress_watch(&listener);
	if (error)
		port_leave(false);
	has_failed = error;
	*socket = slot.socket;
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

void port_leave(bool in_child)
{
	leave_slot(in_child);
	close_fd(&vault_fd);
	progress_close(&listener);
}

int port_listen(uint32_t service, bool wanted)
{
	return slot.table ? slot_listen(&slot, service, wanted) : ENOTCONN;
}
