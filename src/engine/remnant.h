/*
 * QPs that were on an SRQ, and have been closed. Such a QP may be halfway through a receive, which
 * comes back as a flush, and which some cards forget if the QP is destroyed first. The last-WQE
 * event says when that is over, but many cards never give it. So nobody waits for the event: the
 * QP stays, in the error state, for as long as a flush could take.
 */
#pragma once
#include <adverb/engine.h>
#include <stdbool.h>

/* A flush takes a device microseconds. One that has not come by then is not coming. */
#define FLUSH_TIMEOUT_NS ADV_SECOND

/* Takes the QP over, and destroys it later. */
void remnant_add(struct adv_engine *engine, struct ibv_qp *verbs);

/* Whether the engine keeps a QP of that number. Hold the device's lock. */
bool remnant_exists(const struct adv_engine *engine, uint32_t qp_number);

/* Destroys those whose time is up at `now_ns`. The engine has been entered. */
void remnants_expire(struct adv_engine *engine, uint64_t now_ns);
