/*
 * Preloaded into rping, whose end races with its own event thread, on Linux too. It closes the
 * channel under that thread, which gets EBADF and exits with 255. Newer ones also destroy
 * the id after the thread has seen an event waiting, so that the thread blocks and is never joined.
 */
#include <dlfcn.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

__attribute__((visibility("default"))) void
rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	(void)channel;
}

__attribute__((visibility("default"))) int rdma_destroy_id(struct rdma_cm_id *id)
{
	__typeof__(rdma_destroy_id) *destroy = dlsym(RTLD_NEXT, "rdma_destroy_id");

	while (poll(&(struct pollfd){ .fd = id->channel->fd, .events = POLLIN }, 1, 0) > 0)
		usleep(1000);
	return destroy(id);
}
