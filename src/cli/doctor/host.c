/* The examinations of this host. Where it can, each tries the thing instead of reading a setting.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/udp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/doctor/doctor.h"
#include "cli/message.h"

#define WANTED_BUFFER_BYTES (4 * MIB)
#define WANTED_LOCKED_BYTES (1024 * MIB)
#define ROCE_PORT 4791
#define MAX_GIDS 256

static void examine_cpus(void)
{
	cpu_set_t cpus;
	int count = sched_getaffinity(0, sizeof(cpus), &cpus) ? (int)sysconf(_SC_NPROCESSORS_ONLN)
							      : CPU_COUNT(&cpus);

	if (count > 1)
		doctor_says("cpus", HEALTH_OK, cli_format("%d CPUs", count), NULL, NULL);
	else
		doctor_says("cpus", HEALTH_WARNING, cli_format("1 CPU"),
			    "two programs that spin take turns, at up to milliseconds a message",
			    "allow two CPUs, or have the programs wait for events");
}

static void examine_shared_memory(void)
{
	int fd = memfd_create("adverb-doctor", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0) {
		doctor_says("shared-memory", HEALTH_FAILED, cli_format("memfd_create: %m"),
			    "the software device cannot work",
			    "allow that call in the seccomp profile");
		return;
	}
	close(fd);
	doctor_says("shared-memory", HEALTH_OK, cli_format("memfd_create works"), NULL, NULL);
}

/* A child writes to its parent, which Yama allows only on the terms that the device sets too. */
static int try_cross_memory(void)
{
	static char target;
	pid_t parent = getpid();
	int status;

	prctl(PR_SET_PTRACER, getpid()); /* and its descendants */
	signal(SIGCHLD, SIG_DFL);

	pid_t child = fork();

	if (!child) {
		struct iovec from = { &(char){ 1 }, 1 }, to = { &target, 1 };

		_exit(process_vm_writev(parent, &from, 1, &to, 1, 0) == 1 ? 0 : errno);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void examine_cross_memory(void)
{
	int error = try_cross_memory();

	if (!error)
		doctor_says("cross-memory", HEALTH_OK, cli_format("process_vm_writev works"), NULL,
			    NULL);
	else
		doctor_says("cross-memory", HEALTH_WARNING,
			    cli_format("process_vm_writev: %s", strerror(error)),
			    "within this host, READs and WRITEs of ordinary memory are copied "
			    "twice, and "
			    "wake a thread of the target",
			    "in a container, add CAP_SYS_PTRACE or allow the call in the seccomp "
			    "profile; "
			    "with Yama, sysctl kernel.yama.ptrace_scope=1");
}

/* The kernel reports twice what it has granted. */
static size_t granted_bytes(int fd, int option)
{
	int bytes = WANTED_BUFFER_BYTES;
	socklen_t length = sizeof(bytes);

	if (setsockopt(fd, SOL_SOCKET, option, &bytes, length) ||
	    getsockopt(fd, SOL_SOCKET, option, &bytes, &length))
		return 0;
	return (size_t)bytes / 2;
}

static void examine_sockets(void)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), on = 1, segment_bytes = 1024;

	if (fd < 0) {
		doctor_says("socket-buffers", HEALTH_WARNING, cli_format("no UDP socket: %m"),
			    "the software device cannot reach other hosts", "allow UDP sockets");
		return;
	}

	size_t in = granted_bytes(fd, SO_RCVBUF), out = granted_bytes(fd, SO_SNDBUF);
	bool ample = min_u64(in, out) >= WANTED_BUFFER_BYTES;
	bool batches = !setsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment_bytes, sizeof(int)) &&
		       !setsockopt(fd, SOL_UDP, UDP_GRO, &on, sizeof(on));

	close(fd);
	doctor_says("socket-buffers", ample ? HEALTH_OK : HEALTH_WARNING,
		    cli_format("%zu KiB to receive, %zu KiB to send", in / KIB, out / KIB),
		    ample ? NULL
			  : "less bandwidth between hosts, and more datagrams lost in bursts",
		    ample ? NULL : "sysctl net.core.rmem_max=4194304 net.core.wmem_max=4194304");
	doctor_says("segmentation", batches ? HEALTH_OK : HEALTH_WARNING,
		    cli_format("UDP GSO and GRO are %s", batches ? "there" : "missing"),
		    batches ? NULL : "a system call for each packet between hosts",
		    batches ? NULL : "use Linux 5.0 or later");
}

/* The user of a socket on the port, or -1. Binding it to find out could turn a device away. */
static long find_port_holder(const char *table)
{
	FILE *sockets = fopen(table, "re");
	char line[512], port[8], user[16];
	long holder = -1;

	while (sockets && holder < 0 && fgets(line, sizeof(line), sockets))
		if (sscanf(line, "%*s %*[0-9A-F]:%7s %*s %*s %*s %*s %*s %15s", port, user) == 2 &&
		    strtol(port, NULL, 16) == ROCE_PORT)
			holder = strtol(user, NULL, 10);
	if (sockets)
		fclose(sockets);
	return holder;
}

static bool devices_share_the_port(void)
{
	FILE *sockets = fopen("/proc/self/net/unix", "re");
	bool found = false;

	for (char line[512]; sockets && !found && fgets(line, sizeof(line), sockets);)
		found = strstr(line, " @adverb/port\n");
	if (sockets)
		fclose(sockets);
	return found;
}

