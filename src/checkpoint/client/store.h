/*
 * A connection to a server, shared by threads. It has no thread of its own: of those that wait, one
 * polls the engine and the others sleep.
 */
#pragma once
#include <adverb/checkpoint.h>
#include <netdb.h>
#include <pthread.h>

#include "checkpoint/link/fabric.h"
#include "common/error.h"

/* How a group of requests has fared. Under the store's lock. */
struct outcome {
	uint32_t pending;
	int error; /* the first */
	_Atomic uint16_t flags; /* of all replies */
	_Atomic uint64_t pulled_bytes; /* as those with REPLY_PULLED say */
	char text[ERROR_TEXT_BYTES];
};

/* Room for one payload. */
struct chunk {
	void *data; /* the plain text. If that is to be encrypted, it is not in `wire` */
	struct adv_buffer *wire; /* what the server reads or writes */
	struct chunk *next_free;
};

struct slot {
	struct outcome *outcome; /* NULL while it is free */
	struct reply *reply;
	struct chunk *chunk; /* to release when the reply comes */
	uint32_t room; /* for a payload that comes back */
};

struct adv_store {
	struct fabric fabric;
	char name[NI_MAXHOST + 16]; /* of the server, for messages */
	int socket;
	uint64_t timeout_ns;
	bool encrypts, in_memory, has_any_path;

	struct chunk *chunks;
	void *plain; /* their data, on a connection that encrypts */

	pthread_mutex_t lock; /* of the engine, and all below */
	pthread_cond_t news;
	bool has_poller;
	struct cipher cipher;
	struct adv_qp *lanes[LANES_MAX];
	struct outcome link; /* `pending` counts all requests */
	uint64_t heard_ns;
	uint64_t queried_ns; /* when the server was asked about its silence; 0 if it was not */
	bool server_waits; /* it answered that it is waiting too */
	struct chunk *free_chunks;
	struct slot slots[WINDOW];
	bool handle_taken[HANDLES_MAX];
	uint16_t last_handle;
	uint32_t chunks_kept, chunk_waiters, checkpoints;
};

/* adv_store_connect(), with more of enum greeting_flags. */
int store_connect(const struct adv_store_options *options, uint16_t claim_flags,
		  struct adv_store **store);

/* The QPs' handlers. */
void store_on_reply(void *context, const struct adv_message *message);
void store_on_error(void *context, struct adv_qp *qp, int error, const char *text);

/*
 * Sends a request; any failure goes to `outcome`. A `chunk` to be sent, whose length and sum must
 * be in the request, is no longer the caller's. `chunk` and `reply` may be NULL.
 */
void store_send(struct adv_store *store, struct request *request, struct chunk *chunk,
		struct outcome *outcome, struct reply *reply);
/* The same for a payload in the caller's memory, which is encrypted or copied into a chunk. */
void store_send_data(struct adv_store *store, struct request *request, const void *data,
		     struct outcome *outcome);

/* The first failure: of those known by now, or once all replies have come. */
int store_check(struct adv_store *store, struct outcome *outcome);
int store_wait(struct adv_store *store, struct outcome *outcome);
/* Without waiting: fails if the connection is lost. */
int store_check_link(struct adv_store *store);
/* Only waits. */
void store_settle(struct adv_store *store, struct outcome *outcome);

/* Records a failure of the caller's, with this thread's last message. Returns `error`. */
int store_spoil(struct adv_store *store, struct outcome *outcome, int error);

/* Sends, and waits. */
int store_call(struct adv_store *store, struct request *request, struct chunk *chunk,
	       struct reply *reply);

/* Decrypts a payload that has come, if the connection is encrypted. */
int store_unseal(struct adv_store *store, struct chunk *chunk, const struct reply *reply);

/* chunks.c. Takes all the buffers of the fabric's pool, and gives them back. */
int store_make_chunks(struct adv_store *store);
void store_free_chunks(struct adv_store *store);

/* With the lock. Returns when something may have changed. */
void store_await_news(struct adv_store *store);
/* With the lock. Ignores NULL. */
void store_release_chunk(struct adv_store *store, struct chunk *chunk);

/* Waits for a chunk. The caller must hold none, and give it up without waiting for another. */
int store_take_chunk(struct adv_store *store, struct chunk **chunk);
/* NULL if none is free now. */
struct chunk *store_try_chunk(struct adv_store *store);
/* Ignores NULL. */
void store_give_chunk(struct adv_store *store, struct chunk *chunk);

/* Leave to keep a chunk between calls. Half of the pool is never kept, so no wait is for ever. */
bool store_start_keeping(struct adv_store *store);
void store_stop_keeping(struct adv_store *store);

/* A handle may be given back as soon as the request that closes it is sent. */
int store_take_handle(struct adv_store *store, uint16_t *handle);
void store_give_handle(struct adv_store *store, uint16_t handle);

/* Gives the request a handle, and calls. After a failure it has none. */
int store_open_handle(struct adv_store *store, struct request *request, struct reply *reply);
/* Keeps the last error's message. */
void store_close_handle(struct adv_store *store, uint16_t handle);
