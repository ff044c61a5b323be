/*
 * The completion engine: it polls, waits, signals, refills and cleans up, and calls your handlers.
 *
 * An engine, and all that is made on it, belongs to one thread at a time. Other threads may call
 * only adv_engine_wake(), adv_engine_call() and the functions of <adverb/pool.h>.
 *
 * Handlers run on the owner's thread, inside a call that polls, waits, closes or resets. A handler
 * may post, start timers, and create, connect, reset or close any QP, its own too. It may not poll,
 * wait, or destroy a CQ or the engine: those calls return -EDEADLK.
 *
 * Structs that the library passes to you may gain fields at their end.
 */
#ifndef ADVERB_ENGINE_H
#define ADVERB_ENGINE_H

#include <adverb/pool.h>
#include <adverb/socket.h>
#include <poll.h>

struct adv_engine;
struct adv_cq;
struct adv_srq;
struct adv_qp;
struct adv_peer;
struct adv_timer;

/* ---- Engines ---- */

enum adv_wait {
	ADV_WAIT_ADAPTIVE, /* spin for `spin_ns`, then sleep until an event */
	ADV_WAIT_SPIN,
	ADV_WAIT_SLEEP, /* sleep for `sleep_ns` between polls */
	ADV_WAIT_EVENT,
};

/* An asynchronous event, already acknowledged. */
struct adv_event {
	enum ibv_event_type type;
	uint32_t port; /* for a port's event, else 0 */
	/* The object that it concerns, if that is this engine's; the others are NULL. */
	struct adv_qp *qp;
	struct adv_cq *cq;
	struct adv_srq *srq;
};

struct adv_engine_options {
	size_t size;
	struct adv_device *device; /* default: the engine opens one with default options */
	struct adv_pool *pool; /* for queues that name none; default: one with default options */
	/* Called after each pass that did something, before that pass's sends are posted. */
	void (*on_batch_end)(void *context);
	/* The engine has acted on the event already: a fatal one also fails its QPs. */
	void (*on_event)(void *context, const struct adv_event *event);
	void *context;
	enum adv_wait wait;
	uint32_t budget; /* completions from one CQ in one pass; default 32, at most 1024 */
	uint64_t spin_ns; /* default 100 us */
	uint64_t sleep_ns; /* default 100 us */
	/*
	 * If set, a thread looks in at this interval. When the owner has not polled meanwhile, it
	 * takes up to `progress_budget` completions (default 256) from each CQ, keeps them for the
	 * owner, and refills the receive queues. It calls no handler.
	 */
	uint64_t progress_interval_ns;
	uint64_t progress_budget;
};

/* Makes an engine, which the calling thread owns. */
ADV_API ADV_MUST_CHECK int adv_engine_create(const struct adv_engine_options *options,
					     struct adv_engine **engine);

/*
 * Runs the queued calls, then closes every QP, SRQ, CQ, peer and timer of the engine. If you still
 * hold a buffer of a pool, or a region on a device, that the engine made, that pool or device is
 * left behind and the result is -EBUSY; the engine is gone even so. Ignores NULL.
 */
ADV_API int adv_engine_destroy(struct adv_engine *engine);

/* The device that it was given, or opened. */
ADV_API struct adv_device *adv_engine_device(const struct adv_engine *engine);

/*
 * One pass, without blocking. Returns how many completions, timers, calls and events it handled,
 * or an error that no handler took, such as the failure of a QP without on_error. Each such error
 * is returned once, and the engine stays usable.
 */
ADV_API ADV_MUST_CHECK int adv_engine_poll(struct adv_engine *engine);

/*
 * As adv_engine_poll(), but waits by the engine's policy until there is something to handle.
 * -ETIMEDOUT if there was nothing, -EINTR if a signal's handler ended the sleep.
 */
ADV_API ADV_MUST_CHECK int adv_engine_wait(struct adv_engine *engine, uint64_t timeout_ns);