static void examine_port(void)
{
	long holder = find_port_holder("/proc/self/net/udp6");

	if (holder < 0)
		holder = find_port_holder("/proc/self/net/udp");

	bool is_adverbs = holder >= 0 && devices_share_the_port();

	if (holder < 0 || (is_adverbs && holder == geteuid()))
		doctor_says("port-4791", HEALTH_OK,
			    cli_format(holder < 0 ? "free" : "shared by your processes"), NULL,
			    NULL);
	else
		doctor_says("port-4791", HEALTH_WARNING,
			    cli_format(is_adverbs ? "held by the software device of user %ld"
						  : "held by a program of user %ld, or by a driver "
						    "such as rdma_rxe",
				       holder),
			    "RoCE devices reach other hosts only by TCP: no card, and no datagrams",
			    "stop what holds it (`ss -uanp 'sport = 4791'`), or use a network "
			    "namespace of your own");
}

void examine_system(void)
{
	examine_cpus();
	examine_shared_memory();
	examine_cross_memory();
	examine_sockets();
	examine_port();
}

static void examine_gids(struct ibv_context *context, uint8_t port,
			 const struct ibv_port_attr *attr)
{
	static const char *const types[] = { "InfiniBand", "RoCE v1", "RoCE v2" };
	const char *name = ibv_get_device_name(context->device);
	bool found = false;

	for (uint32_t i = 0; i < min_u32((uint32_t)attr->gid_tbl_len, MAX_GIDS); i++) {
		struct ibv_gid_entry entry;
		char text[INET6_ADDRSTRLEN];

		if (ibv_query_gid_ex(context, port, i, &entry, 0))
			continue;
		found = true;
		doctor_says("gid", HEALTH_OK,
			    cli_format("%s port %u index %u: %s, %s", name, port, i,
				       inet_ntop(AF_INET6, entry.gid.raw, text, sizeof(text)),
				       entry.gid_type < ARRAY_SIZE(types) ? types[entry.gid_type]
									  : "?"),
			    NULL, NULL);
	}
	if (!found)
		doctor_says("gid", HEALTH_WARNING, cli_format("%s port %u has none", name, port),
			    "nothing can address this port", "give its interface an IP address");
}

static void examine_device(struct ibv_device *device)
{
	const char *name = ibv_get_device_name(device);
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr limits;
	struct ibv_port_attr attr;

	if (!context || ibv_query_device(context, &limits)) {
		doctor_says("device", HEALTH_FAILED, cli_format("%s cannot be opened: %m", name),
			    "no program can use it",
			    "let this user read and write /dev/infiniband/uverbs*; pass it to a "
			    "container");
		limits.phys_port_cnt = 0;
	}
	for (uint8_t port = 1; port && port <= limits.phys_port_cnt; port++) {
		if (ibv_query_port(context, port, &attr))
			continue;

		bool active = attr.state == IBV_PORT_ACTIVE;
		const char *cure = attr.state == IBV_PORT_INIT
					   ? "start a subnet manager, such as opensm"
					   : "check the cable, and bring the interface up";

		doctor_says("device", active ? HEALTH_OK : HEALTH_WARNING,
			    cli_format("%s port %u: %s, %s, MTU %d", name, port,
				       attr.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet"
										  : "InfiniBand",
				       active ? "active" : "not active", 128 << attr.active_mtu),
			    active ? NULL : "it carries nothing", active ? NULL : cure);
		if (active && device->transport_type == IBV_TRANSPORT_IWARP)
			doctor_says(
				"iwarp", HEALTH_WARNING,
				cli_format("%s is iWARP, and connects only through librdmacm",
					   name),
				"it has no UD, UC or XRC, so the endpoint, the libfabric provider "
				"and "
				"programs that swap QP numbers cannot use it",
				"use RC by host name: adv_qp_dial, perftest's -R, qperf's -cm1");
		else if (active)
			examine_gids(context, port, &attr);
	}
	if (context)
		ibv_close_device(context);
}

bool examine_devices(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	bool any = devices && *devices;
	bool has_cards = any && strncmp(ibv_get_device_name(*devices), "adv", strlen("adv")) != 0;

	if (!any)
		doctor_says("cards", HEALTH_FAILED, cli_format("libibverbs finds no device"),
			    "no RDMA program can start",
			    "for a card, load ib_uverbs and install ibverbs-providers; or use "
			    "--devices software");
	else
		doctor_says("cards", HEALTH_OK,
			    cli_format(has_cards ? "in use; `adverb run` puts the software device "
						   "in their place"
						 : "none in use; the software device serves"),
			    NULL, NULL);
	for (size_t i = 0; any && devices[i]; i++)
		examine_device(devices[i]);
	if (devices)
		ibv_free_device_list(devices);
	return has_cards;
}

void examine_locked_memory(bool has_cards)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY) {
		doctor_says("locked-memory", HEALTH_OK, cli_format("unlimited"), NULL, NULL);
		return;
	}

	bool low = limit.rlim_cur < WANTED_LOCKED_BYTES;

	doctor_says("locked-memory", low && has_cards ? HEALTH_WARNING : HEALTH_OK,
		    cli_format("%llu KiB%s", (unsigned long long)(limit.rlim_cur / KIB),
			       has_cards ? "" : "; the software device locks none"),
		    low ? "with a card, ibv_reg_mr and ibv_create_qp fail beyond that" : NULL,
		    low ? "set memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity in a "
			  "systemd "
			  "unit, or docker run --ulimit memlock=-1"
			: NULL);
}
