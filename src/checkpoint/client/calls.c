/* Sends requests, matches replies to them, and waits. */
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "checkpoint/client/store.h"
#include "checkpoint/link/tcp.h"

#define POLL_MS 250
#define QUERY_NS (2 * NS_PER_S) /* for the answer of a server that is asked about its silence */

static void record(struct outcome *outcome, int error, const char *text)
{
	if (outcome->error || !error)
		return;
	outcome->error = error;
	snprintf(outcome->text, sizeof(outcome->text), "%s", text);
}

static int report(const struct outcome *outcome)
{
	return outcome->error ? fail(outcome->error, "%s", outcome->text) : 0;
}

static void finish(struct adv_store *store, struct slot *slot, int error, const char *text)
{
	record(slot->outcome, error, text);
	slot->outcome->pending--;
	store->link.pending--;
	store_release_chunk(store, slot->chunk);
	*slot = (struct slot){ 0 };
}

/* The QPs go first, so that the server cannot touch the memory of a request that has failed. */
static void break_off(struct adv_store *store, int error, const char *why)
{
	if (store->link.error)
		return;
	store->link.error = error;
	snprintf(store->link.text, sizeof(store->link.text), "lost the server %.100s: %.380s",
		 store->name, why);
	for (size_t i = 0; i < LANES_MAX; i++) {
		adv_qp_close(store->lanes[i]);
		store->lanes[i] = NULL;
	}
	for (size_t i = 0; i < WINDOW; i++)
		if (store->slots[i].outcome)
			finish(store, &store->slots[i], error, store->link.text);
	shutdown(store->socket, SHUT_RDWR);
	pthread_cond_broadcast(&store->news);
}

/* Tells the server why. */
static void give_up(struct adv_store *store, int error, const char *why)
{
	char text[sizeof(((struct status *)NULL)->text)];

	snprintf(text, sizeof(text), "it gave this server up: %s", why);
	if (!store->link.error)
		tcp_send_status(store->socket, STATUS_FAREWELL, text);
	break_off(store, error, why);
}

static void read_status(struct adv_store *store)
{
	struct status status = tcp_receive_status(store->socket);

	if (status.kind >= STATUS_FAREWELL)
		break_off(store, -ECONNRESET, status.text);
	else if (status.kind == STATUS_WORKING && store->queried_ns)
		give_up(store, -ETIMEDOUT,
			"no answer within the time-out; its disk hangs, or is too busy");
	else if (status.kind == STATUS_WAITING)
		store->server_waits = true;
}

/* A QP's failure may only follow from the server's end, and then that is the cause. */
static void lose_rdma(struct adv_store *store, const char *why)
{
	char text[ERROR_TEXT_BYTES];

	snprintf(text, sizeof(text), "%s", why);
	read_status(store);
	give_up(store, -ECONNRESET, text);
}

void store_on_error(void *context, struct adv_qp *qp, int error, const char *text)
{
	(void)qp;
	(void)error;
	lose_rdma(context, text);
}

static void note_life(struct adv_store *store)
{
	store->heard_ns = clock_now_ns();
	store->queried_ns = 0;
	store->server_waits = false;
}

/* When the time-out has passed, TCP finds the cause, or that a pause has just ended. */
static void check_silence(struct adv_store *store)
{
	uint64_t now_ns = clock_now_ns();

	if (!store->link.pending || now_ns - store->heard_ns <= store->timeout_ns)
		return;
	if (!store->queried_ns) {
		store->queried_ns = now_ns;
		tcp_send_status(store->socket, STATUS_QUERY, "");
	} else if (store->server_waits) {
		if (now_ns - store->queried_ns > store->timeout_ns)
			give_up(store, -ETIMEDOUT,
				"it answers by TCP, but nothing came by RDMA for twice the "
				"time-out");
	} else if (now_ns - store->queried_ns > min_u64(QUERY_NS, store->timeout_ns)) {
		give_up(store, -ETIMEDOUT,
			tcp_is_acknowledged(store->socket) ? "no answer within the time-out; its "
							     "host answers, so it is stopped"
							   : "no answer within the time-out; its "
							     "host is down, or the network is cut");
	}
}

