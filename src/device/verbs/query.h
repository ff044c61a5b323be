/* The verbs that describe a device and its port. Each returns as its ibv_* namesake does. */
#pragma once
#include <infiniband/verbs.h>

int query_device(struct ibv_context *context, struct ibv_device_attr *attr);
int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		    struct ibv_device_attr_ex *attr, size_t attr_size);
int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
	       size_t attr_size);
int query_port_compat(struct ibv_context *context, uint8_t port,
		      struct _compat_ibv_port_attr *attr);
int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed);
int query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid);
int query_gid_type(struct ibv_context *context, uint8_t port, unsigned int index, int *type);
int query_gid_entry(struct ibv_context *context, uint32_t port, uint32_t index,
		    struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size);
ssize_t query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			size_t max_entries, uint32_t flags, size_t entry_size);
int query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey);
int query_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey);
int query_clock(struct ibv_context *context, struct ibv_values_ex *values);
