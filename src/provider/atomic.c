/* Atomics. Every call comes down to operate(). */
#include "provider/provider.h"

_Static_assert((int)ADV_UINT128 == (int)FI_UINT128 && (int)ADV_ATOMIC_SWAP_MASKED == (int)FI_MSWAP,
	       "types and operations have libfabric's numbers");

/* Which of libfabric's three families of calls an operation comes through. */
enum family { PLAIN, FETCHING, COMPARING };

struct elements {
	const struct fi_ioc *list;
	size_t count;
};

#define NONE ((struct elements){ NULL, 0 })
#define SOME(memory, count) \
	((struct elements){ &(const struct fi_ioc){ (void *)(memory), count }, 1 })

/* The bytes of an element, or a negative errno. */
static int element_bytes(enum family family, enum fi_datatype type, enum fi_op op)
{
	if ((op >= FI_CSWAP) != (family == COMPARING) || (op == FI_ATOMIC_READ && family == PLAIN))
		return -FI_EOPNOTSUPP;
	return adv_atomic_bytes((enum adv_atomic_op)op, (enum adv_atomic_type)type);
}

/* Too many elements stay too many, and do not wrap around. */
static size_t bytes_of(size_t count, int element)
{
	return min_u64(count, ADV_ATOMIC_BYTES_MAX + 1) * (size_t)element;
}

static uint32_t to_bytes(struct iovec *iov, struct elements elements, int element)
{
	for (size_t i = 0; i < min_u64(elements.count, ADV_IOV_MAX); i++)
		iov[i] = (struct iovec){ elements.list[i].addr,
					 bytes_of(elements.list[i].count, element) };
	return list_count(elements.count);
}

static ssize_t operate(struct fid_ep *fid, enum family family, const struct fi_msg_atomic *msg,
		       struct elements compare, struct elements fetch, uint64_t flags)
{
	struct iovec operands[ADV_IOV_MAX], compared[ADV_IOV_MAX], fetched[ADV_IOV_MAX];
	int element = element_bytes(family, msg->datatype, msg->op), error = refusal(fid, flags);
	struct adv_span spans[ADV_IOV_MAX];
	struct adv_operation operation = {
		.iov = operands,
		.flags = transmit_flags(flags),
		.peer = peer_of(msg->addr),
		.span_count = list_count(msg->rma_iov_count),
		.spans = spans,
		.data = msg->data,
		.context = msg->context,
	};
	struct adv_atomic atomic = {
		.op = (enum adv_atomic_op)msg->op,
		.type = (enum adv_atomic_type)msg->datatype,
		.compare = compared,
		.fetch = fetched,
	};

	if (element < 0 || error)
		return error ?: element;
	if (msg->op != FI_ATOMIC_READ)
		operation.iov_count = to_bytes(
			operands, (struct elements){ msg->msg_iov, msg->iov_count }, element);
	atomic.compare_count = to_bytes(compared, compare, element);
	atomic.fetch_count = to_bytes(fetched, fetch, element);
	for (size_t i = 0; i < min_u64(msg->rma_iov_count, ADV_IOV_MAX); i++)
		spans[i] = (struct adv_span){ msg->rma_iov[i].addr,
					      bytes_of(msg->rma_iov[i].count, element),
					      msg->rma_iov[i].key };
	do
		error = adv_endpoint_atomic(endpoint_of(fid)->endpoint, &operation, &atomic);
	while (found_peer(fid, &operation, &error));
	return outcome(error);
}

/* All that the calls without a message struct have in common. */
struct target {
	fi_addr_t peer;
	uint64_t address, key;
	enum fi_datatype type;
	enum fi_op op;
	void *context;
};

static ssize_t operate_at(struct fid_ep *fid, enum family family, struct elements operands,
			  struct elements compare, struct elements fetch, struct target target,
			  uint64_t flags)
{
	const struct elements *counted = family == PLAIN ? &operands : &fetch;
	struct fi_rma_ioc span = { target.address, 0, target.key };

	for (size_t i = 0; i < counted->count; i++)
		span.count += counted->list[i].count;
	return operate(fid, family,
		       &(struct fi_msg_atomic){ operands.list, NULL, operands.count, target.peer,
						&span, 1, target.type, target.op, target.context,
						0 },
		       compare, fetch, flags);
}

#define TARGET_PARAMETERS \
	fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op
#define TARGET(context) ((struct target){ peer, address, key, type, op, context })

static ssize_t plain(struct fid_ep *fid, const void *operands, size_t count, UNUSED void *desc,
		     TARGET_PARAMETERS, void *context)
{
	return operate_at(fid, PLAIN, SOME(operands, count), NONE, NONE, TARGET(context),
			  default_flags(fid));
}

