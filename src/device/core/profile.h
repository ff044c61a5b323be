/* ADVERB_PROFILE: the limits that the device shows and enforces, which are at most its own. */
#pragma once
#include "base/profile_spec.h"

#include <infiniband/verbs.h>

extern struct card card;

void profile_configure(void);

/* Whether the profile takes the feature away; if so, a checked program is told. */
bool card_lacks(enum card_feature feature);

static inline bool card_is_iwarp(void)
{
	return card.lacks & CARD_IB_TRANSPORT;
}

/* The opcodes that it takes away, as bits. */
uint32_t card_missing_opcodes(void);

enum ibv_mtu card_mtu(enum ibv_mtu own);

/* For ibv_query_device: fills in the limits that a profile can lower, and takes out its gaps. */
void card_describe(struct ibv_device_attr *attr);