void store_on_reply(void *context, const struct adv_message *message)
{
	struct adv_store *store = context;
	size_t size = message->length;
	struct reply reply;
	struct slot *slot;

	if (!cipher_open_message(&store->cipher, message->data, &size) ||
	    !reply_decode(message->data, size, &reply) || !store->slots[reply.slot].outcome ||
	    reply.payload.length > store->slots[reply.slot].room) {
		give_up(store, -EPROTO, "a reply was malformed, or was not the server's");
		return;
	}
	slot = &store->slots[reply.slot];
	if (slot->reply)
		*slot->reply = reply;
	slot->outcome->flags |= reply.flags;
	if (reply.flags & REPLY_PULLED)
		slot->outcome->pulled_bytes += reply.offset;
	note_life(store);
	finish(store, slot, -(int)reply.error, reply.text);
}

static void poll_engine(struct adv_store *store)
{
	struct pollfd watched[] = { { .fd = store->fabric.engine_fd, .events = POLLIN },
				    { .fd = store->socket, .events = POLLIN } };
	int handled;

	pthread_mutex_unlock(&store->lock);
	poll(watched, ARRAY_SIZE(watched), POLL_MS);
	pthread_mutex_lock(&store->lock);
	handled = adv_engine_poll(store->fabric.engine);
	if (handled < 0)
		lose_rdma(store, adv_last_error());
	else if (!handled && watched[1].revents)
		read_status(store);
	else if (!handled)
		check_silence(store);
}

void store_await_news(struct adv_store *store)
{
	if (store->has_poller) {
		pthread_cond_wait(&store->news, &store->lock);
		return;
	}
	store->has_poller = true;
	poll_engine(store);
	store->has_poller = false;
	pthread_cond_broadcast(&store->news);
}

/* -EAGAIN while the window or the send queue is full. */
static int post(struct adv_store *store, struct request *request)
{
	uint8_t message[MESSAGE_BYTES_MAX];
	size_t size;
	int error;

	if (store->link.error)
		return report(&store->link);
	if (store->link.pending == WINDOW)
		return -EAGAIN;
	for (request->slot = 0; store->slots[request->slot].outcome;)
		request->slot++;
	size = request_encode(request, message);
	if (!size)
		return fail(-EINVAL, "a path, size or number is beyond the limits of a checkpoint");
	error = fabric_send(store->lanes[0], &store->cipher, message, size);
	if (!error || error == -EAGAIN)
		return error;
	lose_rdma(store, adv_last_error());
	return report(&store->link);
}

/* A payload that is to be sent lies at `plain`. */
static void send_from(struct adv_store *store, struct request *request, const void *plain,
		      struct chunk *chunk, struct outcome *outcome, struct reply *reply)
{
	struct slot slot = { outcome, reply, op_sends_payload(request->op) ? chunk : NULL,
			     op_fetches_payload(request->op) ? request->payload.length : 0 };
	int error = 0;

	if (chunk) {
		request->address = (uintptr_t)chunk->wire->data;
		request->rkey = chunk->wire->rkey;
	}
	if (slot.chunk && store->encrypts)
		error = cipher_seal_payload(&store->cipher, chunk->wire->data, plain,
					    &request->payload);
	else if (slot.chunk && plain != chunk->data)
		memcpy(chunk->data, plain, request->payload.length);

	pthread_mutex_lock(&store->lock);
	while (!error && (error = post(store, request)) == -EAGAIN) {
		store_await_news(store);
		error = 0;
	}
	if (error) {
		record(outcome, error, adv_last_error());
	} else {
		store->slots[request->slot] = slot;
		outcome->pending++;
		if (!store->link.pending++)
			note_life(store);
	}
	pthread_mutex_unlock(&store->lock);
	if (error)
		store_give_chunk(store, slot.chunk);
}