/*
 * A descriptor for your own poll, epoll or libuv loop. It is readable whenever the engine has work,
 * timers included. Watch it level-triggered, call adv_engine_poll() once each time, and do not read
 * or close it. From this call on, adv_engine_poll() arms the CQs and so makes system calls.
 */
ADV_API ADV_MUST_CHECK int adv_engine_fd(struct adv_engine *engine);

/*
 * For a loop of your own that spins: up to `passes` passes, until one handles something. It reads
 * no clock, so call adv_engine_poll() now and then for the timers and the device's events. Returns
 * as that does, but leaves the refill of receive queues to the next pass, so that your reply goes
 * first. Not for an engine whose adv_engine_fd() is in use.
 */
ADV_API ADV_MUST_CHECK int adv_engine_spin(struct adv_engine *engine, uint32_t passes);

/*
 * A sleep in two halves, between which other threads may own the engine, say under your lock. The
 * first half arms the CQs, lowers `*timeout_ns` as need be, and returns how many `fds` to poll; 0
 * if there was work after all. Four suffice unless CQs were adopted; else -ENOSPC. After polling
 * any, pass them to the second half, and then poll the engine.
 */
ADV_API ADV_MUST_CHECK int adv_engine_begin_sleep(struct adv_engine *engine, struct pollfd *fds,
						  uint32_t room, uint64_t *timeout_ns);

/* The second half of adv_engine_begin_sleep(). No CQ may be adopted or destroyed between the two.
 */
ADV_API ADV_MUST_CHECK int adv_engine_end_sleep(struct adv_engine *engine,
						const struct pollfd *fds);

/* Makes the current or next adv_engine_wait() return. Any thread, or a signal's handler. */
ADV_API void adv_engine_wake(struct adv_engine *engine);

/*
 * Has the owner call `function` as a handler, once, in the order of queueing. Any thread. -EAGAIN
 * while 1024 calls are queued.
 */
ADV_API ADV_MUST_CHECK int adv_engine_call(struct adv_engine *engine,
					   void (*function)(void *context), void *context);

/* ---- Timers ---- */

/* Makes a stopped timer. Starting and stopping it allocates nothing. */
ADV_API ADV_MUST_CHECK int adv_timer_create(struct adv_engine *engine,
					    void (*on_expiry)(void *context), void *context,
					    struct adv_timer **timer);

/*
 * Starts or restarts it: it expires after `delay_ns`, and then every `period_ns` unless that is 0.
 * Periods that pass while the owner is away are skipped.
 */
ADV_API void adv_timer_start(struct adv_timer *timer, uint64_t delay_ns, uint64_t period_ns);

/* After this its handler is not called, even if it was due. */
ADV_API void adv_timer_stop(struct adv_timer *timer);

/* Stops and frees it, from its own handler too. Ignores NULL. */
ADV_API void adv_timer_destroy(struct adv_timer *timer);

/* ---- Completion queues. An engine has one of its own for queues that name none. ---- */

/* The engine's work requests have these top 16 bits in their wr_id. Yours must not. */
#define ADV_WR_ID_TAG 0xadb5

enum adv_cq_flags {
	ADV_CQ_TIMESTAMPS = 1 << 0, /* where the device has them; not with `adopt` */
};

struct adv_cq_options {
	size_t size;
	const char *name; /* shown by `adverb top` */
	/*
	 * The program's own CQ, which stays the program's to destroy. From now on only the engine
	 * polls and arms it, and reads its channel, so adopt every CQ of that channel. Without a
	 * channel, the engine sleeps for at most `sleep_ns` at a time.
	 */
	struct ibv_cq *adopt;
	/*
	 * Gets the completions of work requests that the program posted itself. Without it, one
	 * that failed is an error of adv_engine_poll(), and one that succeeded is discarded.
	 */
	void (*on_completion)(void *context, const struct ibv_wc *completion);
	void *context;
	uint32_t entries; /* to begin with; default 1024. It grows to hold all its queues' work */
	uint32_t flags; /* enum adv_cq_flags */
};

