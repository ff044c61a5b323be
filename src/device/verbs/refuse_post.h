/* The refusals of a post, kept out of its way. Each returns the errno. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct qp;
struct send_wqe;

int refuse_request(const struct qp *qp, uint32_t opcode) __attribute__((cold));
int refuse_long_list(size_t count, const char *field, uint32_t most) __attribute__((cold));
int refuse_inline(const struct qp *qp, const struct send_wqe *wqe, size_t more_bytes)
	__attribute__((cold));
int refuse_atomic_length(const struct send_wqe *wqe) __attribute__((cold));
int refuse_early_send(const struct qp *qp) __attribute__((cold));
int refuse_receive(const struct qp *qp) __attribute__((cold));
