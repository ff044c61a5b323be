/*
 * The reliable endpoint: messages, tags, remote memory and atomics, to any number of peers, with no
 * connections to manage.
 *
 * Any thread may call any function here, except on an object that another is destroying. Reading or
 * waiting for a queue or a counter moves the whole domain's traffic. While no thread does, one of
 * the domain's own stands in, so peers are answered while the program computes.
 */
#ifndef ADVERB_ENDPOINT_H
#define ADVERB_ENDPOINT_H

#include <adverb/engine.h>
#include <sys/uio.h>

struct adv_domain;
struct adv_queue;
struct adv_counter;
struct adv_region;
struct adv_endpoint;

#define ADV_IOV_MAX 4 /* entries in a scatter list, local or remote */
#define ADV_INJECT_BYTES_MAX 4096
#define ADV_ATOMIC_BYTES_MAX 256
#define ADV_PEERS_MAX (1U << 22)
/* In a receive: any sender. In a result: a sender to which you have given no number. */
#define ADV_ANY_PEER UINT32_MAX

/* ---- Domains: what endpoints, queues, counters and regions are made in ---- */

struct adv_domain_options {
	size_t size;
	struct adv_device *device; /* default: the domain opens one with default options */
	uint64_t spin_ns; /* how long a wait spins before it sleeps; default 100 us */
};

/* Makes an engine, and starts a thread that blocks all signals. */
ADV_API ADV_MUST_CHECK int adv_domain_create(const struct adv_domain_options *options,
					     struct adv_domain **domain);

/* -EBUSY, and nothing is freed, while anything that was made in it exists. Ignores NULL. */
ADV_API int adv_domain_destroy(struct adv_domain *domain);

/*
 * Has the domain's thread stand in now, and not when it notices, up to 8 ms later. Call it before
 * you sleep on a descriptor from adv_queue_fd(), or leave peers to work on your regions.
 */
ADV_API void adv_domain_hand_over(struct adv_domain *domain);

/* ---- Results ---- */

/* What a result reports, and what a counter counts. */
enum adv_result_kind {
	ADV_RESULT_SEND,
	ADV_RESULT_RECEIVE,
	ADV_RESULT_WRITE, /* also an atomic that fetches nothing */
	ADV_RESULT_READ, /* also an atomic that fetches */
	ADV_RESULT_REMOTE_WRITE, /* a peer's; it makes a result only if it carries data */
	ADV_RESULT_REMOTE_READ, /* only counted */
};

enum adv_operation_flags {
	ADV_OP_TAGGED = 1 << 0, /* tagged and plain messages never match each other */
	ADV_OP_DATA = 1 << 1, /* `data` goes into the peer's result */
	ADV_OP_QUIET = 1 << 2, /* no result unless it fails; counters count it all the same */
	ADV_OP_INJECT = 1 << 3, /* the bytes are copied, and are yours again on return */
	ADV_OP_MORE = 1 << 4, /* more follows: this may wait for the next call, to go with it */
	/* A send is reported when its memory is yours again, or with one of these, later: */
	ADV_OP_TRANSMITTED = 1 << 5, /* when the peer's endpoint has all of it */
	ADV_OP_DELIVERED = 1 << 6, /* when it lies in the buffer of a matching receive */
	/*
	 * A receive whose one buffer takes message after message, until less than
	 * `min_bytes` is left. In a result: the buffer is yours again.
	 */
	ADV_OP_MULTI = 1 << 7,
	/* Report the first waiting message that matches, and leave it; else fail with -ENOMSG. */
	ADV_OP_PEEK = 1 << 8,
	/* With PEEK: set it aside. Without: receive the one that was set aside for `context`. */
	ADV_OP_CLAIM = 1 << 9,
	ADV_OP_DISCARD = 1 << 10, /* with PEEK or CLAIM: drop the message */
	ADV_OP_ATOMIC = 1 << 11, /* in results only */
	/* This, and all after it, starts only when all before it to that peer have been reported.
	 */
	ADV_OP_FENCE = 1 << 12,
};

/* One cache line, for good: a release with more to report adds flags, or another way to read. */
struct adv_result {
	void *context; /* NULL if it is about no operation of yours */
	void *buffer; /* where a received message starts */
	uint64_t length; /* the bytes that were moved; for a peek, the message's */
	uint64_t lost_bytes; /* with -EMSGSIZE: what did not fit into the receive */
	uint64_t tag;
	uint64_t data;
	uint32_t peer;
	uint32_t flags; /* ADV_OP_TAGGED, _DATA, _MULTI and _ATOMIC */
	enum adv_result_kind kind;
	int error; /* 0, or a negative errno; see adv_result_explain() */
};

