/*
 * Why a verb fails. A check that refuses a call says so here, in words that --check passes on, and
 * that otherwise cost nothing. The first three functions are hooks, which inspect/ fills.
 */
#pragma once
#include "base/check_spec.h"
#include "device/core/table.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Returns `error`. The text is a clause without a full stop. EOPNOTSUPP makes a note, since
 * programs ask for features in order to find out; any other error is the program's mistake.
 */
int refusal(int error, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));

/* As refusal(), for what a correct program may run into. */
int shortage(int error, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));

/* As refusal(), for what has a kind of finding to itself. */
int refusal_of_kind(enum finding_kind kind, int error, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Whether a size is over the device's limit, for which the verb gives EINVAL. */
static inline bool exceeds(const char *field, uint64_t value, uint64_t limit)
{
	return value > limit && shortage(EINVAL, "%s is %llu, and the device allows %llu", field,
					 (unsigned long long)value, (unsigned long long)limit);
}

/* The names of values, for such texts. */
const char *state_name(uint32_t state);
const char *type_name(uint32_t qp_type);
const char *opcode_name(uint32_t opcode);

struct flag_names {
	char text[320];
};

/* "IBV_QP_AV | IBV_QP_PORT", or "0". */
struct flag_names attribute_names(uint32_t mask);
struct flag_names access_names(uint32_t access);

/* The kernel looks an object up by its handle. */
static inline int refuse_handle(uint32_t handle)
{
	return refusal(ENOENT, "the object's handle has been overwritten with %#x", handle);
}

static inline int check_handle(const struct table *table, uint32_t handle, const void *object)
{
	return handle < table->capacity && table_get(table, handle) == object
		       ? 0
		       : refuse_handle(handle);
}
