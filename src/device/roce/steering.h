/* Who has which socket of the port, and the filter that is made from that. */
#pragma once
#include "device/core/atomic.h"
#include "device/roce/port.h"

#define PORT_LISTENERS 256U

/* In a memfd that all members map. A member owns a slot by a lock on that byte of the file. */
struct slot_table {
	_Atomic uint32_t changes;
	_Atomic uint32_t nodes[PORT_SLOTS]; /* written by the slot's owner; stale after its death */
	_Atomic uint64_t listeners[PORT_LISTENERS]; /* a service, and below it 1 + the slot */
};

struct slot {
	struct slot_table *table;
	int table_fd, socket;
	uint32_t index;
};

/* Takes a free slot for the node; false if there is none. The socket is the caller's to fill in. */
bool slot_take(struct slot *slot, uint32_t node_number);
void slot_give_up(struct slot *slot);
int slot_listen(struct slot *slot, uint32_t service, bool wanted);

/* Gives the group a filter for the slot table as it is now. Returns 0 or an errno. */
int slot_steer(const struct slot *slot);
