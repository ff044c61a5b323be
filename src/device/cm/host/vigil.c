/*
 * Tells when a peer on this host has ended without a word, as after SIGKILL or exec, when a kernel
 * would have spoken for it. One silent connection to each such process closes when that does.
 */
#include "device/cm/exchange.h"
#include "device/cm/host.h"
#include "device/cm/host/system.h"
#include "device/core/control.h"
#include "device/core/progress.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Either end of such a connection. The watched end has no ids. */
struct vigil {
	struct watcher socket;
	uint32_t node_number;
	struct list link, ids;
};

static struct list kept = { &kept, &kept }, borne = { &borne, &borne };
static int listener_fd = -1;
/* A copy of the listener, given up while descriptors are short: a backlog serves as well. */
static struct watcher door = { .fd = -1 };

static int open_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static void free_vigil(struct vigil *vigil)
{
	progress_close(&vigil->socket);
	list_remove(&vigil->link);
	free(vigil);
}

static void hang_up(struct watcher *socket)
{
	struct vigil *vigil = container_of(socket, struct vigil, socket);

	list_for_each(link, &vigil->ids) {
		struct cm_id *id = container_of(link, struct cm_id, vigil_link);

		list_remove(link);
		id->vigil = NULL;
		exchange_note_peer_gone(id);
	}
	free_vigil(vigil);
}

/* Takes the descriptor, also when it fails. */
static struct vigil *add_vigil(struct list *list, int fd, uint32_t node_number)
{
	struct vigil *vigil = malloc(sizeof(*vigil));

	if (!vigil) {
		system_close(fd);
		return NULL;
	}
	*vigil = (struct vigil){ .socket = { fd, hang_up }, .node_number = node_number };
	list_init(&vigil->ids);
	list_append(list, &vigil->link);
	if (!progress_watch(&vigil->socket))
		return vigil;
	free_vigil(vigil);
	return NULL;
}

static void admit(struct watcher *watcher)
{
	int fd = control_accept(watcher->fd);

	if (fd >= 0)
		add_vigil(&borne, fd, 0);
	else if (errno != EAGAIN && errno != ECONNABORTED && errno != EACCES)
		progress_close(&door);
}

static void open_door(void)
{
	if (door.fd >= 0)
		return;
	door = (struct watcher){ fcntl(listener_fd, F_DUPFD_CLOEXEC, 0), admit };
	if (door.fd >= 0 && progress_watch(&door))
		progress_close(&door);
}

int vigils_start(void)
{
	struct sockaddr_un name;

	listener_fd = open_socket();
	if (listener_fd < 0 ||
	    bind(listener_fd, (struct sockaddr *)&name, system_name(&name, "node", node.number)) ||
	    listen(listener_fd, NODE_SLOTS))
		return errno;
	open_door();
	return 0;
}

void vigils_stop(void)
{
	list_for_each(link, &borne)
		free_vigil(container_of(link, struct vigil, link));
	progress_close(&door);
	system_close(listener_fd);
	listener_fd = -1;
}

static void cut(struct watcher *watcher)
{
	system_close(watcher->fd);
	watcher->fd = -1;
}

void vigils_forget(void)
{
	list_for_each(link, &kept)
		cut(&container_of(link, struct vigil, link)->socket);
	list_for_each(link, &borne)
		cut(&container_of(link, struct vigil, link)->socket);
	cut(&door);
	vigils_stop();
}

/* Without descriptors to spare there is no vigil, and the peer is as one on another host. */
static struct vigil *find_or_dial(uint32_t node_number, bool *gone)
{
	struct sockaddr_un name;

	list_for_each(link, &kept)
		if (container_of(link, struct vigil, link)->node_number == node_number)
			return container_of(link, struct vigil, link);

	int fd = open_socket();

	if (fd < 0)
		return NULL;
	if (!connect(fd, (struct sockaddr *)&name, system_name(&name, "node", node_number)))
		return add_vigil(&kept, fd, node_number);
	*gone = errno == ECONNREFUSED;
	system_close(fd);
	return NULL;
}

void vigil_begin(struct cm_id *id, uint32_t node_number)
{
	bool gone = false;

	if (node_number == node.number)
		return;
	open_door();
	id->vigil = find_or_dial(node_number, &gone);
	if (id->vigil)
		list_append(&id->vigil->ids, &id->vigil_link);
	else if (gone)
		exchange_note_peer_gone(id);
}

void vigil_end(struct cm_id *id)
{
	if (!id->vigil)
		return;
	list_remove(&id->vigil_link);
	if (list_empty(&id->vigil->ids))
		free_vigil(id->vigil);
	id->vigil = NULL;
}
