/* The shared-memory link, which joins the processes of one host. */
#pragma once
#include "device/verbs/link.h"

extern const struct link shm_link;

/* dial.c: takes a node number and listens for peers, under the node's lock. 0 or an errno. */
int shm_start(void);

/* dial.c: calls that node, under the node's lock. True if it will not share memory with us. */
bool shm_is_other_user(struct shard *shard, uint32_t number);