/* What a result's `error` means for an endpoint, and its usual cure. */
ADV_API const char *adv_result_explain(int error);

/* Makes a queue of results. It grows as needed and never overflows. */
ADV_API ADV_MUST_CHECK int adv_queue_create(struct adv_domain *domain, struct adv_queue **queue);

/* -EBUSY while an endpoint uses it. Ignores NULL. */
ADV_API int adv_queue_destroy(struct adv_queue *queue);

/*
 * Takes up to `count` successful results, and returns how many. -EIO if the next one is a failure,
 * which adv_queue_read_failure() takes. With a time-out of 0 it polls once and may return 0. With
 * any other it waits for a result: -ETIMEDOUT, or -EINTR after adv_queue_wake() or a signal.
 */
ADV_API ADV_MUST_CHECK int adv_queue_read(struct adv_queue *queue, struct adv_result *results,
					  uint32_t count, uint64_t timeout_ns);

/* Polls once, and returns how many results the queue holds. */
ADV_API uint32_t adv_queue_count(struct adv_queue *queue);

/* Takes the next result if it is a failure; else -EAGAIN. */
ADV_API ADV_MUST_CHECK int adv_queue_read_failure(struct adv_queue *queue,
						  struct adv_result *result);

/* Ends the waits of all threads that wait for this queue, or else the next wait. */
ADV_API void adv_queue_wake(struct adv_queue *queue);

/* A descriptor that is readable while the queue holds a result. Do not read or close it. */
ADV_API ADV_MUST_CHECK int adv_queue_fd(struct adv_queue *queue);

struct adv_counts {
	uint64_t successes;
	uint64_t failures;
};

/* Makes a counter of operations, at zero. */
ADV_API ADV_MUST_CHECK int adv_counter_create(struct adv_domain *domain,
					      struct adv_counter **counter);

/* -EBUSY while an endpoint or a region uses it. Ignores NULL. */
ADV_API int adv_counter_destroy(struct adv_counter *counter);

/* Polls once, and returns the counts. */
ADV_API struct adv_counts adv_counter_read(struct adv_counter *counter);

/* A descriptor that is readable while the counts differ from those last read or waited for. */
ADV_API ADV_MUST_CHECK int adv_counter_fd(struct adv_counter *counter);

enum adv_counter_change {
	ADV_ADD_SUCCESSES,
	ADV_SET_SUCCESSES,
	ADV_ADD_FAILURES,
	ADV_SET_FAILURES
};

/* Changes one of the counts, and wakes the threads that this concerns. */
ADV_API int adv_counter_change(struct adv_counter *counter, enum adv_counter_change change,
			       uint64_t value);

/*
 * Waits until there are at least `successes`. -EIO if the failures change meanwhile, or have since
 * they were last read or waited for; -ETIMEDOUT; -EINTR after a signal.
 */
ADV_API ADV_MUST_CHECK int adv_counter_wait(struct adv_counter *counter, uint64_t successes,
					    uint64_t timeout_ns);

/* ---- Regions: memory that peers may reach through any endpoint of the domain ---- */

enum adv_region_flags {
	ADV_REGION_READ = 1 << 0,
	ADV_REGION_WRITE = 1 << 1, /* an atomic needs this to change, and READ to fetch */
	ADV_REGION_OWN_KEY = 1 << 2, /* use `key`, and not a random one */
};

struct adv_region_options {
	size_t size;
	void *memory; /* must stay mapped, and be writable if peers may write */
	uint64_t length;
	uint64_t address; /* by which peers name its first byte; default 0 */
	uint64_t key;
	uint64_t flags; /* enum adv_region_flags */
	struct adv_counter *writes; /* counts peers' writes and atomics here; optional */
};

/* Opens memory to peers that know its key. It pins nothing. -EEXIST if the key is in use. */
ADV_API ADV_MUST_CHECK int adv_region_create(struct adv_domain *domain,
					     const struct adv_region_options *options,
					     struct adv_region **region);

/* What peers must be told. */
ADV_API uint64_t adv_region_key(const struct adv_region *region);

/* After this no peer touches the memory; what was under way fails with -EACCES. Ignores NULL. */
ADV_API void adv_region_destroy(struct adv_region *region);

/* ---- Endpoints ---- */

