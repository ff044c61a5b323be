/* The wire format of struct adv_address. Nothing else reads its bytes. */
#include "engine/address.h"

#include <endian.h>
#include <string.h>

#include "common/options.h"
#include "engine/qp.h"

#define ADDRESS_MAGIC 0x61647661 /* "adva" */
#define ADDRESS_VERSION 1
#define NUMBER_MAX 0xffffff /* QP and SRQ numbers and PSNs have 24 bits */
#define LID_UNICAST_MAX 0xbfff
#define HOP_LIMIT 64

/* Big-endian. A field that older readers may ignore goes into `reserved`, with no new version. */
struct wire_address {
	uint32_t magic;
	uint8_t version;
	uint8_t transport;
	uint8_t mtu;
	uint8_t network;
	uint8_t gid[16];
	uint32_t qp_number;
	uint32_t target_number;
	uint32_t psn;
	uint32_t srq_number;
	uint32_t qkey;
	uint16_t lid;
	uint8_t responder_resources;
	uint8_t reserved[9];
	uint8_t spare[ADV_ADDRESS_SPARE_BYTES];
};

_Static_assert(sizeof(struct wire_address) == sizeof(struct adv_address), "no padding");

void address_of(const struct adv_qp *qp, struct address *address)
{
	const struct adv_device *device = qp->engine->device;

	*address = (struct address){
		.transport = qp->options.transport,
		.mtu = device->port.active_mtu,
		.network = device->network,
		.responder_resources = (uint8_t)min_u32(qp->options.outstanding_reads,
							(uint32_t)device->limits.max_qp_rd_atom),
		.lid = device->port.lid,
		.qp_number = qp->verbs->qp_num,
		.target_number = (qp->xrc_target ?: qp->verbs)->qp_num,
		.psn = qp->psn,
		.srq_number = qp->srq_number,
		.qkey = qp->options.qkey,
		.gid = device->info.gid,
	};
	while (mtu_to_bytes(address->mtu) > qp->options.mtu_bytes)
		address->mtu--;
	if (device->network == NETWORK_IWARP)
		pairing_locate(qp->engine, &address->gid, &address->lid);
}

void adv_qp_address(const struct adv_qp *qp, struct adv_address *bytes)
{
	struct wire_address wire;
	struct address address;

	address_of(qp, &address);
	wire = (struct wire_address){
		.magic = htobe32(ADDRESS_MAGIC),
		.version = ADDRESS_VERSION,
		.transport = (uint8_t)address.transport,
		.mtu = (uint8_t)address.mtu,
		.network = (uint8_t)address.network,
		.qp_number = htobe32(address.qp_number),
		.target_number = htobe32(address.target_number),
		.psn = htobe32(address.psn),
		.srq_number = htobe32(address.srq_number),
		.qkey = htobe32(address.qkey),
		.lid = htobe16(address.lid),
		.responder_resources = address.responder_resources,
	};
	memcpy(wire.gid, address.gid.raw, sizeof(wire.gid));
	memcpy(bytes->bytes, &wire, sizeof(wire));
}

static int decode(const struct adv_address *bytes, struct address *address)
{
	struct wire_address wire;

	memcpy(&wire, bytes->bytes, sizeof(wire));
	if (be32toh(wire.magic) != ADDRESS_MAGIC)
		return fail(-EPROTO, "the peer's address did not come from adv_qp_address(); is "
				     "another kind of program at the other end?");
	if (wire.version != ADDRESS_VERSION)
		return fail(-EPROTO,
			    "the peer's address has version %u, and this library reads version %d; "
			    "use the same release at both ends",
			    wire.version, ADDRESS_VERSION);
	*address = (struct address){
		.transport = wire.transport,
		.mtu = wire.mtu,
		.network = wire.network,
		.responder_resources = wire.responder_resources,
		.lid = be16toh(wire.lid),
		.qp_number = be32toh(wire.qp_number),
		.target_number = be32toh(wire.target_number),
		.psn = be32toh(wire.psn),
		.srq_number = be32toh(wire.srq_number),
		.qkey = be32toh(wire.qkey),
	};
	memcpy(address->gid.raw, wire.gid, sizeof(wire.gid));
	if (wire.transport > ADV_XRC || wire.mtu < IBV_MTU_256 || wire.mtu > IBV_MTU_4096 ||
	    wire.network >= NETWORKS ||
	    (address->lid > LID_UNICAST_MAX && wire.network != NETWORK_IWARP) ||
	    (address->qp_number | address->target_number | address->psn | address->srq_number) >
		    NUMBER_MAX)
		return fail(-EPROTO, "the peer's address is damaged: a field is out of range");
	return 0;
}

int address_decode_for(const struct adv_qp *qp, const struct adv_address *bytes,
		       struct address *address)
{
	static const char *const names[NETWORKS] = { "InfiniBand", "Ethernet (RoCE)", "iWARP" };
	enum network network = qp->engine->device->network;
	int error = decode(bytes, address);

	if (error)
		return error;
	if (address->transport != qp->options.transport)
		return fail(-EPROTO, "the peer's QP is %s and this one is %s; they must be alike",
			    transport_name(address->transport),
			    transport_name(qp->options.transport));
	if (address->network != network)
		return fail(-EPROTO,
			    "this end is on %s and the other on %s; choose devices of one kind",
			    names[network], names[address->network]);
	return 0;
}

int adv_address_query(const struct adv_qp *qp, const struct adv_address *bytes,
		      struct adv_address_info *info)
{
	struct address address;

	return address_decode_for(qp, bytes, &address)
		       ?: info_copy(info,
				    ADV_OPTIONS(adv_address_info, .gid = address.gid,
						.lid = address.lid, .qp_number = address.qp_number),
				    sizeof(*info));
}

struct ibv_ah_attr address_path(const struct adv_qp *qp, const struct address *address)
{
	const struct adv_device *device = qp->engine->device;
	struct ibv_ah_attr path = {
		.dlid = address->lid,
		.sl = (uint8_t)qp->options.service_level,
		.port_num = (uint8_t)device->info.port,
		.is_global =
			address->network == NETWORK_ROCE || !address->lid ||
			device->port.flags & IBV_QPF_GRH_REQUIRED ||
			address->gid.global.subnet_prefix != device->info.gid.global.subnet_prefix,
	};

	if (path.is_global)
		path.grh = (struct ibv_global_route){
			.dgid = address->gid,
			.sgid_index = (uint8_t)device->info.gid_index,
			.hop_limit = HOP_LIMIT,
			.traffic_class = (uint8_t)qp->options.traffic_class,
		};
	return path;
}
