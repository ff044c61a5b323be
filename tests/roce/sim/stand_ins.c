/* What the device needs from a host, without threads, sockets or chance. */
#include "device/core/mad.h"
#include "device/roce/interfaces.h"
#include "device/roce/wire.h"
#include "device/runtime/progress.h"
#include "device/verbs/device.h"
#include "network.h"

/* The linker puts these in place of the functions that they are named for. */
int __wrap_shm_start(void);
ssize_t __wrap_getrandom(void *bytes, size_t length, unsigned int flags);

int __wrap_shm_start(void)
{
	node.number = FIRST_NODE;
	return 0;
}

ssize_t __wrap_getrandom(void *bytes, size_t length, unsigned int flags)
{
	static struct random random;

	(void)flags;
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = (uint8_t)random_next(&random);
	return (ssize_t)length;
}

/* One device has the addresses of all hosts: first those of IPv4, then those of IPv6. */
void interfaces_refresh(void)
{
	struct device *device = device_for_interface(1, "sim");

	device->present = device->active = true;
	device->mtu = IBV_MTU_4096;
	for (uint32_t i = 0; i < 2 * HOSTS; i++)
		device->gids[i] = host_gid(i % HOSTS, i >= HOSTS);
}

int wire_join(const union ibv_gid *group, uint32_t ifindex)
{
	(void)group;
	(void)ifindex;
	return ENOSYS;
}

void wire_leave(const union ibv_gid *group, uint32_t ifindex)
{
	(void)group;
	(void)ifindex;
}

void wire_attend(bool program_polls)
{
	(void)program_polls;
}

int interfaces_watch(void)
{
	return 0;
}

void interfaces_unwatch(void)
{
}

int progress_start(void)
{
	return 0;
}

void progress_stop(void)
{
}

void progress_forget(void)
{
}

int progress_watch(struct watcher *watcher)
{
	(void)watcher;
	return 0;
}

void progress_unwatch(struct watcher *watcher)
{
	(void)watcher;
}

void progress_close(struct watcher *watcher)
{
	(void)watcher;
}

void progress_start_ticking(struct shard *shard)
{
	store_relaxed(&shard->active, true);
}

void progress_call(void)
{
}

void progress_note_demand(void)
{
}

void cm_receive(const struct flow *flow, const void *mad)
{
	(void)flow;
	(void)mad;
}

void cm_note_established(uint32_t qp_num)
{
	(void)qp_num;
}

bool cm_uses_stream(uint32_t stream_id)
{
	(void)stream_id;
	return false;
}

void cm_note_closed_stream(uint32_t stream_id)
{
	(void)stream_id;
}

void cm_forget(void)
{
}
