/* The libfabric provider: each of its objects wraps one of <adverb/endpoint.h>, and translates. */
#pragma once
/* First, since libfabric defines container_of() too, unless it is there. */
#include "base/list.h"

#include <adverb/endpoint.h>
#include <errno.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "provider/name.h"

#define PROVIDER_NAME "adverb"
#define UNUSED __attribute__((unused))
#define ONE(memory, length) (&(const struct iovec){ (void *)(memory), length })

/* libfabric calls through its tables without looking, so every entry needs a function. */
ssize_t unsupported(void);
#define UNSUPPORTED ((void *)unsupported)
#define FID_OPS(on_close, on_bind, on_control)                                                 \
	{                                                                                      \
		.size = sizeof(struct fi_ops), .close = on_close, .bind = on_bind,             \
		.control = on_control, .ops_open = UNSUPPORTED, .tostr = NULL, .ops_set = NULL \
	}

#define TRANSMIT_FLAGS                                                           \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
	 FI_DELIVERY_COMPLETE)
#define RECEIVE_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* libfabric's flag for each kind of result. */
static const uint64_t sides[] = {
	[ADV_RESULT_SEND] = FI_SEND,
	[ADV_RESULT_RECEIVE] = FI_RECV,
	[ADV_RESULT_WRITE] = FI_WRITE,
	[ADV_RESULT_READ] = FI_READ,
	[ADV_RESULT_REMOTE_WRITE] = FI_REMOTE_WRITE,
	[ADV_RESULT_REMOTE_READ] = FI_REMOTE_READ,
};

/* The orders that take ADV_ENDPOINT_ORDERED, and so cost long writes their overlap. */
#define WRITE_ORDER \
	(FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW)

struct fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

struct domain {
	struct fid_domain fid;
	struct fabric *fabric;
	struct adv_device *device;
	struct adv_domain *domain;
	bool virtual_addresses, own_keys;
	bool sockets; /* addresses are `struct sockaddr_in` */
	atomic_uint users;
};

static inline size_t address_bytes(bool sockets)
{
	return sockets ? sizeof(struct sockaddr_in) : sizeof(struct adv_address);
}

/* An fi_addr_t is an index here, and the peer's number in each endpoint that is bound to it. */
struct av {
	struct fid_av fid;
	struct domain *domain;
	pthread_mutex_t lock;
	struct av_entry {
		struct adv_address address;
		struct sockaddr_in socket; /* as it was inserted, if it was one */
		bool used;
		bool named; /* `address` is a name, at which nobody has answered yet */
	} * entries;
	uint32_t count, capacity, first_free;
	struct list endpoints;
};

struct cq {
	struct fid_cq fid;
	struct domain *domain;
	struct adv_queue *queue;
	size_t entry_bytes;
	enum fi_wait_obj wait_object;
	atomic_bool emptied; /* by the last read; any thread writes it, as a hint */
	atomic_uint users;
};

struct counter {
	struct fid_cntr fid;
	struct domain *domain;
	struct adv_counter *counter;
	enum fi_wait_obj wait_object;
	atomic_uint users;
};

struct endpoint {
	struct fid_ep fid;
	struct adv_endpoint *endpoint; /* NULL until it is enabled */
	uint64_t transmit_flags, receive_flags; /* for the calls that take none */
	/* FI_COMPLETION, unless completion is selective. */
	uint64_t transmit_always, receive_always;
	bool directed, ordered;
	struct name source;
	size_t multi_receive_min_bytes;
	struct domain *domain;
	struct av *av;
	struct list av_node;
	struct cq *transmit_cq, *receive_cq;
	struct counter *counters[ADV_RESULT_REMOTE_READ + 1];
};

/* These log the text, or adv_last_error(), as libfabric's warning, and return `error`. */
__attribute__((cold)) int complain_of(const char *text, int error);
__attribute__((cold)) int complain(int error);

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info);
int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context);
int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context);
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context);
int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context);
int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);
int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context);
int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context);
int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags);

/* Tells a new endpoint all the addresses so far. */
int av_introduce(struct av *av, struct endpoint *endpoint, struct adv_endpoint *created);

