/*
 * How the connection manager looks under an iWARP profile: it moves the QPs itself, and a caller is
 * told only that the connection stands. The messages remain InfiniBand's. Under any other profile
 * these do nothing.
 */
#pragma once
#include "device/cm/channel.h"

/* Takes the id's QP to RTS. 0 or an errno. */
int iwarp_connect_qp(const struct cm_id *id);

/* Leaves nothing for librdmacm to do after INIT. */
void iwarp_adapt_attributes(struct ib_uverbs_qp_attr *attr);

/* For an event that the program is about to get. */
void iwarp_adapt_event(struct rdma_ucm_event_resp *report);
