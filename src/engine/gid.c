/* Ranks the entries of a GID table. */
#include "engine/gid.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

/* ah_attr has eight bits for the index. */
#define GID_INDEX_MAX 255

int gid_wish_parse(const char *text, struct gid_wish *wish)
{
	*wish = (struct gid_wish){ .kind = GID_BEST };
	if (!text)
		return 0;

	if (*text && !text[strspn(text, "0123456789")] &&
	    strtoul(text, NULL, 10) <= GID_INDEX_MAX) {
		wish->kind = GID_BY_INDEX;
		wish->index = (uint32_t)strtoul(text, NULL, 10);
		return 0;
	}
	wish->kind = GID_BY_VALUE;
	if (inet_pton(AF_INET, text, &wish->value.raw[12]) == 1) {
		wish->value.raw[10] = wish->value.raw[11] = 0xff;
		return 0;
	}
	if (inet_pton(AF_INET6, text, wish->value.raw) == 1)
		return 0;
	return fail(-EINVAL, "a GID is an index up to %d, or an IPv4 or IPv6 address",
		    GID_INDEX_MAX);
}

/* Higher is better: the wider a GID is routed, the likelier it reaches the peer. */
static int rank(const struct ibv_gid_entry *entry)
{
	struct in6_addr address;

	memcpy(&address, entry->gid.raw, sizeof(address));
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
		return 1;
	if (IN6_IS_ADDR_LINKLOCAL(&address))
		return 2;
	return IN6_IS_ADDR_V4MAPPED(&address) ? 4 : 3;
}

int gid_choose(struct ibv_context *context, uint32_t port, const struct ibv_port_attr *attributes,
	       const struct gid_wish *wish, struct ibv_gid_entry *chosen)
{
	int best = 0;

	for (int index = 0; index < attributes->gid_tbl_len && index <= GID_INDEX_MAX; index++) {
		struct ibv_gid_entry entry;

		if (wish->kind == GID_BY_INDEX && wish->index != (uint32_t)index)
			continue;
		if (ibv_query_gid_ex(context, port, (uint32_t)index, &entry, 0))
			continue;
		if (wish->kind == GID_BY_VALUE &&
		    memcmp(entry.gid.raw, wish->value.raw, sizeof(entry.gid.raw)) != 0)
			continue;
		if (rank(&entry) > best) {
			best = rank(&entry);
			*chosen = entry;
		}
	}
	return best ? 0 : -ENODEV;
}
