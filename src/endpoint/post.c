/* Checks the user's operations, and hands them to the protocol. */
#include "endpoint/domain.h"
#include "endpoint/protocol/arithmetic.h"
#include "endpoint/protocol/iov.h"

#define LENGTH_MAX (UINT64_C(1) << 47)
#define LEVEL_FLAGS (ADV_OP_TRANSMITTED | ADV_OP_DELIVERED)
#define READ_FLAGS (ADV_OP_QUIET | ADV_OP_MORE | ADV_OP_FENCE | LEVEL_FLAGS)
#define WRITE_FLAGS (READ_FLAGS | ADV_OP_DATA | ADV_OP_INJECT)
#define SEND_FLAGS (WRITE_FLAGS | ADV_OP_TAGGED)
#define PROBE_FLAGS (ADV_OP_PEEK | ADV_OP_CLAIM | ADV_OP_DISCARD)
#define RECEIVE_FLAGS (ADV_OP_TAGGED | ADV_OP_QUIET | ADV_OP_MORE | ADV_OP_MULTI | PROBE_FLAGS)

static inline int check_list(const struct iovec *iov, uint32_t count, uint64_t *length)
{
	if (likely(count == 1 && iov && iov->iov_base && iov->iov_len <= LENGTH_MAX)) {
		*length = iov->iov_len;
		return 0;
	}
	if (unlikely(count > ADV_IOV_MAX || (count && !iov)))
		return fail(-EINVAL, "a scatter list must be there, and have at most %d entries",
			    ADV_IOV_MAX);
	*length = 0;
	for (uint32_t i = 0; i < count; i++) {
		if (unlikely(!iov[i].iov_base && iov[i].iov_len))
			return fail(-EFAULT,
				    "entry %u of a scatter list has a length and no memory", i);
		if (unlikely(iov[i].iov_len > LENGTH_MAX))
			return fail(-EMSGSIZE,
				    "entry %u of a scatter list is longer than 2^47 bytes", i);
		*length += iov[i].iov_len;
	}
	return 0;
}

static inline int check(const struct adv_operation *operation, uint32_t flags, uint64_t *length)
{
	int error = check_list(operation->iov, operation->iov_count, length);

	if (unlikely(error))
		return error;
	if (unlikely(operation->flags & ~flags))
		return fail(-EINVAL, "the flags %#x have no meaning for this operation",
			    operation->flags & ~flags);
	if (unlikely(operation->flags & ADV_OP_INJECT && *length > ADV_INJECT_BYTES_MAX))
		return fail(-EMSGSIZE, "at most %d bytes can be injected; leave the flag out",
			    ADV_INJECT_BYTES_MAX);
	return 0;
}

/* The spans' length together. */
static int check_spans(const struct adv_operation *operation, uint64_t *length)
{
	if (operation->span_count > ADV_IOV_MAX || (operation->span_count && !operation->spans))
		return fail(-EINVAL, "the spans must be there, and at most %d", ADV_IOV_MAX);
	*length = 0;
	for (uint32_t i = 0; i < operation->span_count; i++)
		*length += min_u64(operation->spans[i].length, ADV_IOV_MAX * LENGTH_MAX + 1);
	return 0;
}

static int check_remote(const struct adv_operation *operation, uint32_t flags, uint64_t *length)
{
	uint64_t remote_length = 0;
	int error = check(operation, flags, length) ?: check_spans(operation, &remote_length);

	if (!error && remote_length != *length)
		return fail(-EINVAL,
			    "the spans have %llu bytes and the local memory %llu; make them equal",
			    (unsigned long long)remote_length, (unsigned long long)*length);
	return error;
}

/* On failure the lock is held all the same. */
static inline int enter(struct adv_endpoint *endpoint)
{
	domain_enter(endpoint->domain);
	if (likely(!endpoint->protocol.error))
		return 0;
	return fail(endpoint->protocol.error, "the endpoint has failed, so make a new one: %s",
		    endpoint->port.error_text);
}

static inline int leave(struct adv_endpoint *endpoint, int error)
{
	endpoint->domain->changed = true;
	/* A program that only tries again, and reads no queue, gets its room too. */
	if (unlikely(error == -EAGAIN))
		domain_poll(endpoint->domain);
	domain_leave(endpoint->domain);
	return error;
}

