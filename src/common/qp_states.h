/* Moving a QP of plain verbs towards ready to send. */
#pragma once
#include <infiniband/verbs.h>

/* Through each state after `from`, up to `to`. An alternate path is loaded at RTS. */
int qp_advance(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, enum ibv_qp_state from,
	       enum ibv_qp_state to);

/* To append to a message, if a call that opens the way to other hosts gave this errno. */
const char *wire_causes(int error);
