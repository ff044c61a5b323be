/*
 * Opening streams. A node listens on the port that its number gives, on each address from which it
 * expects a peer. Whoever calls is a stranger until it names a QP rightly, and strangers are
 * bounded in number and time.
 */
#include "base/clock.h"
#include "device/core/control.h"
#include "device/core/mad.h"
#include "device/core/progress.h"
#include "device/core/route.h"
#include "device/tcp/stream.h"
#include "device/tcp/tcp.h"
#include "device/verbs/device.h"
#include "device/verbs/sharding.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_STRANGERS 128U
#define STRANGER_NS (10 * NS_PER_S)
#define TICK_NS (100 * NS_PER_MS)
/* In a socket; more would leave the cache, and delay other QPs. */
#define UNSENT_BYTES (256 * 1024)
/* The death of an idle peer's host is noticed after 10 + 5 × 4 seconds. */
enum { KEEPALIVE_IDLE_S = 10, KEEPALIVE_COUNT = 5, KEEPALIVE_INTERVAL_S = 4 };
/* A card's QP outlasts any outage in which it sends nothing. This is as near as TCP comes: 2 hours.
 */
enum { PATIENT_COUNT = 120, PATIENT_INTERVAL_S = 60 };
enum { UNHEARD_TRIES = 3, UNHEARD_MS = 1000 };

struct listener {
	struct watcher socket;
	struct list link;
	union ibv_gid address; /* zero for all */
	uint32_t ifindex, service;
	bool is_paused; /* for want of descriptors */
};

static struct list listeners = { &listeners, &listeners };
static struct watcher timer = { .fd = -1 };
static bool timer_is_set;

/* BBR paces by timers, which on a fast local path cost two thirds of the rate. */
static void avoid_bbr(int fd)
{
	char name[16] = "";

	getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){ sizeof(name) });
	if (!strncmp(name, "bbr", strlen("bbr")) &&
	    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")))
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

/* An accepted socket inherits all this. */
static int open_socket(const union ibv_gid *address, uint16_t port, uint32_t ifindex)
{
	union ip_address local = gid_to_sockaddr(address, port, ifindex);
	int fd = socket(local.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -1;
	avoid_bbr(fd);
	socket_set(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
	socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_COUNT);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
	if (gid_is_zero(address))
		socket_set(fd, SOL_IPV6, IPV6_V6ONLY, 0);
	if (port)
		socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	else
		socket_set(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	if (!bind(fd, &local.any, sizeof(local)))
		return fd;
	syscall(SYS_close, fd);
	return -1;
}

/* ADVERB_LINK=local opens no port, so a Unix socket stands in for that of a service. */
static int open_local_socket(uint32_t service, bool dials)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	pid_t pid;

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "adverb/service/%u", service);
	if (fd < 0 || (!syscall(dials ? SYS_connect : SYS_bind, fd, &name, sizeof(name)) &&
		       (!dials || control_peer_is_same_user(fd, &pid))))
		return fd;
	syscall(SYS_close, fd);
	errno = dials ? ECONNREFUSED : errno;
	return -1;
}

/*
 * Only where routing would take another, since a bound socket hears nothing that comes in by
 * another, and ARP may answer for any.
 */
static void keep_to_interface(const struct stream *stream)
{
	if (route_bypasses_interface(&stream->flow))
		socket_set(stream->fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)stream->flow.ifindex);
}

/* Of an accepted socket. IPv6 finds neighbours for each interface apart. */
static bool came_by_interface(const struct stream *stream)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
	} control = { .bytes = "" };
	struct in_pktinfo info;

	if (!gid_is_ipv4(&stream->flow.local))
		return true;
	socket_set(stream->fd, SOL_IP, IP_PKTINFO, 1);
	getsockopt(stream->fd, SOL_IP, IP_PKTOPTIONS, &control, &(socklen_t){ sizeof(control) });
	memcpy(&info, CMSG_DATA(&control.header), sizeof(info));
	return info.ipi_ifindex == (int)stream->flow.ifindex;
}

static void set_traffic_class(struct stream *stream, uint8_t traffic_class)
{
	bool ipv4 = gid_is_ipv4(&stream->flow.local);

	stream->flow.traffic_class = traffic_class & ~ECN_BITS;
	if (stream->flow.traffic_class)
		socket_set(stream->fd, ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TOS : IPV6_TCLASS,
			   stream->flow.traffic_class);
}

static void name_stream(struct stream *stream, const struct flow *flow, uint32_t service)
{
	static uint32_t latest_id;

	stream->flow = *flow;
	stream->flow.stream_id = ++latest_id ?: ++latest_id;
	stream->service = service;
}

