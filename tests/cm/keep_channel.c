/*
 * Preloaded into rping, which as it ends closes its event channel under its own thread. If that
 * thread then asks for an event it gets EBADF, as on Linux, and rping exits with 255.
 */
#include <rdma/rdma_cma.h>

__attribute__((visibility("default"))) void
rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	(void)channel;
}
