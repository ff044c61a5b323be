/*
 * Liveness sockets: one idle connection to each peer process on this host, which closes when that
 * process ends. After SIGKILL or exec it takes the place of the DREQ that a kernel would have sent.
 */
#include "device/cm/exchange.h"
#include "device/cm/host.h"
#include "device/cm/host/system.h"
#include "device/core/control.h"
#include "device/core/progress.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Either end of such a connection. The accepted end has no ids. */
struct liveness {
	struct watcher socket;
	uint32_t node_number;
	struct list link, ids;
};

static struct list dialled = { &dialled, &dialled }, accepted = { &accepted, &accepted };
static int listener_fd = -1;
/* A copy of the listener. It is closed while descriptors are short; callers then stay in the
 * backlog. */
static struct watcher acceptor = { .fd = -1 };

static int open_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static void free_socket(struct liveness *liveness)
{
	progress_close(&liveness->socket);
	list_remove(&liveness->link);
	free(liveness);
}

static void hang_up(struct watcher *socket)
{
	struct liveness *liveness = container_of(socket, struct liveness, socket);

	list_for_each(link, &liveness->ids) {
		struct cm_id *id = container_of(link, struct cm_id, liveness_link);

		list_remove(link);
		id->liveness = NULL;
		exchange_peer_gone(id);
	}
	free_socket(liveness);
}

/* Takes the descriptor, also when it fails. */
static struct liveness *add_socket(struct list *list, int fd, uint32_t node_number)
{
	struct liveness *liveness = malloc(sizeof(*liveness));

	if (!liveness) {
		system_close(fd);
		return NULL;
	}
	*liveness = (struct liveness){ .socket = { fd, hang_up }, .node_number = node_number };
	list_init(&liveness->ids);
	list_append(list, &liveness->link);
	if (!progress_watch(&liveness->socket))
		return liveness;
	free_socket(liveness);
	return NULL;
}

static void accept_one(struct watcher *watcher)
{
	int fd = control_accept(watcher->fd);

	if (fd >= 0)
		add_socket(&accepted, fd, 0);
	else if (errno != EAGAIN && errno != ECONNABORTED && errno != EACCES)
		progress_close(&acceptor);
}

static void start_accepting(void)
{
	if (acceptor.fd >= 0)
		return;
	acceptor = (struct watcher){ fcntl(listener_fd, F_DUPFD_CLOEXEC, 0), accept_one };
	if (acceptor.fd >= 0 && progress_watch(&acceptor))
		progress_close(&acceptor);
}

int liveness_start(void)
{
	struct sockaddr_un name;

	listener_fd = open_socket();
	if (listener_fd < 0 ||
	    bind(listener_fd, (struct sockaddr *)&name, system_name(&name, "node", node.number)) ||
	    listen(listener_fd, NODE_SLOTS))
		return errno;
	start_accepting();
	return 0;
}

void liveness_stop(void)
{
	list_for_each(link, &accepted)
		free_socket(container_of(link, struct liveness, link));
	progress_close(&acceptor);
	system_close(listener_fd);
	listener_fd = -1;
}

static void close_in_child(struct watcher *watcher)
{
	system_close(watcher->fd);
	watcher->fd = -1;
}

void liveness_forget(void)
{
	list_for_each(link, &dialled)
		close_in_child(&container_of(link, struct liveness, link)->socket);
	list_for_each(link, &accepted)
		close_in_child(&container_of(link, struct liveness, link)->socket);
	close_in_child(&acceptor);
	liveness_stop();
}

/* Without descriptors to spare there is no liveness, and the peer is as one on another host. */
static struct liveness *find_or_dial(uint32_t node_number, bool *gone)
{
	struct sockaddr_un name;

	list_for_each(link, &dialled)
		if (container_of(link, struct liveness, link)->node_number == node_number)
			return container_of(link, struct liveness, link);

	int fd = open_socket();

	if (fd < 0)
		return NULL;
	if (!connect(fd, (struct sockaddr *)&name, system_name(&name, "node", node_number)))
		return add_socket(&dialled, fd, node_number);
	*gone = errno == ECONNREFUSED;
	system_close(fd);
	return NULL;
}

void liveness_watch(struct cm_id *id, uint32_t node_number)
{
	bool gone = false;

	if (node_number == node.number)
		return;
	start_accepting();
	id->liveness = find_or_dial(node_number, &gone);
	if (id->liveness)
		list_append(&id->liveness->ids, &id->liveness_link);
	else if (gone)
		exchange_peer_gone(id);
}

void liveness_unwatch(struct cm_id *id)
{
	if (!id->liveness)
		return;
	list_remove(&id->liveness_link);
	if (list_empty(&id->liveness->ids))
		free_socket(id->liveness);
	id->liveness = NULL;
}