/* Looks up a peer that was given by node and service. 0 if it can be tried again. */
int av_resolve(struct av *av, uint32_t number);

int try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
int poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid);

/* Whether there is an event to read. */
bool eq_is_ready(struct fid *fid);

/* FI_GETWAIT and FI_GETWAITOBJ, for an object whose descriptor `get_fd` gives. */
int wait_control(struct fid *fid, enum fi_wait_obj wait_object, int (*get_fd)(struct fid *fid),
		 int command, void *argument);

/* The wait object that a request for `wanted` gets, or -FI_ENOSYS. */
int wait_object_for(enum fi_wait_obj wanted);

/* Opens the device and the port that a domain's name stands for; NULL is the first. */
int domain_open_device(const char *name, struct adv_device **device);

/* Whether the environment allows lanes. */
bool lanes_wanted(void);

extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

static inline struct endpoint *endpoint_of(struct fid_ep *fid)
{
	return container_of(fid, struct endpoint, fid);
}

/* A number that is out of range stays so. */
static inline uint32_t peer_of(fi_addr_t address)
{
	return (uint32_t)min_u64(address, ADV_PEERS_MAX);
}

static inline uint32_t list_count(size_t count)
{
	return (uint32_t)min_u64(count, ADV_IOV_MAX + 1);
}

/* For libfabric a message is delivered once the peer has it, matched or not. */
static inline uint32_t transmit_flags(uint64_t flags)
{
	return (flags & FI_COMPLETION ? 0 : ADV_OP_QUIET) |
	       (flags & FI_INJECT ? ADV_OP_INJECT : 0) |
	       (flags & FI_REMOTE_CQ_DATA ? ADV_OP_DATA : 0) | (flags & FI_MORE ? ADV_OP_MORE : 0) |
	       (flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE) ? ADV_OP_TRANSMITTED : 0) |
	       (flags & FI_MATCH_COMPLETE ? ADV_OP_DELIVERED : 0) |
	       (flags & FI_FENCE ? ADV_OP_FENCE : 0);
}

static inline uint64_t default_flags(struct fid_ep *fid)
{
	return endpoint_of(fid)->transmit_flags | endpoint_of(fid)->transmit_always;
}

static inline uint64_t given_flags(struct fid_ep *fid, uint64_t flags)
{
	return flags | endpoint_of(fid)->transmit_always;
}

/* What keeps an operation with these flags from starting, or 0. */
static inline int refusal(struct fid_ep *fid, uint64_t flags)
{
	if (unlikely(flags & (FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE)))
		return -FI_EBADFLAGS;
	return likely(endpoint_of(fid)->endpoint) ? 0 : -FI_EOPBADSTATE;
}

/* libfabric lacks some of the errors that peers cause. */
static inline int error_of(int error)
{
	if (error == -ENOKEY || error == -ERANGE)
		return -FI_EACCES;
	return error == -EPROTO || error == -EPROTONOSUPPORT ? -FI_EREMOTEIO : error;
}

static inline ssize_t outcome(int error)
{
	return likely(!error) || error == -EAGAIN ? error : complain(error_of(error));
}

/* Whether the operation failed only because its peer had to be looked up, which is now done. */
static inline bool found_peer(struct fid_ep *fid, const struct adv_operation *operation, int *error)
{
	return unlikely(*error == -EDESTADDRREQ) &&
	       !(*error = av_resolve(endpoint_of(fid)->av, operation->peer));
}

static inline ssize_t submit(struct fid_ep *fid, uint64_t flags,
			     int (*call)(struct adv_endpoint *, const struct adv_operation *),
			     const struct adv_operation *operation)
{
	int error = refusal(fid, flags);

	if (unlikely(error))
		return error;
	do
		error = call(endpoint_of(fid)->endpoint, operation);
	while (found_peer(fid, operation, &error));
	return outcome(error);
}

/* libfabric's milliseconds, of which fewer than none mean for ever, as one turn of waiting. */
static inline uint64_t timeout_of(int milliseconds)
{
	return milliseconds < 0
		       ? ADV_TIMEOUT_MAX
		       : min_u64((uint64_t)milliseconds * ADV_MILLISECOND, ADV_TIMEOUT_MAX);
}
