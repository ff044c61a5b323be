/* Automatic path migration. Callers hold the QP's lock. */
#pragma once
#include "device/verbs/qp.h"

/* What a packet's headers say of its path. */
struct path_header {
	uint16_t slid, dlid;
	bool migrated; /* the MigReq bit */
};

/* 0 if ibv_modify_qp may set the alternate path and the state that `mask` names, else its errno. */
int migration_check(const struct qp *qp, const struct ibv_qp_attr *attr, int mask,
		    enum ibv_mig_state state);

/* From armed to migrated, this takes the alternate path and raises the event. */
void migration_enter(struct qp *qp, enum ibv_mig_state state);

/* A request has come from the QP's peer. */
void migration_see_request(struct qp *qp, const struct path_header *header);