static struct stream *dial(const struct flow *flow, uint16_t port, uint32_t service)
{
	union ip_address remote = gid_to_sockaddr(&flow->remote, port, flow->ifindex);
	bool is_local = link_choice == LINK_LOCAL;
	struct stream *stream = stream_make(is_local ? open_local_socket(service, true)
						     : open_socket(&flow->local, 0, flow->ifindex));

	if (!stream_is_open(stream))
		return stream;
	name_stream(stream, flow, service);
	stream->node = port - FIRST_NODE_PORT;
	stream->dialled_port = port;
	set_traffic_class(stream, flow->traffic_class);
	keep_to_interface(stream);
	if (!is_local && syscall(SYS_connect, stream->fd, &remote, sizeof(remote)) &&
	    errno != EINPROGRESS)
		stream_end(stream, errno);

	char *payload = stream_put(
		stream, &(struct frame){ FRAME_HELLO, .traffic_class = flow->traffic_class,
					 .payload_bytes = HELLO_BYTES,
					 .source_qp_num = node.number << INDEX_BITS,
					 .version = FRAME_VERSION,
					 .fabric = service ? 0 : device_fabric() });

	if (payload)
		memcpy(mempcpy(payload, &flow->local, sizeof(flow->local)), &flow->remote,
		       sizeof(flow->remote));
	return stream;
}

struct stream *stream_dial(const struct flow *flow, uint16_t port, uint32_t service)
{
	list_for_each(link, &streams) {
		struct stream *stream = container_of(link, struct stream, link);

		if (stream->dialled_port == port && stream->service == service && !stream->error &&
		    !stream->is_retired && gid_equal(&stream->flow.remote, &flow->remote) &&
		    gid_equal(&stream->flow.local, &flow->local) &&
		    stream->flow.traffic_class == (flow->traffic_class & ~ECN_BITS))
			return stream;
	}

	int saved = errno;
	struct stream *stream = dial(flow, port, service);

	errno = saved;
	return stream;
}

void stream_take_hello(struct stream *stream, const struct frame *hello, const char *payload)
{
	union ibv_gid claimed;

	memcpy(&claimed, payload, sizeof(claimed));
	if (link_choice == LINK_LOCAL && !stream->node) {
		memcpy(&stream->flow.local, payload + sizeof(claimed), sizeof(claimed));
		stream->flow.remote = claimed;
	}

	bool is_translated = !gid_equal(&claimed, &stream->flow.remote);

	if (stream->node || !node_of(hello->source_qp_num) ||
	    (!stream->service && hello->fabric != device_fabric()) ||
	    (is_translated && address_is_own(&claimed))) {
		stream_end(stream, EPROTO);
		return;
	}
	stream->node = node_of(hello->source_qp_num);
	stream->is_translated = is_translated;
	stream->flow.remote = claimed;
	set_traffic_class(stream, hello->traffic_class);
}

bool stream_is_preferred(const struct stream *stream)
{
	int order = memcmp(&stream->flow.local, &stream->flow.remote, sizeof(union ibv_gid))
			    ?: (int)node.number - (int)stream->node;

	return (order < 0) == (stream->dialled_port != 0);
}

void stream_outlast_outages(const struct stream *stream)
{
	socket_set(stream->fd, IPPROTO_TCP, TCP_KEEPCNT, PATIENT_COUNT);
	socket_set(stream->fd, IPPROTO_TCP, TCP_KEEPINTVL, PATIENT_INTERVAL_S);
}

bool stream_is_unheard(const struct stream *stream)
{
	struct tcp_info info;
	socklen_t length = sizeof(info);

	return !getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &length) &&
	       info.tcpi_last_ack_recv >= UNHEARD_MS &&
	       (info.tcpi_retransmits >= UNHEARD_TRIES || info.tcpi_probes >= UNHEARD_TRIES);
}

/* Closes those that are too old or too many, the oldest first. True if any is left. */
static bool bound_strangers(uint64_t now_ns)
{
	uint32_t count = 0;

	list_for_each(link, &streams) {
		struct stream *stream = container_of(link, struct stream, link);

		if (stream->service && !stream->dialled_port)
			stream->is_stranger = !cm_uses_stream(stream->flow.stream_id);
		count += stream->is_stranger;
	}
	list_for_each(link, &streams) {
		struct stream *stream = container_of(link, struct stream, link);

		if (stream->is_stranger &&
		    (count > MAX_STRANGERS || now_ns - stream->opened_ns > STRANGER_NS)) {
			stream_end(stream, ETIMEDOUT);
			count--;
		}
	}
	return count;
}