/* Makes or adopts a CQ. Each pass gives every CQ of the engine the same budget. */
ADV_API ADV_MUST_CHECK int adv_cq_create(struct adv_engine *engine,
					 const struct adv_cq_options *options, struct adv_cq **cq);

/* -EBUSY while a QP or SRQ of the engine uses it. Ignores NULL. */
ADV_API int adv_cq_destroy(struct adv_cq *cq);

/* The first CQ underneath, to create a QP of your own on. Do not poll or arm it. */
ADV_API struct ibv_cq *adv_cq_verbs(const struct adv_cq *cq);

/* ---- Receiving ---- */

enum adv_transport { ADV_RC, ADV_UC, ADV_UD, ADV_XRC };

/* What happens to a receive queue when there is no buffer to refill it with. */
enum adv_when_empty {
	/* It runs down, and is refilled as buffers return. A reliable sender waits meanwhile. */
	ADV_EMPTY_WAIT,
	/* UC and UD only: new messages are dropped and counted, and their buffers posted again. */
	ADV_EMPTY_DROP,
};

enum adv_message_flags {
	ADV_MESSAGE_IMMEDIATE = 1 << 0, /* `immediate` is valid */
	ADV_MESSAGE_WRITE = 1 << 1, /* an RDMA WRITE with immediate: see `written_bytes` */
	ADV_MESSAGE_CHECKSUM_OK = 1 << 2, /* the device checked the IP and TCP or UDP checksums */
};

/* A message that arrived intact. It and its data are valid for as long as `buffer` is held. */
struct adv_message {
	struct adv_qp *qp;
	struct adv_buffer *buffer;
	void *data; /* the payload, without any GRH */
	uint32_t length;
	uint32_t flags; /* enum adv_message_flags */
	uint32_t immediate; /* in host order */
	uint32_t written_bytes; /* with ADV_MESSAGE_WRITE, when `length` is 0 */
	uint64_t timestamp_ns; /* on the device's clock; 0 without ADV_CQ_TIMESTAMPS */
	/* UD only: the sender. adv_peer_from_message() makes the way back. */
	const struct ibv_grh *grh; /* NULL if the packet had none */
	uint32_t source_qp;
	uint16_t source_lid;
	uint8_t service_level;
	uint8_t path_bits;
};

struct adv_srq_options {
	size_t size;
	const char *name; /* shown by `adverb top` */
	struct ibv_srq *adopt; /* the program's own, empty, not XRC; see adv_srq_destroy() */
	struct adv_cq *cq; /* where all its QPs' receives complete; default: the engine's */
	struct adv_pool *pool; /* default: the engine's */
	enum adv_transport transport; /* of all its QPs */
	enum adv_when_empty when_empty;
	uint32_t depth; /* default 256; at most 65536 */
	uint32_t backlog; /* as for a QP, but counted over all its QPs */
};

/* Makes or adopts a shared receive queue, fills it, and keeps its limit event armed. */
ADV_API ADV_MUST_CHECK int adv_srq_create(struct adv_engine *engine,
					  const struct adv_srq_options *options,
					  struct adv_srq **srq);

/*
 * Returns its buffers; -EBUSY while a QP uses it. It destroys an adopted SRQ too, since verbs has
 * no other way to take receives back. Ignores NULL.
 */
ADV_API int adv_srq_destroy(struct adv_srq *srq);

/* ---- Queue pairs ---- */

enum adv_qp_flags {
	/* Post no receives: the QP only sends, or the program posts receives itself. */
	ADV_QP_NO_RECEIVES = 1 << 0,
};

