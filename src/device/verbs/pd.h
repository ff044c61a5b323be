/* Protection domains, and XRC domains, which play the same part for XRC. */
#pragma once
#include "device/verbs/context.h"

struct pd {
	struct ibv_pd ibv; /* its handle is the number that the tables know it by */
	uint32_t handle;
	uint32_t users; /* under the node's lock */
	/* Of a parent domain, which has the first one's handle. The second may be NULL. */
	struct pd *protection;
	struct td *td;
};

/* A promise that one thread uses the objects, which have no need of it. */
struct td {
	struct ibv_td ibv;
	uint32_t users; /* under the node's lock */
};

struct xrcd {
	struct ibv_xrcd ibv;
	struct xrc_domain domain;
	int fd; /* keeps the inode alive, and marks the domain as existing */
	uint32_t users; /* under the node's lock */
};

static inline struct pd *to_pd(struct ibv_pd *pd)
{
	return container_of(pd, struct pd, ibv);
}

static inline struct xrcd *to_xrcd(struct ibv_xrcd *xrcd)
{
	return container_of(xrcd, struct xrcd, ibv);
}

struct ibv_pd *pd_alloc(struct ibv_context *context);
struct ibv_pd *pd_alloc_parent(struct ibv_context *context,
			       struct ibv_parent_domain_init_attr *attr);
int pd_dealloc(struct ibv_pd *pd);
struct ibv_td *td_alloc(struct ibv_context *context, struct ibv_td_init_attr *attr);
int td_dealloc(struct ibv_td *td);
struct ibv_xrcd *xrcd_open(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int xrcd_close(struct ibv_xrcd *xrcd);