static void accept_caller(struct watcher *socket)
{
	struct listener *listener = container_of(socket, struct listener, socket);
	union ip_address remote = { 0 }, local = { 0 };
	struct flow flow = { 0 };
	socklen_t length = sizeof(remote);
	int fd = link_choice == LINK_LOCAL
			 ? control_accept(socket->fd)
			 : accept4(socket->fd, &remote.any, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);

	listener->is_paused = fd < 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EACCES;
	if (listener->is_paused)
		progress_unwatch(socket);
	dial_start_timer();

	struct stream *stream = fd < 0 ? NULL : stream_make(fd);

	if (!stream_is_open(stream))
		return;
	length = sizeof(local);
	getsockname(fd, &local.any, &length);
	gid_from_sockaddr(&flow.local, &local.any);
	gid_from_sockaddr(&flow.remote, &remote.any);
	flow.ifindex = local.any.sa_family == AF_INET6 ? local.v6.sin6_scope_id : 0;
	flow.ifindex = flow.ifindex ?: listener->ifindex;
	name_stream(stream, &flow, listener->service);
	if (came_by_interface(stream))
		keep_to_interface(stream);
	stream->is_stranger = true;
	if (!listener->service)
		shard_gather_datagrams();
	stream_read(stream, false);
	bound_strangers(clock_now_ns());
	progress_defer(COMMON_SHARD);
	progress_note_demand();
}

static void tick(struct watcher *watcher)
{
	uint64_t count, now_ns = clock_now_ns();

	timer_is_set = read(watcher->fd, &count, sizeof(count)) < 0;
	list_for_each(link, &listeners) {
		struct listener *listener = container_of(link, struct listener, link);

		listener->is_paused = listener->is_paused && progress_watch(&listener->socket);
	}
	if (bound_strangers(now_ns))
		dial_start_timer();
	if (tcp_tick(now_ns))
		dial_start_timer();
	if (tcp_check_datagrams(now_ns))
		dial_start_timer();
}

void dial_start_timer(void)
{
	if (!timer_is_set)
		timerfd_settime(timer.fd, 0, &(struct itimerspec){ .it_value = { 0, TICK_NS } },
				NULL);
	timer_is_set = true;
}

int tcp_start(void)
{
	if (timer.fd >= 0)
		return 0;
	timer = (struct watcher){ timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
				  tick };

	int error = timer.fd < 0 ? errno : progress_watch(&timer) ?: streams_start();

	if (error)
		progress_close(&timer);
	return error;
}

static void end_listener(struct listener *listener)
{
	progress_close(&listener->socket);
	list_remove(&listener->link);
	free(listener);
}

static struct listener *find_listener(const union ibv_gid *address, uint32_t service)
{
	list_for_each(link, &listeners) {
		struct listener *listener = container_of(link, struct listener, link);

		if (listener->service == service && gid_equal(&listener->address, address))
			return listener;
	}
	return NULL;
}

int stream_listen(const struct flow *flow, uint16_t port, uint32_t service)
{
	if (find_listener(&flow->local, service))
		return 0;

	int error = tcp_start();
	struct listener *listener = error ? NULL : malloc(sizeof(*listener));

	if (!listener)
		return error ?: ENOMEM;

	int fd = link_choice == LINK_LOCAL ? open_local_socket(service, false)
					   : open_socket(&flow->local, port, flow->ifindex);

	if (fd < 0 && errno == EAFNOSUPPORT && gid_is_zero(&flow->local)) {
		union ibv_gid any = gid_from_ipv4(&(uint32_t){ INADDR_ANY });

		fd = open_socket(&any, port, 0);
	}
	*listener = (struct listener){
		{ fd, accept_caller }, .address = flow->local, flow->ifindex, service
	};
	list_append(&listeners, &listener->link);
	error = fd < 0 || listen(fd, SOMAXCONN) ? errno : progress_watch(&listener->socket);
	if (error)
		end_listener(listener);
	return error;
}

bool stream_listens_for(uint32_t service)
{
	return find_listener(&(union ibv_gid){ 0 }, service);
}

void stream_unlisten(uint32_t service)
{
	if (stream_listens_for(service))
		end_listener(find_listener(&(union ibv_gid){ 0 }, service));
}

void dial_stop(void)
{
	list_for_each(link, &listeners)
		end_listener(container_of(link, struct listener, link));
	progress_close(&timer);
	timer_is_set = false;
}
