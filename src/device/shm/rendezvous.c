/*
 * How nodes find each other. A node owns its number by listening on an abstract socket of that
 * name, which vanishes with it and which only its network namespace can see. All fabrics draw on
 * the same numbers, because they share the UDP port.
 */
#include "device/shm/rendezvous.h"

#include "base/clock.h"
#include "device/core/control.h"
#include "device/core/memfd.h"
#include "device/shm/channels.h"
#include "device/shm/multicast.h"
#include "device/shm/region.h"
#include "device/shm/shm.h"
#include "device/verbs/device.h"
#include "device/verbs/hooks.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define LINKS_WITH_LARGE_RINGS 16U
#define REDIAL_NS (500 * NS_PER_US)
#define REBUFF_PATIENCE_NS (2 * NS_PER_S)

/* An accepted connection whose hello has not come yet. */
struct caller {
	struct watcher socket;
	struct list link;
};

static struct watcher listener = { .fd = -1 };
static struct list callers = { &callers, &callers };
static bool may_be_calling; /* false only while no link is in LINK_CALLING */
static int spare_fd = -1; /* given up to turn a caller away when descriptors have run out */

static socklen_t address_of(uint32_t number, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	int length =
		snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "adverb/%u", number);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static void compare_pids(struct link *link)
{
	pid_t pid;

	link->same_pids =
		control_peer_is_same_user(link->socket.fd, &pid) && pid == link->tables->pid;
}

static bool take_note(struct link *link, const struct control *note, int fds[CONTROL_FDS])
{
	if (link->state == LINK_CALLING) {
		if (note->kind != CONTROL_WELCOME || fds[0] < 0 || fds[1] < 0 ||
		    (note->value != LARGE_RING_BYTES && note->value != SMALL_RING_BYTES) ||
		    !link_establish(link, fds[0], fds[1], (uint32_t)note->value, 1))
			return false;
		compare_pids(link);
		return true;
	}
	switch (note->kind) {
	case CONTROL_DOORBELL:
		atomic_store(&link->mine->rung, 0);
		progress_note_demand();
		return true;
	case CONTROL_CHANNEL:
		fds[0] = channels_borrow(link, note->id, fds[0]);
		return true;
	default:
		return region_take_note(link, note, fds[0]);
	}
}

static void note_rebuff(struct link *link)
{
	uint64_t now_ns = clock_now_ns();

	link->redial_ns = now_ns + REDIAL_NS;
	if (!link->rebuffed_since_ns)
		link->rebuffed_since_ns = now_ns;
}

static void serve_link(struct watcher *socket)
{
	struct link *link = container_of(socket, struct link, socket);
	struct control note;
	int fds[CONTROL_FDS], error;

	link_free_spares(link);
	while (!(error = control_receive(socket->fd, &note, fds, CONTROL_FDS, 0))) {
		bool understood = take_note(link, &note, fds);

		control_close_fds(fds, CONTROL_FDS);
		if (!understood)
			break;
	}
	if (error == EAGAIN)
		return;
	if (link->state == LINK_CALLING)
		note_rebuff(link);
	link_close(link);
}

static bool has_input(int fd)
{
	int bytes = 0;

	return !ioctl(fd, FIONREAD, &bytes) && bytes;
}

void links_take_welcomes(void)
{
	int cancel_state;

	if (!may_be_calling)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	may_be_calling = false;
	for (uint32_t number = FIRST_NODE; number <= LAST_NODE; number++) {
		struct link *link = links[number];

		if (!link || link->state != LINK_CALLING)
			continue;
		if (has_input(link->socket.fd))
			serve_link(&link->socket);
		may_be_calling |= link->state == LINK_CALLING;
	}
	pthread_setcancelstate(cancel_state, NULL);
}

static uint8_t count_peers(void)
{
	uint8_t count = 0;

	for (uint32_t number = FIRST_NODE; number <= LAST_NODE && count < UINT8_MAX; number++)
		if (links[number] && links[number]->state != LINK_CLOSED)
			count++;
	return count;
}

/* A child that was made behind libc's back keeps the socket open, and never answers. */
static bool listener_is_gone(const struct link *link)
{
	return link->listener_pid > 0 && kill(link->listener_pid, 0) && errno == ESRCH;
}

static int call(struct link *link)
{
	struct sockaddr_un address;
	struct control hello = { .kind = CONTROL_HELLO,
				 .peers = count_peers(),
				 .id = node.number,
				 .value = node.tables->nonce,
				 .fabric = device_fabric() };

	link->socket = (struct watcher){ control_socket(), serve_link };
	if (link->socket.fd < 0 || connect(link->socket.fd, (struct sockaddr *)&address,
					   address_of(link->number, &address)))
		return errno;
	if (!control_peer_is_same_user(link->socket.fd, &link->listener_pid) ||
	    listener_is_gone(link))
		return ECONNREFUSED;
	for (; link->spare_count < CONTROL_FDS; link->spare_count++)
		if ((link->spare_fds[link->spare_count] =
			     fcntl(node.tables_fd, F_DUPFD_CLOEXEC, 0)) < 0)
			return errno;

	int error = control_send(link->socket.fd, &hello, &node.tables_fd, 1);

	return error ? error : progress_watch(&link->socket);
}

/* False if nobody is there. A full backlog, or too many descriptors in flight, will pass. */
static bool try_calling(struct link *link)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	int error = call(link);

	if (error)
		link_close(link);
	else
		link->state = LINK_CALLING;
	may_be_calling |= !error;
	pthread_setcancelstate(cancel_state, NULL);
	if (error == ECONNREFUSED) {
		link->rebuffed_since_ns = 0;
		return false;
	}
	if (error)
		note_rebuff(link);
	return true;
}

