/* The port spaces. A port belongs to one process, and is shared there by Linux's rules. */
#pragma once
#include "device/cm/id.h"

static inline uint32_t binding_service(uint16_t port_space, uint16_t port)
{
	return (uint32_t)port_space << 16 | port;
}

/* These return 0 or an errno. `passing` marks the source of a connection, where none will call. */
int binding_make(struct cm_id *id, const struct cm_address *address, bool passing);
int binding_listen(struct cm_id *id, uint32_t backlog);

/*
 * Has the requests for the id's port brought to this process. A listener needs that, and so does a
 * handshake that outlives its listener: any other process would refuse the request's next copy.
 */
int binding_subscribe(struct cm_id *id);
void binding_unsubscribe(struct cm_id *id);

void binding_release(struct cm_id *id);
/* Lets go of the port's lock alone. In a forked child that leaves the parent listening. */
void binding_unlock(struct cm_id *id);

/* The listener that takes requests to this address, or NULL. */
struct cm_id *binding_find_listener(uint16_t port_space, const struct cm_address *address);
