/* Which shard an object belongs to. Callers hold the node's lock. */
#pragma once
#include "device/verbs/qp.h"

/* A new CQ takes the shard that has the fewest. */
void shard_choose(struct cq *cq);

/* Brings a new QP's CQs and SRQ into one shard, which is then the QP's too. */
void shard_gather(struct qp *qp);

/* For an object that needs the common shard: moves it there, with all that shares its lock. */
void shard_make_common(struct shard *shard);

/* Does so for all UD QPs, now and later, once a datagram of adv0 may cross to another host. */
void shard_gather_datagrams(void);
