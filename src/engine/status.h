/* What each completion status and fatal event means to a user. */
#pragma once
#include <infiniband/verbs.h>
#include <stdbool.h>

/* 0, or the negative errno that stands for `status`. */
int status_error(enum ibv_wc_status status);

/* Completes "usual causes: ...". */
const char *status_causes(enum ibv_wc_status status);

/* The same for an event that puts a QP into the error state; NULL for any other event. */
const char *fatal_event_causes(enum ibv_event_type type);

/* What a QP on RoCE had seen when a request failed. */
struct roce_history {
	bool datagram;
	bool answered; /* a request has succeeded, or librdmacm made the connection */
	uint32_t longest_bytes; /* of the requests that succeeded lately */
	uint32_t packet_bytes; /* the failed request's length, or the MTU if that is less */
};

/* As status_causes(), but tells the causes of silence apart by what got through before. */
const char *roce_causes(enum ibv_wc_status status, const struct roce_history *history);
