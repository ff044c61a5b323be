/*
 * A complete checkpoint that has readers. It is not removed meanwhile, and its readers share one
 * check of it, step by step, so that N ranks agree and the disk is read once.
 */
#pragma once
#include "checkpoint/store/catalog.h"

struct reading;

/* `flags` are REQUEST_AT_MOST and REQUEST_AFRESH. Sets `identity` to the checkpoint's. */
int reading_take(struct catalog *catalog, const char *job, struct identity *identity,
		 uint16_t flags, struct reading **reading);
void reading_release(struct catalog *catalog, struct reading *reading);

int reading_directory(const struct reading *reading);

/* Checks a little more. Returns REPLY_COMPLETE, REPLY_WAIT or 0; or -EBADMSG for damage. */
int reading_verify(struct catalog *catalog, struct reading *reading);

/* These need the catalog's lock. */
bool reading_exists(struct catalog *catalog, const char *job, uint64_t number);
/* Its number is about to name another checkpoint. */
void reading_detach(struct catalog *catalog, const char *job, uint64_t number);
void reading_lift_ceiling(struct catalog *catalog, const char *job, uint64_t attempt);