static ssize_t plain_list(struct fid_ep *fid, const struct fi_ioc *operands, UNUSED void **desc,
			  size_t count, TARGET_PARAMETERS, void *context)
{
	return operate_at(fid, PLAIN, (struct elements){ operands, count }, NONE, NONE,
			  TARGET(context), default_flags(fid));
}

static ssize_t plain_message(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return operate(fid, PLAIN, msg, NONE, NONE, given_flags(fid, flags));
}

static ssize_t plain_inject(struct fid_ep *fid, const void *operands, size_t count,
			    TARGET_PARAMETERS)
{
	return operate_at(fid, PLAIN, SOME(operands, count), NONE, NONE, TARGET(NULL), FI_INJECT);
}

static ssize_t fetching(struct fid_ep *fid, const void *operands, size_t count, UNUSED void *desc,
			void *fetch, UNUSED void *fetch_desc, TARGET_PARAMETERS, void *context)
{
	return operate_at(fid, FETCHING, SOME(operands, count), NONE, SOME(fetch, count),
			  TARGET(context), default_flags(fid));
}

static ssize_t fetching_list(struct fid_ep *fid, const struct fi_ioc *operands, UNUSED void **desc,
			     size_t count, struct fi_ioc *fetch, UNUSED void **fetch_desc,
			     size_t fetch_count, TARGET_PARAMETERS, void *context)
{
	return operate_at(fid, FETCHING, (struct elements){ operands, count }, NONE,
			  (struct elements){ fetch, fetch_count }, TARGET(context),
			  default_flags(fid));
}

static ssize_t fetching_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
				struct fi_ioc *fetch, UNUSED void **fetch_desc, size_t fetch_count,
				uint64_t flags)
{
	return operate(fid, FETCHING, msg, NONE, (struct elements){ fetch, fetch_count },
		       given_flags(fid, flags));
}

static ssize_t comparing(struct fid_ep *fid, const void *operands, size_t count, UNUSED void *desc,
			 const void *compare, UNUSED void *compare_desc, void *fetch,
			 UNUSED void *fetch_desc, TARGET_PARAMETERS, void *context)
{
	return operate_at(fid, COMPARING, SOME(operands, count), SOME(compare, count),
			  SOME(fetch, count), TARGET(context), default_flags(fid));
}

static ssize_t comparing_list(struct fid_ep *fid, const struct fi_ioc *operands, UNUSED void **desc,
			      size_t count, const struct fi_ioc *compare,
			      UNUSED void **compare_desc, size_t compare_count,
			      struct fi_ioc *fetch, UNUSED void **fetch_desc, size_t fetch_count,
			      TARGET_PARAMETERS, void *context)
{
	return operate_at(fid, COMPARING, (struct elements){ operands, count },
			  (struct elements){ compare, compare_count },
			  (struct elements){ fetch, fetch_count }, TARGET(context),
			  default_flags(fid));
}

static ssize_t comparing_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compare, UNUSED void **compare_desc,
				 size_t compare_count, struct fi_ioc *fetch,
				 UNUSED void **fetch_desc, size_t fetch_count, uint64_t flags)
{
	return operate(fid, COMPARING, msg, (struct elements){ compare, compare_count },
		       (struct elements){ fetch, fetch_count }, given_flags(fid, flags));
}

static int check(enum family family, enum fi_datatype type, enum fi_op op, size_t *count)
{
	int element = element_bytes(family, type, op);

	if (element < 0)
		return element;
	*count = ADV_ATOMIC_BYTES_MAX / (size_t)element;
	return 0;
}

static int check_plain(UNUSED struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		       size_t *count)
{
	return check(PLAIN, type, op, count);
}

static int check_fetching(UNUSED struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
			  size_t *count)
{
	return check(FETCHING, type, op, count);
}

static int check_comparing(UNUSED struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
			   size_t *count)
{
	return check(COMPARING, type, op, count);
}

int atomic_query(UNUSED struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags)
{
	enum family family = flags == FI_COMPARE_ATOMIC ? COMPARING : flags ? FETCHING : PLAIN;
	int error;

	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
	error = check(family, type, op, &attr->count);
	if (!error)
		attr->size = ADV_ATOMIC_BYTES_MAX / attr->count;
	return error;
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = plain,
	.writev = plain_list,
	.writemsg = plain_message,
	.inject = plain_inject,
	.readwrite = fetching,
	.readwritev = fetching_list,
	.readwritemsg = fetching_message,
	.compwrite = comparing,
	.compwritev = comparing_list,
	.compwritemsg = comparing_message,
	.writevalid = check_plain,
	.readwritevalid = check_fetching,
	.compwritevalid = check_comparing,
};