void store_send(struct adv_store *store, struct request *request, struct chunk *chunk,
		struct outcome *outcome, struct reply *reply)
{
	send_from(store, request, chunk ? chunk->data : NULL, chunk, outcome, reply);
}

void store_send_data(struct adv_store *store, struct request *request, const void *data,
		     struct outcome *outcome)
{
	struct chunk *chunk;

	if (!store_spoil(store, outcome, store_take_chunk(store, &chunk)))
		send_from(store, request, data, chunk, outcome, NULL);
}

int store_check(struct adv_store *store, struct outcome *outcome)
{
	int error;

	pthread_mutex_lock(&store->lock);
	error = report(outcome);
	pthread_mutex_unlock(&store->lock);
	return error;
}

int store_check_link(struct adv_store *store)
{
	pthread_mutex_lock(&store->lock);
	if (!store->link.error)
		read_status(store);
	pthread_mutex_unlock(&store->lock);
	return store_check(store, &store->link);
}

void store_settle(struct adv_store *store, struct outcome *outcome)
{
	pthread_mutex_lock(&store->lock);
	while (outcome->pending)
		store_await_news(store);
	pthread_mutex_unlock(&store->lock);
}

int store_wait(struct adv_store *store, struct outcome *outcome)
{
	store_settle(store, outcome);
	return store_check(store, outcome);
}

int store_spoil(struct adv_store *store, struct outcome *outcome, int error)
{
	if (error) {
		pthread_mutex_lock(&store->lock);
		record(outcome, error, adv_last_error());
		pthread_mutex_unlock(&store->lock);
	}
	return error;
}

int store_call(struct adv_store *store, struct request *request, struct chunk *chunk,
	       struct reply *reply)
{
	struct outcome outcome = { 0 };

	store_send(store, request, chunk, &outcome, reply);
	return store_wait(store, &outcome);
}

int store_unseal(struct adv_store *store, struct chunk *chunk, const struct reply *reply)
{
	if (!store->encrypts || !reply->payload.length ||
	    cipher_open_payload(&store->cipher, chunk->data, chunk->wire->data, &reply->payload))
		return 0;
	return fail(-EBADMSG, "data from the server was changed on the way");
}

/* In turn, since the server would make a new file wait for the sync of its handle's last one. */
int store_take_handle(struct adv_store *store, uint16_t *handle)
{
	*handle = 0;
	pthread_mutex_lock(&store->lock);
	for (size_t i = 1; i < HANDLES_MAX && !*handle; i++) {
		store->last_handle = store->last_handle % (HANDLES_MAX - 1) + 1;
		if (!store->handle_taken[store->last_handle])
			*handle = store->last_handle;
	}
	store->handle_taken[*handle] = true;
	pthread_mutex_unlock(&store->lock);
	if (*handle)
		return 0;
	return fail(-EMFILE, "the store has %d files and checkpoints open; close some",
		    HANDLES_MAX - 1);
}

void store_give_handle(struct adv_store *store, uint16_t handle)
{
	pthread_mutex_lock(&store->lock);
	store->handle_taken[handle] = false;
	pthread_mutex_unlock(&store->lock);
}

int store_open_handle(struct adv_store *store, struct request *request, struct reply *reply)
{
	int error = store_take_handle(store, &request->handle);

	if (!error && (error = store_call(store, request, NULL, reply))) {
		store_give_handle(store, request->handle);
		request->handle = 0;
	}
	return error;
}

void store_close_handle(struct adv_store *store, uint16_t handle)
{
	struct outcome last = { 0 };

	record(&last, -ECANCELED, adv_last_error());
	store_send(store, &(struct request){ .op = OP_CLOSE, .handle = handle }, NULL, &last, NULL);
	store_wait(store, &last);
	store_give_handle(store, handle);
}
