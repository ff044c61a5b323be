/* Memory windows: keys to part of a region, which requests give out and take back. */
#pragma once
#include "device/verbs/qp.h"

struct mw {
	struct ibv_mw ibv; /* its handle is its index in the tables; its rkey is the program's */
	uint32_t generation;
	struct mr *mr; /* while it is bound */
	uint64_t offset_bytes; /* in that region */
};

struct ibv_mw *mw_alloc(struct ibv_pd *pd, enum ibv_mw_type type);
int mw_dealloc(struct ibv_mw *mw);

/* The rest needs the node's lock. */

/* Ends and frees the window. */
void mw_end(struct mw *mw);

/* The region has moved, or become split or whole. */
void windows_follow(const struct mr *mr);

/* Carries out a bind or a local invalidation. */
enum cause mw_execute(struct qp *qp, const struct send_wqe *wqe);

/* For a SEND with invalidate that has come by `qp`, which may be NULL; under that QP's lock. */
enum cause mw_invalidate_for_peer(struct qp *qp, uint32_t key);
