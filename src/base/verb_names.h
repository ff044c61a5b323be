/* The verbs that can fail, and the names of errors, for the settings and findings that use them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum verb_id {
	VERB_GET_DEVICE_LIST,
	VERB_OPEN_DEVICE,
	VERB_CLOSE_DEVICE,
	VERB_GET_ASYNC_EVENT,
	VERB_QUERY_DEVICE,
	VERB_QUERY_PORT,
	VERB_QUERY_GID,
	VERB_QUERY_GID_EX,
	VERB_QUERY_GID_TABLE,
	VERB_QUERY_PKEY,
	VERB_ALLOC_PD,
	VERB_DEALLOC_PD,
	VERB_OPEN_XRCD,
	VERB_CLOSE_XRCD,
	VERB_REG_MR,
	VERB_REREG_MR,
	VERB_DEREG_MR,
	VERB_ALLOC_MW,
	VERB_BIND_MW,
	VERB_DEALLOC_MW,
	VERB_CREATE_COMP_CHANNEL,
	VERB_DESTROY_COMP_CHANNEL,
	VERB_GET_CQ_EVENT,
	VERB_CREATE_CQ,
	VERB_RESIZE_CQ,
	VERB_REQ_NOTIFY_CQ,
	VERB_POLL_CQ,
	VERB_DESTROY_CQ,
	VERB_CREATE_SRQ,
	VERB_MODIFY_SRQ,
	VERB_QUERY_SRQ,
	VERB_POST_SRQ_RECV,
	VERB_DESTROY_SRQ,
	VERB_CREATE_QP,
	VERB_MODIFY_QP,
	VERB_QUERY_QP,
	VERB_POST_SEND,
	VERB_POST_RECV,
	VERB_ATTACH_MCAST,
	VERB_DETACH_MCAST,
	VERB_DESTROY_QP,
	VERB_CREATE_AH,
	VERB_DESTROY_AH,
	VERB_COUNT,
};

/* How a verb tells of an error. */
enum verb_failure { FAILS_WITH_ERRNO, FAILS_WITH_NULL, FAILS_WITH_MINUS_ONE, FAILS_NEGATED };

enum verb_object {
	OBJECT_NONE,
	OBJECT_CONTEXT,
	OBJECT_PD,
	OBJECT_XRCD,
	OBJECT_MR,
	OBJECT_MW,
	OBJECT_CHANNEL,
	OBJECT_CQ,
	OBJECT_SRQ,
	OBJECT_QP,
	OBJECT_AH,
};

enum verb_trait {
	VERB_ENDS = 1, /* the object that it takes */
	VERB_ASKS = 2, /* an error is one of its ordinary answers */
	VERB_SPINS = 4, /* how often it is called depends on timing */
};

struct verb {
	const char *name;
	const char *variants; /* other exports that count as it, each between spaces */
	uint8_t failure; /* enum verb_failure */
	uint8_t usual_error;
	uint8_t takes, makes; /* enum verb_object: its first argument, and its result */
	uint8_t traits;
};

extern const struct verb verbs[VERB_COUNT];

/* The verb that an exported function counts as, or VERB_COUNT. */
enum verb_id verb_find(const char *function);

/* By enum ibv_wc_status, without the prefix IBV_WC_. */
#define STATUS_COUNT 22
extern const char *const status_names[STATUS_COUNT];

/* "EINVAL", for the errors that verbs give; else NULL. */
#define ERROR_COUNT 128
const char *error_name(int error);
