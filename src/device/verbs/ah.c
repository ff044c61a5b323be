/* Address handles and the global route header. */
#include "device/verbs/ah.h"

#include "device/core/neighbour.h"
#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/verbs/sharding.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>

enum { NEXT_HEADER_BTH = 0x1b, BTH_DETH_ICRC_BYTES = 12 + 8 + 4, FLOW_LABEL_MASK = 0xfffff };

#define IPV4_IN_GRH (GRH_BYTES - sizeof(struct iphdr))

static void put_ipv4_header(struct ibv_grh *grh, const union ibv_gid *source,
			    const union ibv_gid *destination, const struct flow *flow,
			    uint32_t udp_bytes)
{
	struct iphdr ip = { .version = 4,
			    .ihl = 5,
			    .tos = flow->traffic_class,
			    .tot_len = htobe16((uint16_t)(sizeof(ip) + udp_bytes)),
			    .frag_off = htobe16(IP_DF),
			    .ttl = flow->hop_limit,
			    .protocol = IPPROTO_UDP };
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	memcpy(&ip.saddr, source->raw + IPV4_IN_GID, sizeof(ip.saddr));
	memcpy(&ip.daddr, destination->raw + IPV4_IN_GID, sizeof(ip.daddr));
	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	ip.check = (uint16_t) ~(sum + (sum >> 16));
	memset(grh, 0, IPV4_IN_GRH);
	memcpy((char *)grh + IPV4_IN_GRH, &ip, sizeof(ip));
}

void grh_from_ip(struct ibv_grh *grh, const union ibv_gid *source, const union ibv_gid *destination,
		 const struct flow *flow, uint32_t packet_bytes)
{
	uint32_t udp_bytes = packet_bytes + (uint32_t)sizeof(struct udphdr);

	if (gid_is_ipv4(destination))
		put_ipv4_header(grh, source, destination, flow, udp_bytes);
	else
		*grh = (struct ibv_grh){ htobe32(6U << 28 | (uint32_t)flow->traffic_class << 20),
					 htobe16((uint16_t)udp_bytes),
					 IPPROTO_UDP,
					 flow->hop_limit,
					 *source,
					 *destination };
}

void grh_build(struct ibv_grh *grh, const struct device *device, const struct ibv_ah_attr *path,
	       uint32_t payload_bytes, bool with_imm)
{
	struct flow flow = device_flow(device, path);
	uint32_t bytes =
		(uint32_t)align_up(payload_bytes, 4) + BTH_DETH_ICRC_BYTES + (with_imm ? 4 : 0);

	if (device_is_roce(device))
		grh_from_ip(grh, &flow.local, &flow.remote, &flow, bytes);
	else
		*grh = (struct ibv_grh){ htobe32(6U << 28 | (uint32_t)flow.traffic_class << 20 |
						 (path->grh.flow_label & FLOW_LABEL_MASK)),
					 htobe16((uint16_t)bytes),
					 NEXT_HEADER_BTH,
					 flow.hop_limit,
					 flow.local,
					 flow.remote };
}

static int await_arp(const struct device *device, const struct ibv_ah_attr *path)
{
	struct in_addr host;

	if (!(card.lacks & CARD_QUICK_AH) || !device_is_roce(device) || !path->is_global ||
	    !gid_is_ipv4(&path->grh.dgid))
		return 0;
	memcpy(&host, path->grh.dgid.raw + IPV4_IN_GID, sizeof(host));
	return neighbour_await(device->ifindex, host);
}

struct ibv_ah *ah_create(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
	const struct device *device = to_device(pd->context->device);
	int error = await_arp(device, path);
	struct ah *ah;

	if (error)
		return null_failure(error);
	ah = malloc(sizeof(*ah));
	if (!ah)
		return NULL;
	*ah = (struct ah){ { .context = pd->context, .pd = pd }, *path };
	node_lock();
	error = device_check_path(device, &ah->path);
	if (!error && to_context(pd->context)->ah_count == MAX_AH)
		error = shortage(ENOMEM, "the context has max_ah address handles, %u", MAX_AH);
	to_context(pd->context)->ah_count += !error;
	if (!error && !device_is_roce(device) && link_for_path(device, &ah->path)->is_wire)
		shard_gather_datagrams();
	to_pd(pd)->users += !error;
	node_unlock();
	if (!error)
		return &ah->ibv;
	free(ah);
	return null_failure(error);
}

int ah_destroy(struct ibv_ah *ah)
{
	node_lock();
	to_context(ah->context)->ah_count--;
	to_pd(ah->pd)->users--;
	node_unlock();
	free(to_ah(ah));
	return 0;
}

/* A copy that is aligned, and in the shape of IPv6 whatever came. */
static struct ibv_grh read_grh(const void *bytes)
{
	struct ibv_grh grh;
	struct iphdr ip;

	memcpy(&grh, bytes, sizeof(grh));
	if (be32toh(grh.version_tclass_flow) >> 28 == 6)
		return grh;
	memcpy(&ip, (const char *)bytes + IPV4_IN_GRH, sizeof(ip));
	return (struct ibv_grh){ .version_tclass_flow = htobe32((uint32_t)ip.tos << 20),
				 .hop_limit = ip.ttl,
				 .sgid = gid_from_ipv4(&ip.saddr),
				 .dgid = gid_from_ipv4(&ip.daddr) };
}

int ah_path_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
		    struct ibv_grh *grh, struct ibv_ah_attr *path)
{
	*path = (struct ibv_ah_attr){ .dlid = wc->slid,
				      .sl = wc->sl,
				      .src_path_bits = wc->dlid_path_bits,
				      .port_num = port };
	if (!(wc->wc_flags & IBV_WC_GRH))
		return 0;

	struct ibv_grh header = read_grh(grh);
	uint32_t flow = be32toh(header.version_tclass_flow);
	const struct device *device = to_device(context->device);

	node_lock();

	int index = device_find_gid(device, &header.dgid) - (port - PORT_NUMBER);

	node_unlock();
	if (!device_has_port(device, port) || (uint32_t)index >= device_gid_count(device) ||
	    gid_is_zero(&header.dgid)) {
		errno = EINVAL;
		return -1;
	}
	path->is_global = 1;
	path->grh = (struct ibv_global_route){ .dgid = header.sgid,
					       .flow_label = flow & FLOW_LABEL_MASK,
					       .sgid_index = (uint8_t)index,
					       .hop_limit = header.hop_limit,
					       .traffic_class = (uint8_t)(flow >> 20) };
	return 0;
}

struct ibv_ah *ah_create_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
				 uint8_t port)
{
	struct ibv_ah_attr path;

	return ah_path_from_wc(pd->context, port, wc, grh, &path) ? NULL : ah_create(pd, &path);
}
