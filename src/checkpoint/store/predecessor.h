/*
 * The same rank of the job's latest checkpoint, from which a new one takes the blocks that have not
 * changed. They are found by their sums, under whatever name and offset.
 */
#pragma once
#include "checkpoint/store/catalog.h"

struct predecessor;

/* NULL if there is none, or it cannot be read. */
struct predecessor *predecessor_open(struct catalog *catalog, const char *job, uint32_t rank);
/* Ignores NULL. */
void predecessor_close(struct predecessor *predecessor);

/* Any thread. True if it has read into `data` what has the payload's length and sum. */
bool predecessor_read(const struct predecessor *predecessor, const struct payload *payload,
		      void *data);
