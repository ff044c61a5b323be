/* Running with another card's limits. */
#include "device/core/profile.h"

#include "base/settings.h"
#include "device/core/caps.h"
#include "device/core/refusal.h"

#include <errno.h>

struct card card = {
	.inline_bytes = MAX_INLINE_BYTES,
	.sge = MAX_SGE,
	.depth = MAX_WR,
	.cqe = MAX_CQE,
	.reads = MAX_RD_ATOMIC,
	.mtu_bytes = MTU_BYTES,
};

void profile_configure(void)
{
	const char *text = setting_value(SETTING_PROFILE);

	if (text)
		profile_spec_parse(text, &card);
}

bool card_lacks(enum card_feature feature)
{
	/* In the order of the bits. The rest are habits, and nothing asks for them. */
	static const char *const names[] = { "atomics", "UC",	      "XRC",
					     "SRQs",	"timestamps", "memory windows",
					     "RC",	"UD",	      "ibv_resize_cq" };

	return (card.lacks & feature) &&
	       refusal(EOPNOTSUPP, "the card profile has no %s", names[__builtin_ctz(feature)]);
}

uint32_t card_missing_opcodes(void)
{
	uint32_t atomics = 1U << IBV_WR_ATOMIC_CMP_AND_SWP | 1U << IBV_WR_ATOMIC_FETCH_AND_ADD;
	uint32_t immediates = 1U << IBV_WR_SEND_WITH_IMM | 1U << IBV_WR_RDMA_WRITE_WITH_IMM;

	return (card.lacks & CARD_ATOMICS ? atomics : 0) | (card_is_iwarp() ? immediates : 0) |
	       (card.lacks & CARD_WINDOWS ? 1U << IBV_WR_BIND_MW : 0);
}

enum ibv_mtu card_mtu(enum ibv_mtu own)
{
	while (mtu_bytes(own) > card.mtu_bytes)
		own--;
	return own;
}

void card_describe(struct ibv_device_attr *attr)
{
	attr->max_qp_wr = attr->max_srq_wr = (int)card.depth;
	attr->max_sge = attr->max_sge_rd = attr->max_srq_sge = (int)card.sge;
	attr->max_cqe = (int)card.cqe;
	attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = (int)card.reads;
	attr->max_res_rd_atom = (int)card.reads * attr->max_qp;
	if (card.lacks & CARD_ATOMICS)
		attr->atomic_cap = IBV_ATOMIC_NONE;
	if (card.lacks & CARD_XRC)
		attr->device_cap_flags &= ~(unsigned int)IBV_DEVICE_XRC;
	if (card.lacks & CARD_SRQ)
		attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
	if (card.lacks & CARD_WINDOWS) {
		attr->max_mw = 0;
		attr->device_cap_flags &=
			~(unsigned int)(IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
	}
}
