/* Listens, looks addresses up, and asks whether a peer is stopped. */
#include "endpoint/listener.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/ip.h"
#include "base/thread.h"
#include "base/util.h"
#include "common/error.h"

#define ACCEPT_PAUSE_MS 100
#define LOOKS_PER_TIMEOUT 16
#define KEEPALIVE_PROBES 8

/* The spare bytes of an address, in network order. */
struct place {
	struct in_addr host; /* 0 if it has no IPv4 address */
	uint16_t port; /* 0 if it does not listen */
	uint8_t everywhere; /* it listens on loopback too */
	uint8_t unused;
};

_Static_assert(sizeof(struct place) == ADV_ADDRESS_SPARE_BYTES, "no padding");

#define PLACE_AT (sizeof(struct adv_address) - sizeof(struct place))

static void *answer(void *argument)
{
	const struct listener *listener = argument;
	struct pollfd watch = { .fd = listener->fd, .events = POLLIN };

	pthread_setname_np(pthread_self(), "adverb-listener");
	while (poll(&watch, 1, -1) < 0 || !(watch.revents & POLLHUP)) {
		int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);

		if (fd < 0) {
			poll(NULL, 0, errno == EMFILE || errno == ENFILE ? ACCEPT_PAUSE_MS : 0);
			continue;
		}
		if (listener->tells)
			send(fd, &listener->address, sizeof(listener->address),
			     MSG_DONTWAIT | MSG_NOSIGNAL);
		close(fd);
	}
	return NULL;
}

/* The device's own if it has one, and else that of the first interface that leads outward. */
static struct in_addr outward_address(const struct adv_device_info *device)
{
	struct in_addr found = { 0 };
	struct in6_addr gid;
	struct ifaddrs *all;

	memcpy(&gid, device->gid.raw, sizeof(gid));
	if (IN6_IS_ADDR_V4MAPPED(&gid))
		return (struct in_addr){ gid.s6_addr32[3] };
	if (getifaddrs(&all))
		return found;
	for (const struct ifaddrs *one = all; one && !found.s_addr; one = one->ifa_next)
		if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET &&
		    (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)
			found = ((const struct sockaddr_in *)one->ifa_addr)->sin_addr;
	freeifaddrs(all);
	return found;
}

int listener_open(struct listener *listener, const struct adv_device_info *device,
		  const struct adv_endpoint_options *options, struct adv_address *address)
{
	uint16_t port = (uint16_t)options->port;
	struct place place = { 0 };
	union ip_address bound;
	int result;

	listener->tells = port || options->flags & ADV_ENDPOINT_ANY_PORT;
	listener->fd = adv_socket_listen(options->host ?: "0.0.0.0", &port);
	if (listener->fd < 0)
		return listener->fd;
	bound = ip_own_address(listener->fd);
	place.port = htons(port);
	place.everywhere = ip_is_v4(&bound) ? !bound.v4.sin_addr.s_addr
					    : IN6_IS_ADDR_UNSPECIFIED(&bound.v6.sin6_addr);
	if (place.everywhere)
		place.host = outward_address(device);
	else if (ip_is_v4(&bound))
		place.host = bound.v4.sin_addr;
	memcpy(address->bytes + PLACE_AT, &place, sizeof(place));
	listener->address = *address;
	listener->ipv4 = place.host.s_addr;
	listener->port = port;
	result = thread_spawn(&listener->thread, answer, listener);
	if (result) {
		close(listener->fd);
		return fail_verbs(result, "cannot start the endpoint's listener");
	}
	listener->open = true;
	return 0;
}

void listener_close(struct listener *listener)
{
	if (!listener->open)
		return;
	shutdown(listener->fd, SHUT_RDWR);
	pthread_join(listener->thread, NULL);
	close(listener->fd);
	listener->open = false;
}

int adv_endpoint_look_up(const char *host, uint16_t port, struct adv_address *address,
			 uint64_t timeout_ns)
{
	int fd = adv_socket_connect(host, port, timeout_ns), error;

	if (fd < 0)
		return fd;
	error = adv_socket_exchange(fd, NULL, 0, address, sizeof(*address), timeout_ns);
	close(fd);
	return error ? fail(error, "port %u gave no endpoint's address: %s", port, adv_last_error())
		     : 0;
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static void call(struct listener_probe *probe, const struct adv_address *address, bool near,
		 uint64_t timeout_ns)
{
	int seconds = (int)min_u64(max_u64(timeout_ns / NS_PER_S / KEEPALIVE_PROBES, 1), 3600);
	struct sockaddr_in to = { .sin_family = AF_INET };
	struct place place;

	memcpy(&place, address->bytes + PLACE_AT, sizeof(place));
	to.sin_port = place.port;
	to.sin_addr.s_addr = near && place.everywhere ? htonl(INADDR_LOOPBACK) : place.host.s_addr;
	if (!to.sin_port || !to.sin_addr.s_addr ||
	    (probe->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0)
		return;
	set_option(probe->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(probe->fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
	set_option(probe->fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
	set_option(probe->fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	if (connect(probe->fd, (struct sockaddr *)&to, sizeof(to)) && errno != EINPROGRESS)
		listener_probe_end(probe);
}

/* A process that runs has had the time between two looks to close the connection. */
bool listener_probe(struct listener_probe *probe, const struct adv_address *address, bool near,
		    uint64_t timeout_ns)
{
	struct pollfd watch = { .fd = probe->fd, .events = POLLIN | POLLOUT };
	uint64_t now_ns = clock_now_ns();

	if (now_ns < probe->next_look_ns)
		return probe->stopped;
	if (probe->fd >= 0 && poll(&watch, 1, 0) > 0 && watch.revents != POLLOUT)
		listener_probe_end(probe);
	probe->stopped = watch.revents == POLLOUT;
	probe->next_look_ns = now_ns + timeout_ns / LOOKS_PER_TIMEOUT;
	if (probe->fd < 0)
		call(probe, address, near, timeout_ns);
	return probe->stopped;
}

void listener_probe_end(struct listener_probe *probe)
{
	if (probe->fd >= 0)
		close(probe->fd);
	*probe = LISTENER_PROBE_IDLE;
}
