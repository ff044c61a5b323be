/* Asks the kernel's routing table. */
#include "device/core/route.h"

#include <linux/rtnetlink.h>
#include <sys/syscall.h>
#include <unistd.h>

struct message {
	struct nlmsghdr header;
	struct rtmsg route;
	char attributes[1024];
};

static void add_attribute(struct message *message, uint16_t type, const void *value, size_t bytes)
{
	struct rtattr attribute = { (uint16_t)RTA_LENGTH(bytes), type };
	char *end = (char *)message + message->header.nlmsg_len;

	memcpy(mempcpy(end, &attribute, sizeof(attribute)), value, bytes);
	message->header.nlmsg_len += attribute.rta_len;
}

/* The interface of the route, 0 if it has several, or -1 for none. `only` is 0 for any. */
static int look_up(int fd, const struct flow *flow, uint32_t only)
{
	size_t skipped = gid_is_ipv4(&flow->remote) ? IPV4_IN_GID : 0;
	size_t bytes = sizeof(flow->remote) - skipped;
	struct message message = {
		{ NLMSG_LENGTH(sizeof(struct rtmsg)), RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST },
		{ skipped ? AF_INET : AF_INET6, (uint8_t)(8 * bytes), (uint8_t)(8 * bytes),
		  .rtm_flags = RTM_F_FIB_MATCH },
		"",
	};
	int interface = 0;

	add_attribute(&message, RTA_DST, flow->remote.raw + skipped, bytes);
	add_attribute(&message, RTA_SRC, flow->local.raw + skipped, bytes);
	add_attribute(&message, RTA_OIF, &only, sizeof(only));
	/* Raw, because the wrappers can cancel a thread. */
	syscall(SYS_write, fd, &message, message.header.nlmsg_len);

	long left = syscall(SYS_read, fd, &message, sizeof(message)) -
		    (long)offsetof(struct message, attributes);

	if (left < 0 || message.header.nlmsg_type != RTM_NEWROUTE ||
	    message.route.rtm_type != RTN_UNICAST)
		return -1;
	for (struct rtattr *at = RTM_RTA(&message.route); RTA_OK(at, left); at = RTA_NEXT(at, left))
		if (at->rta_type == RTA_OIF)
			memcpy(&interface, RTA_DATA(at), sizeof(interface));
	return interface;
}

bool route_bypasses_interface(const struct flow *flow)
{
	int type = SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK;
	int fd = flow->ifindex ? socket(AF_NETLINK, type, NETLINK_ROUTE) : -1;

	if (fd < 0)
		return false;

	int usual = look_up(fd, flow, 0);
	bool bypasses = usual >= 0 && usual != (int)flow->ifindex &&
			look_up(fd, flow, flow->ifindex) == (int)flow->ifindex;

	syscall(SYS_close, fd);
	return bypasses;
}
