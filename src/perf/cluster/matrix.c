/* Makes, grows and frees a matrix. */
#include "perf/cluster/matrix.h"

#include <stdlib.h>

#include "perf/error.h"

int cluster_make_matrix(struct cluster_matrix *matrix, uint32_t host_count)
{
	matrix->hosts = calloc(host_count + 1, sizeof(*matrix->hosts));
	matrix->places = calloc((size_t)host_count * host_count + 1, sizeof(*matrix->places));
	if (!matrix->hosts || !matrix->places)
		return fail_no_memory();
	matrix->host_count = host_count;
	return 0;
}

/* Room for one more. The capacity is the least power of two that holds `count`. */
static void *grow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : reallocarray(array, count ? 2 * count : 1, size);
}

int cluster_add_link(struct cluster_matrix *matrix, uint32_t from, uint32_t to)
{
	struct cluster_link *links = grow(matrix->links, matrix->link_count, sizeof(*links));

	if (!links)
		return fail_no_memory();
	matrix->links = links;
	links[matrix->link_count++] = (struct cluster_link){ from, to, .retransmissions = -1 };
	matrix->places[(size_t)from * matrix->host_count + to] = (uint32_t)matrix->link_count;
	return 0;
}

int cluster_add_finding(struct cluster_matrix *matrix, enum cluster_blame blame, uint32_t from,
			uint32_t to, char *text)
{
	struct cluster_finding *findings =
		text ? grow(matrix->findings, matrix->finding_count, sizeof(*findings)) : NULL;

	if (!findings) {
		free(text);
		return fail_no_memory();
	}
	matrix->findings = findings;
	findings[matrix->finding_count++] = (struct cluster_finding){ blame, from, to, text };
	return 0;
}

void cluster_clear_findings(struct cluster_matrix *matrix)
{
	while (matrix->finding_count)
		free(matrix->findings[--matrix->finding_count].text);
}

void cluster_free_matrix(struct cluster_matrix *matrix)
{
	for (uint32_t i = 0; i < matrix->host_count; i++) {
		free(matrix->hosts[i].name);
		free(matrix->hosts[i].node);
		free(matrix->hosts[i].device);
		free(matrix->hosts[i].error);
	}
	for (size_t i = 0; i < matrix->link_count; i++)
		free(matrix->links[i].error);
	cluster_clear_findings(matrix);
	free(matrix->findings);
	free(matrix->places);
	free(matrix->links);
	free(matrix->hosts);
	free(matrix->device);
	free(matrix->test);
	json_decref(matrix->parameters);
}
