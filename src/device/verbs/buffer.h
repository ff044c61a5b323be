/* Buffers that the device allocates for a program, from rdma-core 65 on. Peers can map them. */
#pragma once
#include <infiniband/verbs.h>

struct buffer;

void *buffer_alloc(struct ibv_pd *pd, size_t bytes, struct buffer **handle);
void buffer_free(struct buffer *buffer);
struct ibv_mr *buffer_register(struct ibv_pd *pd, const struct buffer *buffer, void *address,
			       size_t length, uint64_t iova, int access);
