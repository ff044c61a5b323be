/* Plans the links of a matrix. */
#include "perf/cluster/pairs.h"

#define PARTNERS_ENOUGH 3

static int add_ways_back(struct cluster_matrix *matrix, size_t first)
{
	int error = 0;

	for (size_t i = first, end = matrix->link_count; i < end && !error; i++)
		error = cluster_add_link(matrix, matrix->links[i].to, matrix->links[i].from);
	return error;
}

/* A tournament's circle: one seat stays, and the others turn. With an odd count that seat is empty.
 */
static int plan_all_pairs(struct cluster_matrix *matrix, const uint32_t *hosts, uint32_t count)
{
	uint32_t turning = count - !(count % 2);
	int error = 0;

	for (uint32_t round = 0; round < turning && !error; round++) {
		size_t first = matrix->link_count;

		for (uint32_t seat = 1; seat <= turning / 2 && !error; seat++)
			error = cluster_add_link(matrix, hosts[(round + seat) % turning],
						 hosts[(round + turning - seat) % turning]);
		if (!error && turning < count)
			error = cluster_add_link(matrix, hosts[round], hosts[turning]);
		error = error ?: add_ways_back(matrix, first);
	}
	return error;
}

/* Every second link at once. With an odd count the one that closes the ring has its own round. */
static int plan_ring(struct cluster_matrix *matrix, const uint32_t *hosts, uint32_t count)
{
	int error = 0;

	for (uint32_t round = 0; round < 3 && !error; round++) {
		size_t first = matrix->link_count;

		for (uint32_t i = 0; i < count && !error; i++)
			if ((i == count - 1 && count % 2 ? 2 : i % 2) == round)
				error = cluster_add_link(matrix, hosts[i], hosts[(i + 1) % count]);
		error = error ?: add_ways_back(matrix, first);
	}
	return error;
}

static int add_both_ways(struct cluster_matrix *matrix, uint32_t one, uint32_t other)
{
	return cluster_add_link(matrix, one, other) ?: cluster_add_link(matrix, other, one);
}

int cluster_plan_links(struct cluster_matrix *matrix, enum cluster_pattern pattern, uint32_t hub)
{
	uint32_t living[CLUSTER_HOSTS_MAX], count = 0;
	int error = 0;

	for (uint32_t host = 0; host < matrix->host_count; host++)
		if (!matrix->hosts[host].error)
			living[count++] = host;
	if (count < 2)
		return 0;
	if (pattern == CLUSTER_RING && count > 2)
		return plan_ring(matrix, living, count);
	if (pattern != CLUSTER_AGAINST_ONE)
		return plan_all_pairs(matrix, living, count);
	if (hub >= matrix->host_count || matrix->hosts[hub].error)
		hub = living[0];
	for (uint32_t i = 0; i < count && !error; i++)
		if (living[i] != hub)
			error = add_both_ways(matrix, hub, living[i]);
	return error;
}

int cluster_plan_cross_checks(struct cluster_matrix *matrix)
{
	uint32_t count = matrix->host_count, witness = 0;
	uint16_t partners[CLUSTER_HOSTS_MAX] = { 0 };
	bool is_suspect[CLUSTER_HOSTS_MAX] = { false };
	int error = 0;

	for (const struct cluster_link *link = matrix->links;
	     link < matrix->links + matrix->link_count; link++) {
		partners[link->from] += cluster_link_counts(matrix, link);
		is_suspect[link->from] |= link->is_outlier;
		is_suspect[link->to] |= link->is_outlier;
	}
	for (uint32_t host = 0; host < count; host++)
		for (uint32_t tried = 0; is_suspect[host] && partners[host] < PARTNERS_ENOUGH &&
					 tried < count && !error;
		     tried++) {
			witness = (witness + 1) % count;
			if (is_suspect[witness] || matrix->hosts[witness].error ||
			    cluster_link_at(matrix, host, witness))
				continue;
			error = add_both_ways(matrix, host, witness);
			partners[host]++;
		}
	return error;
}
