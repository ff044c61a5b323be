/* The commands that librdmacm writes to the kernel's rdma_cm device. */
#pragma once
#include "device/cm/channel.h"

/* Carries out what one write holds. Returns 0 or an errno: EAGAIN for want of an event. */
int command_run(struct cm_channel *channel, const void *bytes, size_t length);

/* Destroys the ids that the program has left on a channel. */
void command_close(struct cm_channel *channel);
