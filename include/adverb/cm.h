/*
 * Connecting RC QPs by host and port, through librdmacm.
 *
 * The engine must be on the device that the route to the peer uses: open it with the `host` of
 * struct adv_device_options. Ports are librdmacm's, and collide with TCP's only on iWARP. The peer
 * may be any program that uses RDMA_PS_TCP. Nothing here is authenticated or encrypted.
 *
 * An attempt that comes to nothing, and the end of a connection, both fail the QP:
 *
 *	-ECONNREFUSED	nobody listens there
 *	-ECONNABORTED	the peer rejected it, or gave up
 *	-EHOSTUNREACH	there is no route, or no answer in time
 *	-ECONNRESET	the peer disconnected; its messages were delivered first
 *
 * adv_qp_close(), adv_qp_reset() and any failure disconnect. Reset a QP to try again.
 */
#ifndef ADVERB_CM_H
#define ADVERB_CM_H

#include <adverb/engine.h>

/* The most private data that each step carries. It arrives padded with zeros to this length. */
#define ADV_DIAL_DATA_MAX 56
#define ADV_ACCEPT_DATA_MAX 196
#define ADV_REJECT_DATA_MAX 148

struct adv_listener;

/* The other end of a connection, or of a request for one. */
struct adv_party {
	const char *host; /* its address, in numbers */
	const char *local_host; /* the address of this host that it talks to */
	const void *data; /* the private data of its request, acceptance or rejection */
	uint32_t length;
	uint16_t port;
};

enum adv_handshake_flags {
	/* For adv_qp_dial(): try again while nobody listens, so that a client may start first. */
	ADV_AWAIT_LISTENER = 1 << 0,
};

struct adv_handshake_options {
	size_t size;
	const void *data; /* private data; copied */
	/*
	 * With this handler the call returns at once, and either it or the QP's failure follows.
	 * Without it the call waits, as adv_qp_wait() does, and so may not be made by a handler.
	 * Send only once connected, or in answer to a message, which may come first.
	 */
	void (*on_connected)(void *context, struct adv_qp *qp);
	void *context;
	uint64_t timeout_ns; /* default 10 s */
	uint32_t length;
	uint32_t flags; /* enum adv_handshake_flags */
};

/*
 * Connects a new RC QP to a listener. Looking up a name takes as long as the resolver is set to.
 * Those of its addresses that the engine's device reaches, up to 16, are tried in turn, and share
 * the time-out.
 */
ADV_API ADV_MUST_CHECK int adv_qp_dial(struct adv_qp *qp, const char *host, uint16_t port,
				       const struct adv_handshake_options *options);

/* The peer of a QP that was dialled or accepted, else NULL. Valid until a reset or close. */
ADV_API const struct adv_party *adv_qp_party(const struct adv_qp *qp);

struct adv_listener_options {
	size_t size;
	/* Default: the address of the engine's device. "0.0.0.0" or "::" is every address. */
	const char *host;
	/*
	 * Called for each request. Pass `caller` to adv_qp_accept() or adv_reject(), now or later.
	 * Without this handler, requests wait for adv_listener_wait().
	 */
	void (*on_caller)(void *context, struct adv_party *caller);
	void *context;
	uint32_t port; /* default: a free one */
	/* Requests that may be unanswered; more are rejected. Default 128; at most 1024. */
	uint32_t backlog;
};

/* -EADDRINUSE if the port is taken. */
ADV_API ADV_MUST_CHECK int adv_listen(struct adv_engine *engine,
				      const struct adv_listener_options *options,
				      struct adv_listener **listener);

/* The port that it was given, or chose. */
ADV_API uint16_t adv_listener_port(const struct adv_listener *listener);

/* Waits for the next request to a listener without on_caller. Other handlers run meanwhile. */
ADV_API ADV_MUST_CHECK int adv_listener_wait(struct adv_listener *listener,
					     struct adv_party **caller, uint64_t timeout_ns);

/* Rejects and frees every caller that is unanswered. Connections stay. Ignores NULL. */
ADV_API void adv_listener_close(struct adv_listener *listener);

/*
 * Connects a new RC QP to `caller`, which is used up, and rejected if this fails. The QP may be of
 * another engine of the same thread; -EXDEV unless that is on the device of `local_host`.
 */
ADV_API ADV_MUST_CHECK int adv_qp_accept(struct adv_qp *qp, struct adv_party *caller,
					 const struct adv_handshake_options *options);

/* Turns `caller` away, and uses it up. Data beyond ADV_REJECT_DATA_MAX bytes is cut off. */
ADV_API void adv_reject(struct adv_party *caller, const void *data, uint32_t length);

#endif
