/* What one side of a test is asked to do. One table gives the options, the help and the checks. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PERF_NAME_BYTES 64
#define PERF_TEXT_BYTES 1024
#define PERF_THREADS_MAX 64
#define PERF_REPEATS_MAX 1000

/* qperf's come first, in the order in which it prints them. */
enum perf_parameter {
	PERF_ACCESS_RECV,
	PERF_AFFINITY,
	PERF_ALT_PORT,
	PERF_FLIP,
	PERF_ID,
	PERF_MSG_SIZE,
	PERF_MTU_SIZE,
	PERF_NO_MSGS,
	PERF_POLL_MODE,
	PERF_PORT,
	PERF_RD_ATOMIC,
	PERF_SERVICE_LEVEL,
	PERF_SOCK_BUF_SIZE,
	PERF_SRC_PATH_BITS,
	PERF_STATIC_RATE,
	PERF_TIME,
	PERF_TIMEOUT,
	PERF_USE_CM,
	PERF_QPERF_PARAMETERS,
	PERF_GID = PERF_QPERF_PARAMETERS,
	PERF_TRAFFIC_CLASS,
	PERF_DEPTH,
	PERF_INLINE,
	PERF_MEMORY,
	PERF_IMMEDIATE,
	PERF_MIGRATE,
	PERF_QPS,
	PERF_THREADS,
	PERF_WARM_UP,
	PERF_REPEAT,
	PERF_VERIFY,
	PERF_LOAD,
	PERF_LOAD_SIZE,
	PERF_PARAMETERS
};

#define PERF_BIT(parameter) (UINT64_C(1) << (parameter))

/* Zero, or an empty text, stands for the default unless `given` says otherwise. */
struct perf_parameters {
	uint64_t given; /* a PERF_BIT for each that was set */
	uint64_t access_recv, affinity, alt_port, flip, msg_size, mtu_size, no_msgs, poll_mode;
	uint64_t port, rd_atomic, service_level, sock_buf_size, src_path_bits;
	uint64_t time_ns, timeout_ns, use_cm;
	uint64_t traffic_class, depth, inline_bytes, immediate, migrate, qps, threads;
	uint64_t warm_up_ns, repeat, verify, load_size;
	char id[PERF_NAME_BYTES], static_rate[PERF_NAME_BYTES], gid[PERF_NAME_BYTES];
	char memory[PERF_NAME_BYTES], load[PERF_NAME_BYTES];
};

enum perf_kind {
	PERF_KIND_FLAG, /* takes no value */
	PERF_KIND_SWITCH, /* 0 or 1; its short option also has a form that ends in 1 */
	PERF_KIND_COUNT,
	PERF_KIND_SIZE,
	PERF_KIND_TIME,
	PERF_KIND_TEXT,
};

enum perf_parameter_flags {
	PERF_SIDED = 1 << 0, /* it has local and remote forms */
	PERF_NEEDS_ADVERB = 1 << 1, /* above `minimum`, a stock server cannot do it */
};

struct perf_parameter_row {
	const char *key; /* in the output and on the wire */
	const char *option, *short_option; /* without dashes; the second may be NULL */
	enum perf_kind kind;
	unsigned int flags;
	size_t offset;
	uint64_t minimum, maximum;
	const char *placeholder, *help;
	const char *expected; /* completes "must be ..." */
	bool (*accepts)(const struct perf_parameters *parameters);
};

extern const struct perf_parameter_row perf_parameter_rows[PERF_PARAMETERS];

static inline bool perf_is_given(const struct perf_parameters *parameters, enum perf_parameter id)
{
	return parameters->given & PERF_BIT(id);
}

/* 0 for a text. */
uint64_t perf_parameter_number(const struct perf_parameters *parameters, enum perf_parameter id);
/* NULL for a number. */
const char *perf_parameter_text(const struct perf_parameters *parameters, enum perf_parameter id);

/* These return false if the value is not as the row expects; discard the parameters then. */
bool perf_parameter_set_number(struct perf_parameters *parameters, enum perf_parameter id,
			       uint64_t value);
bool perf_parameter_set_text(struct perf_parameters *parameters, enum perf_parameter id,
			     const char *text);
bool perf_parameter_parse(struct perf_parameters *parameters, enum perf_parameter id,
			  const char *text);

/* Splits `id` into a device, which may be empty, and a port, which is 0 if it names none. */
bool perf_split_id(const char *id, char device[PERF_NAME_BYTES], uint32_t *port);
/* The enum ibv_rate with this name, or -1. */
int perf_static_rate(const char *name);
