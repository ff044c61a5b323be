/* The link's operations on a shard's rings; see verbs/link.h. */
#pragma once
#include "device/core/shard.h"

void polling_attend(struct shard *shard, bool program_polls);
bool polling_has_work(struct shard *shard);
void polling_merge(struct shard *from, struct shard *into);
