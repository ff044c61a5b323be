/*
 * The life of a request: it gets a chunk, its payload is pulled, an I/O thread runs it, what it
 * read is pushed, and it is answered. A payload that the server may have already is first looked
 * for.
 *
 * A client's jobs get their chunks in the order of arrival, so the first of each handle never waits
 * for a chunk that its successors hold. The jobs of a dropped client take the same way, doing
 * nothing.
 */
#include <stdlib.h>

#include "base/clock.h"
#include "checkpoint/server/server.h"
#include "common/error.h"

/* Enough to keep a disk and the way to it busy, and few enough to stay in the processor's cache. */
#define CLIENT_CHUNKS_MAX 12
#define LOCAL_CLIENT_CHUNKS_MAX 4 /* no network's delay has to be bridged */

struct job {
	struct work work;
	struct client *client;
	struct work search; /* for its payload, beside the order of its handle */
	bool is_known; /* the chunk has the payload, in plain text, from the server's own disk */
	enum { STEP_PULL, STEP_PUSH, STEP_ANSWER } step; /* the next that needs a QP */
	bool is_last; /* of its handle */
	struct adv_buffer *chunk;
	struct request request;
	struct reply reply;
	char path[];
};

static struct job *job_of(struct list *node)
{
	return container_of(node, struct job, work.node);
}

static void give_chunk(struct job *job)
{
	job->client->chunk_count -= job->chunk != NULL;
	adv_buffer_release(job->chunk);
	job->chunk = NULL;
}

static void job_free(struct job *job)
{
	struct client *client = job->client;

	give_chunk(job);
	client->jobs[job->request.slot] = NULL;
	client->server->busy_count -= !--client->job_count;
	free(job);
}

/* While the server waits for the client, only the end of that wait counts. */
static void note_activity(struct client *client)
{
	if (!client->transfer_count && list_empty(&client->outbox))
		client->active_ns = clock_now_ns();
}

static void release(struct job *job)
{
	workers_release(&job->client->server->workers, &job->work);
}

static void pass_over(struct job *job)
{
	if (job->step == STEP_PULL)
		release(job);
	else
		job_free(job);
}

static void on_transfer(void *context, const struct adv_completion *completion);

static int post_transfer(struct job *job)
{
	struct client *client = job->client;
	bool pulls = job->step == STEP_PULL;
	int error = adv_post(
		client->lanes[client->next_lane % client->lane_count],
		&(struct adv_request){
			.opcode = pulls ? ADV_READ : ADV_WRITE,
			.data = job->chunk->data,
			.length = (pulls ? &job->request.payload : &job->reply.payload)->length,
			.buffer = job->chunk,
			.rkey = job->request.rkey,
			.remote_address = job->request.address,
			.on_done = on_transfer,
			.context = job,
		});

	if (error)
		return error;
	client->next_lane++;
	client->transfer_count++;
	return 0;
}

static int post_answer(struct job *job)
{
	uint8_t message[REPLY_BYTES_MAX + MESSAGE_TAG_BYTES];
	size_t size = reply_encode(&job->reply, message);

	if (!size)
		return fail(-EPROTO, "the answer to its request would break the protocol's bounds");
	return fabric_send(job->client->lanes[0], &job->client->cipher, message, size);
}

static void empty_outbox(struct client *client)
{
	list_for_each(node, &client->outbox) {
		struct job *job = job_of(node);
		int error = job->step == STEP_ANSWER ? post_answer(job) : post_transfer(job);

		if (error) {
			if (error != -EAGAIN)
				client_drop(client, adv_last_error());
			return;
		}
		list_remove(node);
		if (job->step == STEP_ANSWER)
			job_free(job);
	}
}

static void post(struct job *job)
{
	if (job->client->is_dropped) {
		pass_over(job);
		return;
	}
	note_activity(job->client);
	list_append(&job->client->outbox, &job->work.node);
	empty_outbox(job->client);
}

void jobs_on_room(void *context, struct adv_qp *qp)
{
	(void)qp;
	empty_outbox(context);
}

static void on_transfer(void *context, const struct adv_completion *completion)
{
	struct job *job = context;
	struct client *client = job->client;

	client->transfer_count--;
	client->active_ns = clock_now_ns();
	if (completion->error)
		client_drop(client,
			    adv_qp_query(completion->qp)->error_text ?: "a transfer failed");
	if (job->step == STEP_PULL) {
		release(job);
		return;
	}
	give_chunk(job);
	job->step = STEP_ANSWER;
	post(job);
}

