/* Memory regions. */
#pragma once
#include "device/verbs/access.h"
#include "device/verbs/pd.h"

/* A stretch of a region, where it is now; see pages.h. */
struct part {
	struct part *next;
	uintptr_t address;
	size_t bytes;
	int protection;
	struct part *aside; /* the mapping that it was moved to, or NULL while the program has it */
	uint32_t users; /* of such a mapping */
};

struct mr {
	struct ibv_mr ibv; /* its handle is its index in the tables */
	uint32_t generation;
	_Atomic uint32_t windows; /* bound to it */
	uint32_t file; /* see struct shared_mr */
	bool is_held_up; /* by pages_enter() */
	struct part parts; /* the first */
	uintptr_t watched_start, watched_end; /* around those that the program has */
};

static inline struct shared_mr *mr_shared(const struct mr *mr)
{
	return mr_of_key(node.tables, mr->ibv.lkey);
}

/* What rdma-core 59 and later pass to ibv_reg_mr_ex(). */
struct mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *address;
	int fd;
	uint64_t fd_offset;
	void *dma_handle;
	struct buffer *buffer;
};

struct ibv_mr *mr_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			   unsigned int access);
struct ibv_mr *mr_register_ex(struct ibv_pd *pd, struct mr_init_attr *attr);
/* Returns 0 or IBV_REREG_MR_ERR_INPUT, after which the region is as it was. */
int mr_reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		  unsigned int access);
int mr_deregister(struct ibv_mr *mr);

/* Ends and frees the region, under the node's lock. */
void mr_end(struct mr *mr);