struct adv_qp_options {
	size_t size;
	const char *name; /* shown in errors and by `adverb top` */
	/*
	 * The program's own RC, UC or UD QP, in any state but error, with nothing on its send
	 * queue. Its CQs must be this engine's. It stays the program's to destroy, and its
	 * transport and limits override the options. The program may connect it itself.
	 */
	struct ibv_qp *adopt;
	struct adv_cq *send_cq; /* default: the engine's */
	struct adv_cq *receive_cq; /* default: the SRQ's, or else `send_cq` */
	struct adv_srq *srq; /* an XRC QP that names none gets one of its own */
	struct adv_pool *pool; /* default: the SRQ's, or else the engine's */

	/*
	 * Called for each message, in order. The buffer is reused when it returns, unless it was
	 * held or posted. Without this handler, messages wait for adv_receive().
	 */
	void (*on_receive)(void *context, const struct adv_message *message);
	/* Called once after a post returned -EAGAIN, when another may succeed. */
	void (*on_room)(void *context, struct adv_qp *qp);
	/*
	 * Called once when the QP has failed, after every request was reported and every message
	 * delivered. Close or reset it. Without this handler the error comes from the next wait.
	 */
	void (*on_error)(void *context, struct adv_qp *qp, int error, const char *text);
	void *context;

	enum adv_transport transport;
	enum adv_when_empty when_empty;
	uint32_t flags; /* enum adv_qp_flags */
	uint32_t send_depth; /* default 128; at most 65536 */
	uint32_t receive_depth; /* default 64; at most 65536 */
	/* Messages that may wait in software before refilling stops. Default: `receive_depth`. */
	uint32_t backlog;
	/*
	 * on_receive is called only while the send queue has room for this many requests, so that a
	 * reply never meets -EAGAIN and a slow reader slows its own sender. At most half the depth.
	 */
	uint32_t reply_room;
	uint32_t signal_every; /* default 32; at most half of `send_depth` is used */
	uint32_t inline_bytes; /* default 128; at most 1024. You get what the device allows */
	uint32_t max_sges; /* default 1; at most 32 */
	uint32_t access; /* IBV_ACCESS_REMOTE_* flags; default: all, so that regions alone decide */
	uint32_t qkey; /* UD; default 0x0adb0adb */

	uint32_t mtu_bytes; /* an upper limit: 256 to 4096; default: the lesser of the two ports' */
	uint32_t outstanding_reads; /* an upper limit; default: what the two devices allow */
	uint32_t service_level;
	uint32_t traffic_class;
	uint32_t ack_timeout; /* 4.096 us * 2^this, tried 8 times; 1 to 31; default 14, or 67 ms */
	uint32_t rnr_retries; /* 1 to 6; default: wait for ever for the peer to post a receive */
};

struct adv_qp_info {
	struct ibv_qp *verbs; /* do not post sends to it. For XRC, the sending half */
	void *context;
	const char *error_text; /* NULL unless it has failed */
	int error;
	uint32_t number;
	uint32_t send_depth;
	uint32_t send_room; /* requests that may be posted now */
	uint32_t inline_bytes;
	uint32_t mtu_bytes;
	uint32_t receives_posted; /* on its SRQ, if it has one */
	uint32_t debt; /* receives that wait for a buffer; its SRQ's, if it has one */
	uint64_t drops;
};

/* All that a peer needs to reach a QP. The same on every architecture; send it any way you like. */
struct adv_address {
	uint8_t bytes[64];
};

/* So many bytes at the end of an address are zero, and the engine reads none: they are yours. */
#define ADV_ADDRESS_SPARE_BYTES 8

struct adv_address_info {
	size_t size; /* set by the caller, as in options */
	union ibv_gid gid;
	uint32_t lid;
	uint32_t qp_number;
};

/*
 * Makes or adopts a QP and posts its receives. A UD QP is ready at once; the others must be
 * connected. -ENOBUFS unless the pool has more buffers than all its receive queues have entries.
 */
ADV_API ADV_MUST_CHECK int adv_qp_create(struct adv_engine *engine,
					 const struct adv_qp_options *options, struct adv_qp **qp);