int adv_endpoint_send(struct adv_endpoint *endpoint, const struct adv_operation *operation)
{
	uint64_t length = 0;

	return check(operation, SEND_FLAGS, &length)
		       ?: leave(endpoint,
				enter(endpoint)
					?: protocol_send(&endpoint->protocol, operation, length));
}

static __attribute__((noinline)) int check_unusual_receive(const struct adv_operation *operation)
{
	uint32_t probe = operation->flags & PROBE_FLAGS;

	if (operation->flags & ADV_OP_MULTI && (probe || operation->iov_count != 1))
		return fail(-EINVAL,
			    "a multi-receive has exactly one buffer, and does not peek or claim");
	if (probe == ADV_OP_DISCARD || probe == PROBE_FLAGS)
		return fail(-EINVAL, "ADV_OP_DISCARD goes with either ADV_OP_PEEK or ADV_OP_CLAIM");
	return 0;
}

int adv_endpoint_receive(struct adv_endpoint *endpoint, const struct adv_operation *operation)
{
	uint64_t length = 0;
	int error = check(operation, RECEIVE_FLAGS, &length);

	if (unlikely(operation->flags & (ADV_OP_MULTI | PROBE_FLAGS)) && !error)
		error = check_unusual_receive(operation);
	if (unlikely(error))
		return error;
	error = enter(endpoint);
	/* A program that only peeks must see what has arrived. */
	if (unlikely(operation->flags & ADV_OP_PEEK) && !error)
		domain_poll(endpoint->domain);
	return leave(endpoint, error ?: protocol_receive(&endpoint->protocol, operation, length));
}

int adv_endpoint_cancel(struct adv_endpoint *endpoint, void *context)
{
	return leave(endpoint, enter(endpoint) ?: protocol_cancel(&endpoint->protocol, context));
}

int adv_endpoint_write(struct adv_endpoint *endpoint, const struct adv_operation *operation)
{
	uint64_t length = 0;

	return check_remote(operation, WRITE_FLAGS, &length)
		       ?: leave(endpoint,
				enter(endpoint)
					?: protocol_write(&endpoint->protocol, operation, length));
}

int adv_endpoint_read(struct adv_endpoint *endpoint, const struct adv_operation *operation)
{
	uint64_t length = 0;

	return check_remote(operation, READ_FLAGS, &length)
		       ?: leave(endpoint,
				enter(endpoint)
					?: protocol_read(&endpoint->protocol, operation, length));
}

int adv_atomic_bytes(enum adv_atomic_op op, enum adv_atomic_type type)
{
	return (int)arithmetic_bytes(op, type)
		       ?: fail(-EOPNOTSUPP, "atomic operation %u has no meaning for type %u", op,
			       type);
}

static int check_atomic(const struct adv_operation *operation, const struct adv_atomic *atomic,
			uint64_t *length)
{
	uint64_t operand_bytes = 0, compare_bytes = 0, fetch_bytes = 0;
	int element = adv_atomic_bytes(atomic->op, atomic->type), error;
	uint32_t inputs = arithmetic_inputs(atomic->op);

	if (element < 0)
		return element;
	if ((error = check(operation, WRITE_FLAGS, &operand_bytes)) ||
	    (error = check_spans(operation, length)) ||
	    (error = check_list(atomic->compare, atomic->compare_count, &compare_bytes)) ||
	    (error = check_list(atomic->fetch, atomic->fetch_count, &fetch_bytes)))
		return error;
	if (!*length || *length > ADV_ATOMIC_BYTES_MAX)
		return fail(-EMSGSIZE, "an atomic works on 1 to %d bytes", ADV_ATOMIC_BYTES_MAX);
	for (uint32_t i = 0; i < operation->span_count; i++)
		if (operation->spans[i].length % (uint32_t)element)
			return fail(-EINVAL, "each span must hold whole elements of %d bytes",
				    element);
	if ((inputs > 0 && operand_bytes != *length) || (inputs > 1 && compare_bytes != *length) ||
	    ((!inputs || atomic->fetch_count) && fetch_bytes != *length))
		return fail(-EINVAL,
			    "the operands, and the memory to compare and to fetch into, must "
			    "each be as long as the spans");
	return 0;
}

int adv_endpoint_atomic(struct adv_endpoint *endpoint, const struct adv_operation *operation,
			const struct adv_atomic *atomic)
{
	uint64_t length = 0;

	return check_atomic(operation, atomic, &length)
		       ?: leave(endpoint, enter(endpoint)
						  ?: protocol_atomic(&endpoint->protocol, operation,
								     atomic, length));
}
