/* Which links a cluster's run measures, in an order that keeps many hosts busy at once. */
#pragma once
#include "perf/cluster/matrix.h"

enum cluster_pattern { CLUSTER_ALL_PAIRS, CLUSTER_RING, CLUSTER_AGAINST_ONE };

/*
 * Adds the links among the living hosts, round by round: first one way, and then the way back. No
 * host is in two pairs of a round. If `hub` is dead, another stands in.
 */
int cluster_plan_links(struct cluster_matrix *matrix, enum cluster_pattern pattern, uint32_t hub);

/*
 * A host with one or two links cannot be told from those links. So each such host that has an
 * outlier gets further links, to hosts that have none.
 */
int cluster_plan_cross_checks(struct cluster_matrix *matrix);