enum adv_endpoint_flags {
	ADV_ENDPOINT_NO_LANES = 1 << 0, /* use datagrams alone, and register no memory of yours */
	/* What follows a write to the same peer takes effect after it, however long the write. */
	ADV_ENDPOINT_ORDERED = 1 << 1,
	/*
	 * The time-out stands still while a peer's process exists and is stopped. To learn that
	 * takes the flag at both ends, each of which then listens on a TCP port.
	 */
	ADV_ENDPOINT_AWAIT_STOPPED = 1 << 2,
	/*
	 * The loss of a message that was reported as sent, or the failure of a quiet operation with
	 * no context, makes no result: the next operation to that peer returns the error instead.
	 */
	ADV_ENDPOINT_DEFER_LOSSES = 1 << 3,
	/* A `port` of 0 stands for a free one, which adv_endpoint_query() gives. */
	ADV_ENDPOINT_ANY_PORT = 1 << 4,
};

struct adv_endpoint_options {
	size_t size;
	/* For sends, writes, reads and atomics. Without a queue, outcomes are only counted. */
	struct adv_queue *send_queue;
	struct adv_queue *receive_queue; /* for receives, and peers' writes that carry data */
	struct adv_counter *counters[ADV_RESULT_REMOTE_READ + 1]; /* by enum adv_result_kind */
	/* How long a peer may be silent; default 30 s times ADVERB_TIMEOUT_SCALE; at least 10 ms.
	 */
	uint64_t peer_timeout_ns;
	/* Past so many bytes of unmatched messages, senders keep theirs; default 64 MiB. */
	uint64_t unexpected_bytes;
	uint32_t lanes; /* RC QPs for bulk and for rings; default 64; at most 4096 */
	uint32_t flags; /* enum adv_endpoint_flags */
	const char *host; /* of this machine, to listen on; default: every address */
	uint64_t port; /* a TCP port, at which anybody may adv_endpoint_look_up() the address */
};

struct adv_endpoint_info {
	size_t size; /* set by the caller, as in options */
	uint64_t peers; /* of which anything is kept */
	uint64_t active_peers; /* those with recent traffic */
	uint64_t lanes;
	uint64_t lane_bytes; /* sent through lanes so far */
	uint64_t unexpected_bytes; /* held now, bookkeeping included */
	uint64_t early_bytes; /* packets held now, until those before them are taken */
	uint64_t packets_sent;
	uint64_t packets_resent;
	uint64_t packets_refused; /* damaged, or from an earlier life of either end */
	uint32_t ipv4; /* where it listens, in network order; 0 if no address leads outward */
	uint32_t port; /* 0 if it does not listen */
	uint64_t ring_packets; /* those of `packets_sent` that went into a peer's ring */
};

/* Makes an endpoint, with one UD QP. */
ADV_API ADV_MUST_CHECK int adv_endpoint_create(struct adv_domain *domain,
					       const struct adv_endpoint_options *options,
					       struct adv_endpoint **endpoint);

/*
 * Waits up to two seconds for peers to acknowledge what was reported as sent, then drops all that
 * is outstanding, without results. -ETIMEDOUT if some did not; the endpoint is gone even so.
 */
ADV_API int adv_endpoint_destroy(struct adv_endpoint *endpoint);

/* The address to give to peers. */
ADV_API void adv_endpoint_address(const struct adv_endpoint *endpoint, struct adv_address *address);

/*
 * Asks for the address of the endpoint that was given that `port`. A refusal is retried until the
 * time-out, so it may start later.
 */
ADV_API ADV_MUST_CHECK int adv_endpoint_look_up(const char *host, uint16_t port,
						struct adv_address *address, uint64_t timeout_ns);

/* Fills `info`. */
ADV_API int adv_endpoint_query(struct adv_endpoint *endpoint, struct adv_endpoint_info *info);

/*
 * Gives the endpoint at `address` a number of your choice below ADV_PEERS_MAX, such as its rank. It
 * sends nothing, and a peer need not know you to receive from you. NULL frees the number; what is
 * outstanding goes on. -EPROTO if the address is damaged, or of another kind of network.
 */
ADV_API ADV_MUST_CHECK int adv_endpoint_set_peer(struct adv_endpoint *endpoint, uint32_t peer,
						 const struct adv_address *address);

/* ---- Operations ---- */

/* A range in a peer's region. */
struct adv_span {
	uint64_t address;
	uint64_t length;
	uint64_t key;
};

