/* The connection manager's clock, alarm, port locks and routes, from Linux. */
#include "device/cm/host/system.h"

#include "base/clock.h"
#include "base/file.h"
#include "device/cm/host.h"
#include "device/cm/timer.h"
#include "device/core/profile.h"
#include "device/core/progress.h"
#include "device/verbs/qp.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static struct watcher alarm_clock = { .fd = -1 };

void system_close(int fd)
{
	int error = errno;

	if (fd >= 0)
		syscall(SYS_close, fd);
	errno = error;
}

socklen_t system_name(struct sockaddr_un *address, const char *kind, uint32_t number)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			      "adverb-cm/%s/%u", kind, number);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Setting the alarm anew also clears it, so it is never read. */
static void ring(struct watcher *watcher)
{
	(void)watcher;
	timers_run();
}

int host_start(void)
{
	int error = mad_open();

	if (error || alarm_clock.fd >= 0)
		return error;
	alarm_clock = (struct watcher){ timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), ring };
	error = alarm_clock.fd < 0 ? errno : progress_watch(&alarm_clock);
	if (!error)
		error = liveness_start();
	if (error)
		system_stop();
	return error;
}

void system_stop(void)
{
	progress_close(&alarm_clock);
	liveness_stop();
}

void system_forget(void)
{
	system_close(alarm_clock.fd);
	alarm_clock.fd = -1;
	liveness_forget();
}

uint64_t host_now_ns(void)
{
	return clock_now_ns();
}

void host_set_alarm(uint64_t due_ns)
{
	struct itimerspec when = { .it_value = timespec_from_ns(due_ns) };

	if (alarm_clock.fd >= 0)
		timerfd_settime(alarm_clock.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static const char *space_name(uint32_t port_space)
{
	return port_space == RDMA_PS_TCP   ? "tcp"
	       : port_space == RDMA_PS_UDP ? "udp"
	       : port_space == RDMA_PS_IB  ? "ib"
					   : "ipoib";
}

int host_lock_port(uint32_t service)
{
	struct sockaddr_un name;
	socklen_t length = system_name(&name, space_name(service >> 16), service & UINT16_MAX);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0 && !bind(fd, (struct sockaddr *)&name, length))
		return fd;
	system_close(fd);
	return -errno;
}

void host_unlock_port(int lock)
{
	system_close(lock);
}

void host_show_listening(int lock)
{
	listen(lock, 0);
}

bool host_allows_low_ports(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) && sets[0].effective >> CAP_NET_BIND_SERVICE & 1;
}

bool host_binds_ipv6_only(void)
{
	char text[4];

	file_read_text("/proc/sys/net/ipv6/bindv6only", text, sizeof(text));
	return text[0] == '1';
}

bool host_owns_qps(void)
{
	return card_is_iwarp();
}

int host_move_qp(uint32_t qp_num, const struct ib_uverbs_qp_attr *given)
{
	const struct ib_uverbs_global_route *route = &given->ah_attr.grh;
	struct ibv_qp_attr attr = {
		.qp_state = given->qp_state,
		.path_mtu = given->path_mtu,
		.rq_psn = given->rq_psn,
		.sq_psn = given->sq_psn,
		.dest_qp_num = given->dest_qp_num,
		.ah_attr = { .grh = { .sgid_index = route->sgid_index,
				      .hop_limit = route->hop_limit,
				      .traffic_class = route->traffic_class },
			     .is_global = 1,
			     .port_num = given->ah_attr.port_num },
		.max_rd_atomic = given->max_rd_atomic,
		.max_dest_rd_atomic = given->max_dest_rd_atomic,
		.min_rnr_timer = 1,
		.timeout = given->timeout,
		.retry_cnt = given->retry_cnt,
		.rnr_retry = given->rnr_retry,
	};

	memcpy(attr.ah_attr.grh.dgid.raw, route->dgid, sizeof(route->dgid));
	return qp_modify_for_manager(qp_num, &attr, (int)given->qp_attr_mask);
}

/* Connecting a datagram socket sends nothing, and makes the kernel choose a route and a source. */
int host_route(struct cm_address *source, const struct cm_address *destination)
{
	union ip_address from = gid_to_sockaddr(&source->ip, 0, source->scope);
	union ip_address to = gid_to_sockaddr(&destination->ip, ROCE_PORT, destination->scope);
	struct sockaddr_storage local = { 0 };
	int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), error = 0;

	if (fd < 0 || (!address_is_wildcard(source) && bind(fd, &from.any, sizeof(from))) ||
	    connect(fd, &to.any, sizeof(to)) ||
	    getsockname(fd, (struct sockaddr *)&local, &(socklen_t){ sizeof(local) }))
		error = errno;
	system_close(fd);
	return error ? error : address_import(source, &local);
}