static void run(struct work *work)
{
	struct job *job = container_of(work, struct job, work);
	struct client *client = job->client;
	void *wire = job->chunk ? job->chunk->data : NULL;
	bool is_sealed = client->encrypts && !job->is_known;
	void *plain = wire && is_sealed ? work->scratch : wire;
	int error;

	if (client->is_dropped)
		return;
	if (is_sealed && op_sends_payload(job->request.op) &&
	    !cipher_open_payload(&client->cipher, plain, wire, &job->request.payload))
		plain = NULL;
	session_execute(&client->session, &job->request, plain, &job->reply);
	if (job->request.flags & REQUEST_MAY_BE_KNOWN && job->request.op == OP_WRITE &&
	    !job->is_known) {
		job->reply.flags |= REPLY_PULLED;
		job->reply.offset = job->request.payload.length;
	}
	if (is_sealed && job->reply.payload.length &&
	    (error = cipher_seal_payload(&client->cipher, wire, plain, &job->reply.payload)))
		reply_fail(&job->reply, error);
}

static void after_run(struct work *work)
{
	struct job *job = container_of(work, struct job, work);

	job->is_last = false;
	job->step = job->reply.payload.length ? STEP_PUSH : STEP_ANSWER;
	if (job->step == STEP_ANSWER)
		give_chunk(job);
	post(job);
}

static void search(struct work *work)
{
	struct job *job = container_of(work, struct job, search);

	job->is_known =
		session_find_payload(&job->client->session, &job->request, job->chunk->data);
}

static void after_search(struct work *work)
{
	struct job *job = container_of(work, struct job, search);

	if (job->is_known)
		release(job);
	else
		post(job);
}

static void chain(struct client *client, struct job *job)
{
	for (size_t i = 0; job->request.handle && i < WINDOW; i++) {
		struct job *other = client->jobs[i];

		if (other && other->is_last && other->request.handle == job->request.handle) {
			workers_chain(&client->server->workers, &other->work, &job->work);
			other->is_last = false;
			break;
		}
	}
	job->is_last = true;
}

void jobs_on_request(void *context, const struct adv_message *message)
{
	char path[PATH_BYTES_MAX + 1];
	struct client *client = context;
	size_t size = message->length;
	struct request request;
	struct job *job;

	if (!cipher_open_message(&client->cipher, message->data, &size) ||
	    !request_decode(message->data, size, &request, path) || client->jobs[request.slot]) {
		client_drop(client, "a request was malformed, or was not the client's");
		return;
	}
	size = strlen(path) + 1;
	job = malloc(sizeof(*job) + size);
	if (!job) {
		client_drop(client, "the server is out of memory");
		return;
	}
	*job = (struct job){ { .run = run, .after = after_run },
			     client,
			     { .run = search, .after = after_search },
			     .request = request };
	job->request.path = memcpy(job->path, path, size);
	chain(client, job);
	client->jobs[request.slot] = job;
	client->server->busy_count += !client->job_count++;
	note_activity(client);
	if (!request.payload.length) {
		release(job);
		return;
	}
	list_append(&client->wanting, &job->work.node);
	if (list_empty(&client->turn))
		list_append(&client->rail->hungry, &client->turn);
}

/* One share stays free for whoever comes next. */
static uint32_t share_of(const struct client *client)
{
	uint32_t share = client->rail->fabric.chunk_count / (client->server->busy_count + 1);

	return min_u32(max_u32(share, 1),
		       client->is_local ? LOCAL_CLIENT_CHUNKS_MAX : CLIENT_CHUNKS_MAX);
}

static struct client *next_in_turn(struct rail *rail)
{
	list_for_each(node, &rail->hungry) {
		struct client *client = container_of(node, struct client, turn);

		if (client->chunk_count < share_of(client))
			return client;
	}
	return NULL;
}

void jobs_share_chunks(struct adv_server *server, struct rail *rail)
{
	struct adv_buffer *chunk;
	struct client *client;

	while ((client = next_in_turn(rail)) && (chunk = adv_pool_get(rail->fabric.chunks))) {
		struct job *job = job_of(client->wanting.next);

		list_remove(&job->work.node);
		list_remove(&client->turn);
		if (!list_empty(&client->wanting))
			list_append(&rail->hungry, &client->turn);
		job->chunk = chunk;
		client->chunk_count++;
		if (job->request.op == OP_WRITE && job->request.flags & REQUEST_MAY_BE_KNOWN)
			workers_release(&server->workers, &job->search);
		else if (op_sends_payload(job->request.op))
			post(job);
		else
			release(job);
	}
}

void jobs_abandon(struct client *client)
{
	list_remove(&client->turn);
	list_for_each(node, &client->wanting) {
		list_remove(node);
		release(job_of(node));
	}
	list_for_each(node, &client->outbox) {
		list_remove(node);
		pass_over(job_of(node));
	}
}