/* Fields that are added to this struct will be read only under a new flag. */
struct adv_operation {
	const struct iovec *iov; /* any memory; leave it alone until the operation is reported */
	uint32_t iov_count;
	uint32_t flags; /* enum adv_operation_flags */
	uint32_t peer;
	uint32_t span_count;
	const struct adv_span *spans; /* for remote memory; together as long as `iov` */
	uint64_t tag;
	uint64_t ignore; /* bits of the tag that a receive does not compare */
	uint64_t data;
	uint64_t min_bytes; /* with ADV_OP_MULTI; default 64 */
	void *context; /* comes back in the result */
};

/*
 * Each of these copies the struct and its lists. One that returns 0 is reported exactly once; one
 * that fails has done nothing. -EAGAIN is back-pressure: read the queues, and try again.
 */

/* Messages to one peer are matched in the order in which they were sent, whatever their size. */
ADV_API ADV_MUST_CHECK int adv_endpoint_send(struct adv_endpoint *endpoint,
					     const struct adv_operation *operation);

/* Takes the oldest message that matches. A message takes the oldest receive that matches. */
ADV_API ADV_MUST_CHECK int adv_endpoint_receive(struct adv_endpoint *endpoint,
						const struct adv_operation *operation);

/* Ends the oldest unmatched receive with that context, with -ECANCELED. -ENOENT if none. */
ADV_API int adv_endpoint_cancel(struct adv_endpoint *endpoint, void *context);

/* Reported when the bytes lie in the peer's memory, or when the peer has refused them. */
ADV_API ADV_MUST_CHECK int adv_endpoint_write(struct adv_endpoint *endpoint,
					      const struct adv_operation *operation);

/* Copies the spans into `iov`. */
ADV_API ADV_MUST_CHECK int adv_endpoint_read(struct adv_endpoint *endpoint,
					     const struct adv_operation *operation);

enum adv_atomic_type {
	ADV_INT8,
	ADV_UINT8,
	ADV_INT16,
	ADV_UINT16,
	ADV_INT32,
	ADV_UINT32,
	ADV_INT64,
	ADV_UINT64,
	ADV_FLOAT,
	ADV_DOUBLE,
	ADV_FLOAT_COMPLEX,
	ADV_DOUBLE_COMPLEX,
	ADV_LONG_DOUBLE,
	ADV_LONG_DOUBLE_COMPLEX,
	ADV_INT128,
	ADV_UINT128,
};

enum adv_atomic_op {
	ADV_ATOMIC_MIN,
	ADV_ATOMIC_MAX,
	ADV_ATOMIC_SUM,
	ADV_ATOMIC_PRODUCT,
	ADV_ATOMIC_LOGICAL_OR,
	ADV_ATOMIC_LOGICAL_AND,
	ADV_ATOMIC_OR,
	ADV_ATOMIC_AND,
	ADV_ATOMIC_LOGICAL_XOR,
	ADV_ATOMIC_XOR,
	ADV_ATOMIC_READ, /* takes no operands */
	ADV_ATOMIC_WRITE,
	/* These store the operand if `compare` stands in that relation to the target. */
	ADV_ATOMIC_SWAP_IF_EQUAL,
	ADV_ATOMIC_SWAP_IF_UNEQUAL,
	ADV_ATOMIC_SWAP_IF_LESS_OR_EQUAL,
	ADV_ATOMIC_SWAP_IF_LESS,
	ADV_ATOMIC_SWAP_IF_GREATER_OR_EQUAL,
	ADV_ATOMIC_SWAP_IF_GREATER,
	ADV_ATOMIC_SWAP_MASKED, /* stores those bits of the operand that are set in `compare` */
};

struct adv_atomic {
	enum adv_atomic_op op;
	enum adv_atomic_type type;
	const struct iovec *compare; /* for the swaps */
	const struct iovec *fetch; /* receives the values from before; optional but for a READ */
	uint32_t compare_count;
	uint32_t fetch_count;
};

/* The bytes of one element, or -EOPNOTSUPP if `op` has no meaning for that type. */
ADV_API int adv_atomic_bytes(enum adv_atomic_op op, enum adv_atomic_type type);

/*
 * Applies the operands in `iov` to the elements in the spans, exactly once, each element
 * atomically. Operands and `compare` are copied at once.
 */
ADV_API ADV_MUST_CHECK int adv_endpoint_atomic(struct adv_endpoint *endpoint,
					       const struct adv_operation *operation,
					       const struct adv_atomic *atomic);

#endif
