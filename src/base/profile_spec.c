/* Reading ADVERB_PROFILE. */
#include "base/profile_spec.h"

#include "base/scan.h"
#include "base/util.h"

#define LAST_FIRST_GID 16

/* From these cards' drivers and their ibv_devinfo. Limits above the device's own are left out. */
static const struct {
	const char *name, *items;
} cards[] = {
	{ "connectx-roce", "gid=3,arp" },
	{ "e810",
	  "inline=101,sge=6,depth=8127,cqe=1048574,reads=8,gid=1,arp,no-atomics,no-uc,no-xrc,"
	  "no-srq,no-timestamps,no-reset" },
	{ "netxtreme", "inline=96,sge=6,gid=3,arp,no-uc,no-xrc,no-timestamps,no-resize-cq" },
	{ "fastlinq", "inline=256,sge=4,depth=32767,gid=3,arp,no-uc,no-timestamps,no-resize-cq,"
		      "no-last-wqe" },
	{ "siw", "inline=80,sge=6,depth=32768,iwarp,no-atomics,no-timestamps,no-windows,"
		 "no-resize-cq,no-last-wqe" },
	{ "erdma", "inline=96,sge=6,depth=8192,iwarp,no-atomics,no-srq,no-timestamps,no-windows,"
		   "no-resize-cq" },
	{ "efa", "inline=32,sge=2,signal-all,gid-only,no-rc,no-uc,no-srq,no-atomics,no-timestamps,"
		 "no-windows,no-resize-cq" },
	{ "minimal",
	  "inline=0,sge=1,depth=256,cqe=4095,reads=1,mtu=1024,gid=3,arp,no-atomics,no-uc,"
	  "no-xrc,no-srq,no-timestamps,no-windows,no-resize-cq,no-reset" },
};

static const struct {
	const char *name;
	enum card_feature feature;
} lacks[] = {
	{ "no-atomics", CARD_ATOMICS },
	{ "no-uc", CARD_UC },
	{ "no-xrc", CARD_XRC },
	{ "no-srq", CARD_SRQ | CARD_XRC },
	{ "no-timestamps", CARD_TIMESTAMPS },
	{ "no-windows", CARD_WINDOWS },
	{ "no-rc", CARD_RC | CARD_XRC },
	{ "no-resize-cq", CARD_RESIZE_CQ },
	{ "no-last-wqe", CARD_LAST_WQE },
	{ "no-reset", CARD_RESET },
	{ "signal-all", CARD_UNSIGNALLED },
	{ "gid-only", CARD_LIDS },
	{ "arp", CARD_QUICK_AH },
	{ "iwarp", CARD_IB_TRANSPORT | CARD_UD | CARD_UC | CARD_XRC },
};

static bool read_limit(const char **text, uint32_t least, uint32_t *limit)
{
	uint64_t number;

	if (!scan_number(text, least, UINT32_MAX, &number))
		return false;
	*limit = min_u32(*limit, (uint32_t)number);
	return true;
}

static bool read_mtu(const char **text, struct card *card)
{
	uint64_t bytes;

	if (!scan_number(text, 256, 4096, &bytes) || (bytes & (bytes - 1)))
		return false;
	card->mtu_bytes = min_u32(card->mtu_bytes, (uint32_t)bytes);
	return true;
}

static bool read_item(const char **text, void *result)
{
	struct card *card = result;
	uint64_t index;

	for (size_t i = 0; i < ARRAY_SIZE(cards); i++)
		if (scan_name(text, cards[i].name))
			return scan_list(cards[i].items, read_item, card);
	for (size_t i = 0; i < ARRAY_SIZE(lacks); i++)
		if (scan_name(text, lacks[i].name)) {
			card->lacks |= lacks[i].feature;
			return true;
		}
	if (scan_word(text, "inline="))
		return read_limit(text, 0, &card->inline_bytes);
	if (scan_word(text, "sge="))
		return read_limit(text, 1, &card->sge);
	if (scan_word(text, "depth="))
		return read_limit(text, 1, &card->depth);
	if (scan_word(text, "cqe="))
		return read_limit(text, 1, &card->cqe);
	if (scan_word(text, "reads="))
		return read_limit(text, 1, &card->reads);
	if (scan_word(text, "mtu="))
		return read_mtu(text, card);
	if (!scan_word(text, "gid=") || !scan_number(text, 0, LAST_FIRST_GID, &index))
		return false;
	card->first_gid = (uint32_t)index;
	return true;
}

bool profile_spec_parse(const char *text, struct card *card)
{
	return scan_list(text, read_item, card);
}
