/* A cluster's matrix on the page: its verdict, and its links as a map of colours. */
#pragma once
#include "perf/cluster/matrix.h"

/* The rules that the page's style needs for it. */
extern const char report_heat_map_style[];

/* `path` names its file, and may be NULL. */
void report_put_heat_map(FILE *page, const struct cluster_matrix *matrix, const char *path);