/*
 * Flushes the QP, reports each request that is still outstanding, discards undelivered messages and
 * returns every buffer, all before it returns. It does not wait for sends to arrive: use a ticket
 * for that. An adopted QP is left in the error state. Ignores NULL.
 */
ADV_API void adv_qp_close(struct adv_qp *qp);

/*
 * Empties the QP as adv_qp_close() does, failed or not, and makes it as new. Its address and,
 * unless it was adopted, its number change. The peer must reset its own QP before the two connect
 * again.
 */
ADV_API ADV_MUST_CHECK int adv_qp_reset(struct adv_qp *qp);

/* The QP's present state. Valid until the next call on this QP. */
ADV_API const struct adv_qp_info *adv_qp_query(struct adv_qp *qp);

/* The address to give to the peer. */
ADV_API void adv_qp_address(const struct adv_qp *qp, struct adv_address *address);

/* Says where `address` leads. -EPROTO if it is damaged or does not fit `qp`. */
ADV_API ADV_MUST_CHECK int adv_address_query(const struct adv_qp *qp,
					     const struct adv_address *address,
					     struct adv_address_info *info);

/*
 * Connects to the QP at `address`; for UD, makes that the peer of requests that name none. Send
 * only once the peer has connected too. -EPROTO if the address is damaged or does not fit this QP.
 * On iWARP the connection is made while both engines run, and a post gives -EAGAIN until then.
 */
ADV_API ADV_MUST_CHECK int adv_qp_connect(struct adv_qp *qp, const struct adv_address *address);

/*
 * Swaps addresses with a peer that makes the same call on the other end of a stream socket, and
 * connects. On success both ends are ready. No handler runs meanwhile, but on iWARP, where it
 * waits as adv_qp_wait() does. The socket stays yours.
 */
ADV_API ADV_MUST_CHECK int adv_qp_connect_socket(struct adv_qp *qp, int fd, uint64_t timeout_ns);

/*
 * Waits for the next message of a QP without on_receive; release its buffer when done. Other
 * handlers run meanwhile. With a time-out of 0 it polls once. After the last message of a failed
 * QP it returns that QP's error.
 */
ADV_API ADV_MUST_CHECK int adv_receive(struct adv_qp *qp, const struct adv_message **message,
				       uint64_t timeout_ns);

/* A buffer of the QP's pool with one reference, by way of the engine's cache; NULL if none. */
ADV_API ADV_MUST_CHECK struct adv_buffer *adv_qp_get_buffer(struct adv_qp *qp);

/* ---- Datagram peers. Any UD QP of the engine may send to one. ---- */

/* The UD QP at `address`, with the service level and traffic class of `qp`. */
ADV_API ADV_MUST_CHECK int adv_peer_create(struct adv_qp *qp, const struct adv_address *address,
					   struct adv_peer **peer);

/*
 * adv_peer_create() for a host that may be dead, of which RoCE takes a second to find out. A thread
 * does the waiting. If this returns 0, `on_made` is called once, as a handler: with NULL on
 * failure.
 */
ADV_API ADV_MUST_CHECK int
adv_peer_create_async(struct adv_qp *qp, const struct adv_address *address,
		      void (*on_made)(void *context, struct adv_peer *peer), void *context);

/* The sender of a datagram, taken to have the receiver's Q_Key. Keep it: making one is slow. */
ADV_API ADV_MUST_CHECK int adv_peer_from_message(const struct adv_message *message,
						 struct adv_peer **peer);

/* Gives it up. It is freed once no request that names it is outstanding. Ignores NULL. */
ADV_API void adv_peer_release(struct adv_peer *peer);

/* ---- Sending ---- */

enum adv_opcode { ADV_SEND, ADV_WRITE, ADV_READ, ADV_COMPARE_SWAP, ADV_FETCH_ADD };

