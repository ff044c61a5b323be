/*
 * How nodes find each other. A node owns its number by listening on an abstract socket of that
 * name, which vanishes with it and which only its network namespace can see. All fabrics draw on
 * the same numbers, because they share the UDP port.
 */
#include "device/shm/dial.h"

#include "base/clock.h"
#include "device/shm/channels.h"
#include "device/shm/guard.h"
#include "device/shm/mapping.h"
#include "device/shm/multicast.h"
#include "device/shm/shm.h"
#include "device/verbs/backing.h"
#include "device/verbs/device.h"
#include "device/verbs/hooks.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define PEERS_WITH_LARGE_RINGS 16U
#define REDIAL_NS (500 * NS_PER_US)
#define LONGEST_REDIAL_NS (250 * NS_PER_MS)
#define REBUFF_TIMEOUT_NS (2 * NS_PER_S)
/* When many meet at once, their user runs out of descriptors in flight until all have been read. */
#define CROWD_TIMEOUT_NS (60 * NS_PER_S)

/* An accepted connection whose hello has not come yet. */
struct caller {
	struct watcher socket;
	struct list link;
};

static struct watcher listener = { .fd = -1 };
static struct list callers = { &callers, &callers };
static int spare_fd = -1; /* given up to turn a caller away when descriptors have run out */

static socklen_t address_of(uint32_t number, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	int length =
		snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "adverb/%u", number);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int open_own_proc(void)
{
	return open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A revocation has to see whether the peer's threads run. Keeps `*proc_fd` if that takes it. */
static void find_process(struct peer *peer, int *proc_fd)
{
	struct stat theirs, ours;
	char path[32];

	peer->sees_threads = *proc_fd >= 0 && !fstat(*proc_fd, &theirs);
	snprintf(path, sizeof(path), "/proc/%d", peer->tables->proc_pid);
	if (peer->sees_threads && (stat(path, &ours) || ours.st_dev != theirs.st_dev)) {
		peer->proc_fd = *proc_fd;
		*proc_fd = -1;
	}
}

static bool take_control(struct peer *peer, const struct control *control, int fds[CONTROL_FDS])
{
	if (peer->state == PEER_CALLING) {
		if (control->kind != CONTROL_WELCOME || fds[0] < 0 || fds[1] < 0 ||
		    (control->value != LARGE_RING_BYTES && control->value != SMALL_RING_BYTES) ||
		    !peer_establish(peer, fds[0], fds[1], (uint32_t)control->value, 1))
			return false;
		progress_note_demand();
		find_process(peer, &fds[2]);
		peer_call(peer, true, NO_INDEX); /* it may have requests that wait for this */
		return true;
	}
	switch (control->kind) {
	case CONTROL_DOORBELL:
		atomic_store(&peer->mine->rung, 0);
		channels_lend(peer, control->id);
		if (control->value)
			progress_note_demand();
		else
			progress_start_ticking(COMMON_SHARD);
		return true;
	case CONTROL_CHANNEL:
		fds[0] = channels_borrow(peer, control->id, fds[0]);
		return true;
	default:
		return mappings_take_control(peer, control, fds[0]);
	}
}

/* Ever later, or a crowd of callers would keep those that could answer off the CPUs. */
static void put_off_redial(struct peer *peer, uint64_t now_ns)
{
	peer->calling_since_ns = peer->calling_since_ns ?: now_ns;
	peer->redial_ns = now_ns + REDIAL_NS +
			  min_u64((now_ns - peer->calling_since_ns) / 2, LONGEST_REDIAL_NS);
}

static void note_rebuff(struct peer *peer, bool by_crowd)
{
	uint64_t now_ns = clock_now_ns();

	put_off_redial(peer, now_ns);
	if (!peer->rebuffed_since_ns || by_crowd)
		peer->rebuffed_since_ns = now_ns;
	peer->is_unwilling = by_crowd ? now_ns - peer->calling_since_ns > CROWD_TIMEOUT_NS
				      : now_ns - peer->rebuffed_since_ns > REBUFF_TIMEOUT_NS;
}

static void serve_peer(struct watcher *socket)
{
	struct peer *peer = container_of(socket, struct peer, socket);
	struct control control;
	int fds[CONTROL_FDS], error;

	peer_free_spares(peer);
	while (!(error = control_receive(socket->fd, &control, fds, CONTROL_FDS, 0))) {
		bool understood = take_control(peer, &control, fds);

		control_close_fds(fds, CONTROL_FDS);
		if (!understood)
			break;
	}
	if (error == EAGAIN)
		return;
	if (peer->state == PEER_CALLING)
		note_rebuff(peer, !error && control.kind == CONTROL_BUSY);
	peer_close(peer);
	progress_note_demand();
}

static uint8_t count_peers(void)
{
	uint8_t count = 0;

	for (uint32_t number = FIRST_NODE; number <= LAST_NODE && count < UINT8_MAX; number++)
		if (peers[number] && peers[number]->state != PEER_CLOSED)
			count++;
	return count;
}

/* A child that was made behind libc's back keeps the socket open, and never answers. */
static bool listener_is_gone(const struct peer *peer)
{
	return peer->listener_pid > 0 && kill(peer->listener_pid, 0) && errno == ESRCH;
}

static int call(struct peer *peer)
{
	struct sockaddr_un address;
	struct control hello = { .kind = CONTROL_HELLO,
				 .peers = count_peers(),
				 .id = node.number,
				 .value = node.tables->nonce,
				 .fabric = device_fabric() };

	peer->is_other_user = false;
	peer->socket = (struct watcher){ control_socket(), serve_peer };
	if (peer->socket.fd < 0 || connect(peer->socket.fd, (struct sockaddr *)&address,
					   address_of(peer->number, &address)))
		return errno;
	peer->is_other_user = !control_peer_is_same_user(peer->socket.fd, &peer->listener_pid);
	if (peer->is_other_user || listener_is_gone(peer))
		return ECONNREFUSED;
	for (; peer->spare_count < CONTROL_FDS; peer->spare_count++)
		if ((peer->spare_fds[peer->spare_count] =
			     fcntl(node.tables_fd, F_DUPFD_CLOEXEC, 0)) < 0)
			return errno;

	int fds[] = { node.tables_fd, open_own_proc() };
	int error = fds[1] < 0 && errno != ENOENT && errno != EACCES
			    ? errno
			    : control_send(peer->socket.fd, &hello, fds, fds[1] < 0 ? 1 : 2);

	control_close_fds(&fds[1], 1);
	return error ? error : progress_watch(&peer->socket);
}

/* False if nobody is there. A full backlog, or too many descriptors in flight, will pass. */
static bool try_calling(struct peer *peer)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	int error = call(peer);

	if (error)
		peer_close(peer);
	else
		peer->state = PEER_CALLING;
	pthread_setcancelstate(cancel_state, NULL);
	if (error == ECONNREFUSED) {
		peer->calling_since_ns = peer->rebuffed_since_ns = 0;
		peer->is_unwilling = false;
		return false;
	}
	if (error)
		note_rebuff(peer, error == ETOOMANYREFS || error == EAGAIN);
	return true;
}