enum reach link_dial(uint32_t number)
{
	struct link *link = number >= FIRST_NODE && number <= LAST_NODE ? link_entry(number) : NULL;
	uint64_t now_ns = clock_now_ns();

	if (!link)
		return REACH_ABSENT;
	if (number == node.number)
		return link_establish(link, -1, -1, SMALL_RING_BYTES, 0) ? REACH_READY
									 : REACH_ABSENT;
	if (link->state == LINK_CALLING && now_ns >= link->redial_ns) {
		link->redial_ns = now_ns + REDIAL_NS;
		if (listener_is_gone(link))
			link_close(link);
	}
	if (link->state == LINK_CLOSED && now_ns >= link->redial_ns && !try_calling(link))
		return REACH_ABSENT;
	return link->rebuffed_since_ns && now_ns > link->rebuffed_since_ns + REBUFF_PATIENCE_NS
		       ? REACH_ABSENT
		       : REACH_PENDING;
}

/* When two nodes call each other at once, the call from the lower number wins. */
static bool makes_way(struct link *link, uint64_t nonce)
{
	if (link->state == LINK_CALLING ? node.number < link->number
					: link->state == LINK_READY && link->tables->nonce == nonce)
		return false;
	link_close(link);
	return true;
}

static void welcome(struct caller *caller, const struct control *hello, int tables_fd)
{
	if (hello->kind != CONTROL_HELLO || hello->id < FIRST_NODE || hello->id > LAST_NODE ||
	    hello->id == node.number || hello->fabric != device_fabric() || tables_fd < 0)
		return;

	struct link *link = link_entry(hello->id);

	if (!link || !makes_way(link, hello->value))
		return;

	/* Rings shrink once there are many, so that 64 peers fit in 32 MiB. */
	uint32_t ring_bytes = max_u32(count_peers(), hello->peers) < LINKS_WITH_LARGE_RINGS
				      ? LARGE_RING_BYTES
				      : SMALL_RING_BYTES;
	int fds[] = { node.tables_fd, memfd_make("adverb-rings", link_memory_bytes(ring_bytes)) };
	struct control note = { .kind = CONTROL_WELCOME, .value = ring_bytes };

	if (fds[1] < 0)
		return;
	link->socket = (struct watcher){ fcntl(caller->socket.fd, F_DUPFD_CLOEXEC, 0), serve_link };
	if (link->socket.fd < 0 || progress_watch(&link->socket) ||
	    !link_establish(link, tables_fd, fds[1], ring_bytes, 0) ||
	    control_send(link->socket.fd, &note, fds, CONTROL_FDS))
		link_close(link);
	else
		compare_pids(link);
	close(fds[1]);
}

static void dismiss(struct caller *caller)
{
	progress_close(&caller->socket);
	list_remove(&caller->link);
	free(caller);
}

static void serve_caller(struct watcher *socket)
{
	struct caller *caller = container_of(socket, struct caller, socket);
	struct control hello;
	int fds[CONTROL_FDS], error = fault_serve_caller(socket->fd);

	if (!error)
		error = control_receive(socket->fd, &hello, fds, CONTROL_FDS, 0);
	if (error == EAGAIN)
		return;
	if (!error) {
		welcome(caller, &hello, fds[0]);
		control_close_fds(fds, CONTROL_FDS);
	}
	dismiss(caller);
}

static void turn_away(void)
{
	close(spare_fd);

	int fd = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd >= 0)
		close(fd);
	spare_fd = fcntl(listener.fd, F_DUPFD_CLOEXEC, 0);
}

static void serve_listener(struct watcher *socket)
{
	int fd = control_accept(socket->fd);

	if (fd < 0) {
		if (errno == EMFILE || errno == ENFILE)
			turn_away();
		return;
	}

	struct caller *caller = malloc(sizeof(*caller));

	if (!caller) {
		close(fd);
		return;
	}
	caller->socket = (struct watcher){ fd, serve_caller };
	list_append(&callers, &caller->link);
	if (progress_watch(&caller->socket))
		dismiss(caller);
	else
		serve_caller(&caller->socket);
}

static int take_number(void)
{
	const uint32_t numbers = LAST_NODE - FIRST_NODE + 1;
	uint32_t start = (uint32_t)(node_random() % numbers);

	for (uint32_t i = 0; i < numbers; i++) {
		uint32_t number = FIRST_NODE + (start + i) % numbers;
		struct sockaddr_un address;

		if (!bind(listener.fd, (struct sockaddr *)&address, address_of(number, &address))) {
			node.number = number;
			return listen(listener.fd, NODE_SLOTS) ? errno : 0;
		}
		if (errno != EADDRINUSE)
			return errno;
	}
	return ENOMEM;
}

static void close_sockets(void)
{
	list_for_each(link, &callers)
		dismiss(container_of(link, struct caller, link));
	shm_multicast_stop();
	progress_close(&listener);
	if (spare_fd >= 0)
		close(spare_fd);
	spare_fd = -1;
	node.number = 0;
}

int shm_start(void)
{
	listener = (struct watcher){ control_socket(), serve_listener };
	spare_fd = listener.fd < 0 ? -1 : fcntl(listener.fd, F_DUPFD_CLOEXEC, 0);

	int error = spare_fd < 0 ? errno : take_number();

	if (!error)
		error = progress_watch(&listener);
	if (error) {
		close_sockets();
		return error;
	}
	/* Yama would keep the user's other processes from copying to this one. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	backing_start();
	return 0;
}

void shm_stop(void)
{
	backing_stop();
	close_sockets();
	links_free(true);
}

void shm_forget(void)
{
	backing_stop();
	close_sockets();
	links_free(false);
	regions_forget();
}
