/* Address handles, and the global route header that a datagram's receiver makes one from. */
#pragma once
#include "device/verbs/pd.h"

struct ah {
	struct ibv_ah ibv;
	struct ibv_ah_attr path;
};

static inline struct ah *to_ah(struct ibv_ah *ah)
{
	return container_of(ah, struct ah, ibv);
}

/* The header of a datagram of `payload_bytes` that `device` sends along `path`. */
void grh_build(struct ibv_grh *grh, const struct device *device, const struct ibv_ah_attr *path,
	       uint32_t payload_bytes, bool with_imm);

/* What RoCE gives in its place: the IPv6 header, or an IPv4 header in the last 20 bytes. */
void grh_from_ip(struct ibv_grh *grh, const union ibv_gid *source, const union ibv_gid *destination,
		 const struct flow *flow, uint32_t packet_bytes);

/* RoCE has no service level. Cards put the kind of packet there, to say how to read the GRH. */
static inline uint8_t roce_packet_kind(const void *grh)
{
	enum { KIND_IPV6 = 0x9, KIND_IPV4 = 0xa };

	return *(const uint8_t *)grh ? KIND_IPV6 : KIND_IPV4;
}

struct ibv_ah *ah_create(struct ibv_pd *pd, struct ibv_ah_attr *path);
int ah_destroy(struct ibv_ah *ah);
int ah_path_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
		    struct ibv_grh *grh, struct ibv_ah_attr *path);
struct ibv_ah *ah_create_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
				 uint8_t port);
