/* The text of ADVERB_PROFILE, such as e810,inline=0: the limits of another card. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum card_feature {
	CARD_ATOMICS = 1 << 0,
	CARD_UC = 1 << 1,
	CARD_XRC = 1 << 2,
	CARD_SRQ = 1 << 3,
	CARD_TIMESTAMPS = 1 << 4,
	CARD_WINDOWS = 1 << 5,
	CARD_RC = 1 << 6,
	CARD_UD = 1 << 7,
	CARD_RESIZE_CQ = 1 << 8,
	CARD_LAST_WQE = 1 << 9,
	CARD_RESET = 1 << 10,
	CARD_UNSIGNALLED = 1 << 11, /* datagrams */
	CARD_LIDS = 1 << 12,
	CARD_QUICK_AH = 1 << 13, /* ibv_create_ah() that does not wait for ARP */
	CARD_IB_TRANSPORT = 1 << 14, /* a card without it is iWARP */
};

struct card {
	uint32_t inline_bytes, sge, depth, cqe, reads, mtu_bytes;
	uint32_t first_gid; /* if not 0, the card speaks only RoCE */
	uint32_t lacks; /* enum card_feature */
};

/* Lowers the limits that `card` comes with; it never raises one. */
bool profile_spec_parse(const char *text, struct card *card);