enum adv_request_flags {
	/*
	 * More follows: keep this request, to post a chain in one call to the device. The chain
	 * goes with the next request without this flag or for another QP, at 32 requests, or when
	 * the engine next polls. Requests that handlers make are chained without being asked.
	 */
	ADV_MORE = 1 << 0,
	ADV_IMMEDIATE = 1 << 1, /* SEND and WRITE: carry `immediate` */
	ADV_FENCE = 1 << 2, /* start only when earlier READs and atomics have completed */
	ADV_SOLICITED = 1 << 3,
	ADV_NO_INLINE = 1 << 4, /* for memory that the processor cannot read at that address */
};

/* The outcome of a request. */
struct adv_completion {
	struct adv_qp *qp;
	/*
	 * 0, or a negative errno. -ECANCELED means that the QP failed or was closed first, and that
	 * the request may or may not have taken effect.
	 */
	int error;
	enum ibv_wc_status status;
	uint64_t timestamp_ns; /* of the signalled completion that retired it; as for a message */
	uint32_t vendor_error; /* the card's own code for the failure, if it gave one */
};

/*
 * Local memory is given in one of four ways:
 * - `data` alone, for SEND and WRITE: it is copied, and is yours again at once;
 * - `data` within `buffer`: the engine holds the buffer for as long as the device needs it;
 * - `data` within `mr`, or
 * - `sges`: leave the memory alone until this request, or a later one, is reported.
 *
 * Fields that are added to this struct will be read only under a new flag or opcode.
 */
struct adv_request {
	enum adv_opcode opcode;
	uint32_t flags; /* enum adv_request_flags */
	const void *data;
	uint32_t length; /* 8 for an atomic */
	uint32_t immediate; /* in host order */
	struct adv_buffer *buffer;
	const struct ibv_mr *mr;
	const struct ibv_sge *sges;
	uint32_t sge_count;
	uint32_t rkey;
	uint64_t remote_address;
	uint64_t operand; /* what to add, or to swap in */
	uint64_t compare;
	struct adv_peer *peer; /* UD; default: the one that the QP was connected to */
	/* Called exactly once if the post succeeded, in the order of posting. Optional. */
	void (*on_done)(void *context, const struct adv_completion *completion);
	void *context;
	uint64_t *ticket; /* if set, receives a number for adv_qp_wait() */
};

/*
 * Posts a request; the struct is yours again at once. -EAGAIN is back-pressure: the send queue is
 * full, or no buffer is free to copy into. Try again after a wait, or in on_room. After any error
 * nothing was posted, and on_done will not be called.
 */
ADV_API ADV_MUST_CHECK int adv_post(struct adv_qp *qp, const struct adv_request *request);

/* adv_post() of a SEND whose data is copied, and the fastest way to send a few bytes. */
ADV_API ADV_MUST_CHECK int adv_send(struct adv_qp *qp, const void *data, uint32_t length,
				    uint32_t flags);

/* adv_send() of a datagram to `peer`. */
ADV_API ADV_MUST_CHECK int adv_send_to(struct adv_qp *qp, struct adv_peer *peer, const void *data,
				       uint32_t length, uint32_t flags);

/* adv_post() of a WRITE whose data is copied, and the fastest way to write a few bytes. */
ADV_API ADV_MUST_CHECK int adv_write(struct adv_qp *qp, const void *data, uint32_t length,
				     uint64_t remote_address, uint32_t rkey, uint32_t flags);

/* Posts the chain that is being kept, now: for a handler that is about to take a long time. */
ADV_API void adv_engine_flush(struct adv_engine *engine);

/*
 * Waits for the request that got `ticket`, and so for all before it, and returns its outcome. Other
 * handlers run meanwhile. After -ETIMEDOUT it is still outstanding: wait again, or close the QP.
 */
ADV_API ADV_MUST_CHECK int adv_qp_wait(struct adv_qp *qp, uint64_t ticket, uint64_t timeout_ns);

#endif
