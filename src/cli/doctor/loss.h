/* Counting the datagrams that a path loses, between two doctors that have a connection. */
#pragma once
#include <adverb/engine.h>

/* Reports the result, whatever it is. */
void examine_loss(struct adv_engine *engine, struct adv_qp *connection, uint64_t timeout_ns);

/* The listener's part. Returns 0 if the test ran to its end. */
int answer_loss(struct adv_engine *engine, struct adv_qp *connection, uint64_t timeout_ns);