static bool meet_self(struct peer *peer)
{
	int memory_fd = peer_make_memory();
	bool met = peer_establish(peer, node.tables_fd, memory_fd, SMALL_RING_BYTES, 0);

	if (!met)
		peer_close(peer);
	control_close_fds(&memory_fd, 1);
	return met;
}

int peer_dial(struct shard *shard, uint32_t number)
{
	struct peer *peer = peers[number];
	uint64_t now_ns = clock_now_ns();

	if (number < FIRST_NODE || number > LAST_NODE)
		return CAUSE_NO_PROCESS;
	if (!peer || now_ns >= peer->redial_ns) {
		if (!node_is_held_for(shard))
			return STEP_WAIT;
		if (!(peer = peer_entry(number)))
			return CAUSE_NO_PROCESS;
		if (number == node.number)
			return meet_self(peer) ? 0 : CAUSE_NO_PROCESS;
		if (peer->state == PEER_CALLING) {
			put_off_redial(peer, now_ns);
			if (listener_is_gone(peer))
				peer_close(peer);
		}
		if (peer->state == PEER_CLOSED && !try_calling(peer))
			return CAUSE_NO_PROCESS;
	}
	return peer->is_unwilling ? CAUSE_NO_PROCESS : STEP_WAIT;
}

bool shm_is_other_user(struct shard *shard, uint32_t number)
{
	return peer_reach(shard, number) == CAUSE_NO_PROCESS && peers[number] &&
	       peers[number]->is_other_user;
}

/* When two nodes call each other at once, the call from the lower number wins. */
static bool makes_way(struct peer *peer, uint64_t nonce)
{
	if (peer->state == PEER_CALLING ? node.number < peer->number
					: peer->state == PEER_READY && peer->tables->nonce == nonce)
		return false;
	peer_close(peer);
	return true;
}

static void say_busy(struct caller *caller)
{
	control_send(caller->socket.fd, &(struct control){ .kind = CONTROL_BUSY }, NULL, 0);
}

static void welcome(struct caller *caller, const struct control *hello, int theirs[CONTROL_FDS])
{
	if (hello->kind != CONTROL_HELLO || hello->id < FIRST_NODE || hello->id > LAST_NODE ||
	    hello->id == node.number || hello->fabric != device_fabric() || theirs[0] < 0)
		return;

	struct peer *peer = peer_entry(hello->id);

	if (!peer || !makes_way(peer, hello->value)) {
		say_busy(caller);
		return;
	}

	/* Rings shrink once there are many, so that 64 peers fit in 32 MiB. */
	uint32_t ring_bytes = max_u32(count_peers(), hello->peers) < PEERS_WITH_LARGE_RINGS
				      ? LARGE_RING_BYTES
				      : SMALL_RING_BYTES;
	int fds[] = { node.tables_fd, peer_make_memory(), open_own_proc() };
	struct control control = { .kind = CONTROL_WELCOME, .value = ring_bytes };

	peer->socket = (struct watcher){ fcntl(caller->socket.fd, F_DUPFD_CLOEXEC, 0), serve_peer };
	if (fds[1] < 0 || peer->socket.fd < 0 || progress_watch(&peer->socket) ||
	    control_send(peer->socket.fd, &control, fds, fds[2] < 0 ? 2 : 3) ||
	    !peer_establish(peer, theirs[0], fds[1], ring_bytes, 0)) {
		if (errno == ETOOMANYREFS)
			say_busy(caller);
		peer_close(peer);
	} else {
		find_process(peer, &theirs[1]);
	}
	control_close_fds(&fds[1], 2);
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
		welcome(caller, &hello, fds);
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
	node.tables->proc_pid = proc_id("/proc/self");
	backing_start();
	return 0;
}

void shm_stop(bool in_child)
{
	backing_stop();
	close_sockets();
	peers_free(!in_child);
	files_forget();
}
