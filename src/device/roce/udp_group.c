/*
 * Receiving IP multicast. Each group has a socket of its own, bound to the group's address, so that
 * membership ends with the process. The thread reads it.
 */
#include "base/list.h"
#include "device/roce/port.h"
#include "device/roce/udp.h"
#include "device/roce/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct group {
	struct watcher socket;
	struct list link;
	union ibv_gid gid;
	uint32_t ifindex, users;
};

static struct list groups = { &groups, &groups };

static struct group *find(const union ibv_gid *gid, uint32_t ifindex)
{
	list_for_each(link, &groups) {
		struct group *group = container_of(link, struct group, link);

		if (group->ifindex == ifindex && gid_equal(&group->gid, gid))
			return group;
	}
	return NULL;
}

static int subscribe(struct group *group)
{
	bool ipv4 = gid_is_ipv4(&group->gid);
	union ip_address address = gid_to_sockaddr(&group->gid, ROCE_PORT, group->ifindex);
	struct group_req request = { .gr_interface = group->ifindex };
	int fd = port_socket(address.any.sa_family, true);

	group->socket = (struct watcher){ fd, udp_read_socket };
	if (fd < 0)
		return errno;
	memcpy(&request.gr_group, &address, sizeof(address));
	socket_set(fd, SOL_SOCKET, SO_RCVBUF, 4 * MIB);
	socket_set(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)group->ifindex);
	if (bind(fd, &address.any, sizeof(address)) ||
	    setsockopt(fd, ipv4 ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP, &request, sizeof(request)))
		return errno;
	return progress_watch(&group->socket);
}

int wire_join(const union ibv_gid *gid, uint32_t ifindex)
{
	struct group *group = find(gid, ifindex);
	int error = wire_open();

	if (error)
		return error;
	if (group) {
		group->users++;
		return 0;
	}
	if (!(group = malloc(sizeof(*group))))
		return ENOMEM;
	*group = (struct group){ .gid = *gid, .ifindex = ifindex, .users = 1 };
	error = subscribe(group);
	if (!error) {
		list_append(&groups, &group->link);
		return 0;
	}
	if (group->socket.fd >= 0)
		syscall(SYS_close, group->socket.fd);
	free(group);
	return error;
}

static void end(struct group *group)
{
	progress_close(&group->socket);
	list_remove(&group->link);
	free(group);
}

void wire_leave(const union ibv_gid *gid, uint32_t ifindex)
{
	struct group *group = find(gid, ifindex);

	udp_read_socket(&group->socket); /* what came in time */
	if (!--group->users)
		end(group);
}

void udp_close_groups(void)
{
	list_for_each(link, &groups)
		end(container_of(link, struct group, link));
}
