/* Copies one file: skips it if it is there, resumes it if part is, and else sends it all. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "checkpoint/client/fetcher.h"
#include "checkpoint/copy/copy.h"
#include "checkpoint/store/files.h"

/* A smaller file is sent again sooner than its resume state is written. */
#define RESUMABLE_BYTES_MIN (4 * MIB)
/* And read again sooner than it is shown to have had no writer. */
#define WATCHED_BYTES_MIN (4 * MIB)

struct transfer {
	struct copy *copy;
	const struct item *item;
	struct attributes attributes; /* of the source, when it was opened */
	uint16_t source, destination; /* handles, or 0 */
	struct fetcher fetcher;
	struct outcome outcome;
	struct entry entry; /* the sums of what was read; then for the manifest, if there is one */
};

static int open_source(struct transfer *transfer)
{
	const struct item *item = transfer->item;
	struct copy *copy = transfer->copy;
	struct request request = { .op = OP_OPEN,
				   .flags = item->attributes.bytes >= WATCHED_BYTES_MIN
						    ? REQUEST_WATCH
						    : 0,
				   .path = item->from };
	struct reply reply = { .attributes = item->attributes };
	int error = 0;

	if (item->stored) {
		error = checkpoint_open_stored(copy->restored, item->rank, item->stored,
					       &request.handle);
		transfer->source = error ? 0 : request.handle;
	} else if (!item->is_stream && !(error = store_take_handle(copy->store, &request.handle))) {
		transfer->source = request.handle;
		error = side_call(&copy->from, &request, NULL, &reply);
	}
	if (!error && !S_ISREG(reply.attributes.mode))
		error = fail(-ESTALE, PATH_FORMAT " is no longer a file", item->from);
	transfer->attributes = reply.attributes;
	transfer->fetcher.store = copy->store;
	transfer->fetcher.handle = transfer->source;
	transfer->fetcher.size = reply.attributes.bytes;
	transfer->fetcher.expected = item->stored;
	return error;
}

static void close_handle(struct transfer *transfer, const struct side *side, uint16_t *handle,
			 struct request request)
{
	if (!*handle)
		return;
	request.handle = *handle;
	side_send(side, &request, NULL, &transfer->outcome, NULL);
	store_give_handle(side->store, *handle);
	*handle = 0;
}

static int scan(const struct side *side, uint16_t handle, uint64_t offset, uint64_t limit,
		struct reply *reply)
{
	struct request request = {
		.op = OP_SCAN, .handle = handle, .offset = offset, .limit = limit
	};

	return side_call(side, &request, NULL, reply) ?: scan_check(&request, reply);
}

static uint64_t block_start(const struct reply *scanned, size_t position)
{
	return position < scanned->block_count ? scanned->blocks[position].index * BLOCK_BYTES
					       : scanned->offset;
}

/* How much of the source, up to `limit`, the destination has from its start on. */
static int measure_same(struct transfer *transfer, uint64_t limit, uint64_t *same)
{
	struct copy *copy = transfer->copy;
	struct reply have, want;

	transfer->entry.block_count = 0;
	for (*same = 0; *same < limit;) {
		int error = scan(&copy->from, transfer->source, *same, limit, &want)
				    ?: scan(&copy->to, transfer->destination, *same, limit, &have);
		size_t i = 0;

		if (error)
			return error;
		while (i < have.block_count && i < want.block_count &&
		       block_equal(&have.blocks[i], &want.blocks[i]))
			i++;
		*same = min_u64(block_start(&have, i), block_start(&want, i));
		for (size_t k = 0; k < i; k++)
			if ((error = entry_add_block(&transfer->entry, &want.blocks[k])))
				return error;
		if (*same < min_u64(have.offset, want.offset))
			break;
	}
	return 0;
}

/* Whether the sums so far are the manifest's, and not those of a file that is damaged. */
static bool has_stored_sums(const struct transfer *transfer, uint64_t end)
{
	const struct entry *stored = transfer->item->stored, *seen = &transfer->entry;

	return !stored ||
	       (seen->block_count ==
			entry_find_block(stored, (end + BLOCK_BYTES - 1) / BLOCK_BYTES) &&
		(!seen->block_count ||
		 !memcmp(seen->blocks, stored->blocks, seen->block_count * sizeof(*seen->blocks))));
}

/* An earlier try may have ended this file. Its size and time are a hint; its checksums decide. */
static bool is_there_already(struct transfer *transfer, const char *path)
{
	struct request request = { .op = OP_OPEN, .path = path };
	const struct attributes *wanted = &transfer->attributes;
	struct copy *copy = transfer->copy;
	struct outcome ignored = { 0 };
	struct reply reply;
	uint64_t same = 0;
	bool there;

	if (store_take_handle(copy->store, &request.handle))
		return false;
	if (side_call(&copy->to, &request, NULL, &reply)) {
		store_give_handle(copy->store, request.handle);
		return false;
	}
	transfer->destination = request.handle;
	there = attributes_match(&reply.attributes, wanted) &&
		reply.attributes.mode == (wanted->mode & (S_IFMT | ACCESSPERMS)) &&
		!measure_same(transfer, wanted->bytes, &same) && same == wanted->bytes &&
		has_stored_sums(transfer, same);
	transfer->entry.block_count = 0;
	transfer->destination = 0;
	request = (struct request){ .op = OP_CLOSE,
				    .flags = there ? REQUEST_SYNC : 0,
				    .handle = request.handle };
	side_send(&copy->to, &request, NULL, &ignored, NULL);
	store_give_handle(copy->store, request.handle);
	return !store_wait(copy->store, &ignored) && there;
}

/* Sets `offset` to where the copy goes on. */
static int create_destination(struct transfer *transfer, uint64_t *offset)
{
	struct copy *copy = transfer->copy;
	struct request request = { .op = OP_CREATE,
				   .flags = transfer->item->is_stream ? REQUEST_STREAM : 0,
				   .base = copy->to.base,
				   .attributes = transfer->attributes,
				   .path = transfer->item->staged ?: transfer->item->to };
	int error = store_take_handle(copy->store, &transfer->destination);
	struct reply reply;

	request.handle = transfer->destination;
	if (error)
		return error;
	if (!copy->saved && transfer->attributes.bytes >= RESUMABLE_BYTES_MIN)
		request.flags = REQUEST_RESUMABLE;
	if (!request.flags) {
		side_send(&copy->to, &request, NULL, &transfer->outcome, NULL);
		return 0;
	}
	error = side_call(&copy->to, &request, NULL, &reply);
	if (error || !reply.offset || request.flags != REQUEST_RESUMABLE)
		return error;
	reply.offset = min_u64(reply.offset, transfer->attributes.bytes);
	error = measure_same(transfer, reply.offset - reply.offset % BLOCK_BYTES, offset);
	if (!has_stored_sums(transfer, *offset))
		*offset = transfer->entry.block_count = 0;
	request =
		(struct request){ .op = OP_TRUNCATE, .handle = request.handle, .offset = *offset };
	return error ?: side_call(&copy->to, &request, NULL, NULL);
}

static int read_stream(struct transfer *transfer, uint64_t offset, struct extent *extent)
{
	ssize_t got = read_fully(STDIN_FILENO, extent->chunk->data, BLOCK_BYTES, AT_POSITION);

	if (got < 0)
		return fail_errno("cannot read standard input");
	extent->payload = payload_of(extent->chunk->data, (uint32_t)got);
	extent->end = offset + (uint64_t)got;
	transfer->attributes.bytes = got < BLOCK_BYTES ? extent->end : FILE_BYTES_MAX;
	return 0;
}

static int read_file(struct transfer *transfer, uint64_t offset, struct extent *extent)
{
	struct request request = {
		.op = OP_READ,
		.handle = transfer->source,
		.offset = offset,
		.payload.length =
			(uint32_t)min_u64(BLOCK_BYTES, transfer->attributes.bytes - offset),
	};
	struct reply reply;
	int error = side_call(&transfer->copy->from, &request, extent->chunk, &reply);

	extent->payload = reply.payload;
	extent->end = reply.offset;
	return error;
}

static int read_extent(struct transfer *transfer, uint64_t offset, struct extent *extent)
{
	struct copy *copy = transfer->copy;
	int error;

	if (!copy->from.local)
		return fetcher_take(&transfer->fetcher, offset, extent);
	*extent = (struct extent){ 0 };
	error = store_take_chunk(copy->store, &extent->chunk);
	if (!error)
		error = transfer->item->is_stream ? read_stream(transfer, offset, extent)
						  : read_file(transfer, offset, extent);
	if (error || !extent->payload.length) {
		store_give_chunk(copy->store, extent->chunk);
		extent->chunk = NULL;
	}
	return error;
}

static int print(const void *data, size_t bytes)
{
	if (write_fully(STDOUT_FILENO, data, bytes, AT_POSITION))
		return fail_errno("cannot write to standard output");
	return 0;
}

static int print_extent(struct transfer *transfer, uint64_t offset, const struct extent *extent)
{
	static uint8_t zeros[64 * KIB];
	int error = 0;

	if (extent->chunk)
		error = payload_check(&extent->payload, extent->chunk->data, transfer->item->from)
				?: print(extent->chunk->data, extent->payload.length);
	for (; !extent->chunk && !error && offset < extent->end; offset += sizeof(zeros))
		error = print(zeros, min_u64(sizeof(zeros), extent->end - offset));
	store_give_chunk(transfer->copy->store, extent->chunk);
	return error;
}

/* Sets `sent` to what has had to move; of blocks that the server may have, that is known later. */
static int write_extent(struct transfer *transfer, uint64_t offset, const struct extent *extent,
			uint64_t *sent)
{
	struct request request = { .op = OP_WRITE,
				   .handle = transfer->destination,
				   .offset = offset,
				   .limit = extent->payload.length,
				   .payload = extent->payload };
	struct copy *copy = transfer->copy;
	int error = 0;

	if (extent->chunk && !is_all_zeros(extent->chunk->data, extent->payload.length) &&
	    (error = entry_add_block(&transfer->entry, &(struct block){ offset / BLOCK_BYTES,
									extent->payload.sum }))) {
		store_give_chunk(copy->store, extent->chunk);
		return error;
	}
	*sent = atomic_exchange(&transfer->outcome.pulled_bytes, 0);
	if (extent->chunk && !checkpoint_offer_known(copy->saved, &request))
		*sent += extent->payload.length;
	if (copy->to_output)
		return print_extent(transfer, offset, extent);
	if (!extent->chunk)
		return 0;
	side_send(&copy->to, &request, extent->chunk, &transfer->outcome, NULL);
	return store_check(copy->store, &transfer->outcome);
}

/* Books the time that the bytes take at the limit, and waits for its end. */
static void pace(struct copy *copy, uint64_t bytes)
{
	uint64_t rate = copy->options.bytes_per_second, before_ns = copy->paced_ns, end_ns;
	struct timespec end;

	if (!rate)
		return;
	do {
		/* The time that the last block took to move counts too. */
		uint64_t takes_ns = bytes * NS_PER_S / rate, now_ns = clock_now_ns();

		end_ns = max_u64((before_ns ?: now_ns) + takes_ns, now_ns);
	} while (!atomic_compare_exchange_weak(&copy->paced_ns, &before_ns, end_ns));
	end = timespec_from_ns(end_ns);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
}

static int move_data(struct transfer *transfer)
{
	struct copy *copy = transfer->copy;
	uint64_t offset = 0;
	int error = copy->to_output ? 0 : create_destination(transfer, &offset);
	struct extent extent;

	copy->bytes_done += offset;
	transfer->fetcher.next_offset = offset;
	if (transfer->item->is_stream)
		transfer->attributes.bytes = FILE_BYTES_MAX;
	/* Another file's failure ends this one too. */
	while (!error && offset < transfer->attributes.bytes &&
	       !(error = store_check(copy->store, &copy->outcome)) &&
	       !(error = read_extent(transfer, offset, &extent))) {
		uint64_t sent = 0;

		error = write_extent(transfer, offset, &extent, &sent);
		copy->bytes_done += extent.end - offset;
		copy->bytes_sent += sent;
		offset = extent.end;
		pace(copy, sent);
	}
	fetcher_cancel(&transfer->fetcher);
	return error;
}

/* If a second reading gives the same sums, then between the two the file held just this. */
static int read_again(struct transfer *transfer)
{
	const struct entry *first = &transfer->entry;
	uint64_t bytes = transfer->attributes.bytes;
	struct reply again = { 0 };
	bool is_same = true;
	size_t next = 0;

	while (is_same && again.offset < bytes) {
		int error =
			scan(&transfer->copy->from, transfer->source, again.offset, bytes, &again);

		if (error)
			return error;
		for (size_t i = 0; is_same && i < again.block_count; i++, next++)
			is_same = next < first->block_count &&
				  block_equal(&first->blocks[next], &again.blocks[i]);
	}
	return is_same && next == first->block_count ? 0 : source_changed(transfer->item->from);
}

static int check_still(struct transfer *transfer)
{
	struct request request = { .op = OP_MAY_HAVE_CHANGED, .handle = transfer->source };
	struct reply reply = { .flags = REPLY_UNSURE };
	int error = 0;

	if (transfer->item->stored || transfer->item->is_stream)
		return 0;
	if (transfer->attributes.bytes >= WATCHED_BYTES_MIN)
		error = side_call(&transfer->copy->from, &request, NULL, &reply);
	return error || !(reply.flags & REPLY_UNSURE) ? error : read_again(transfer);
}

static int add_to_manifest(struct transfer *transfer)
{
	transfer->entry.attributes = transfer->attributes;
	transfer->entry.path = strdup(transfer->item->to);
	if (!transfer->entry.path)
		return fail_no_memory();
	return checkpoint_add_entry(transfer->copy->saved, &transfer->entry);
}

int copy_file(struct copy *copy, struct item *item)
{
	struct transfer transfer = { .copy = copy, .item = item };
	int error = open_source(&transfer);

	item->is_there = !error && item->may_be_there && is_there_already(&transfer, item->to);
	if (item->is_there || copy_has(copy, ADV_COPY_DRY_RUN) ||
	    (!error && item->staged && is_there_already(&transfer, item->staged)))
		copy->bytes_done += transfer.attributes.bytes;
	else if (!error)
		error = move_data(&transfer) ?: check_still(&transfer);
	store_spoil(copy->store, &transfer.outcome, error);

	/* Closing the source tells whether it changed, and only then may the copy get its name. */
	close_handle(&transfer, &copy->from, &transfer.source, (struct request){ .op = OP_CLOSE });
	error = copy->from.local ? store_check(copy->store, &transfer.outcome)
				 : store_wait(copy->store, &transfer.outcome);
	close_handle(
		&transfer, &copy->to, &transfer.destination,
		error ? (struct request){ .op = OP_CLOSE }
		      : (struct request){ .op = OP_FINISH, .attributes = transfer.attributes });
	error = store_wait(copy->store, &transfer.outcome);
	copy_heed(copy, transfer.outcome.flags);
	copy->bytes_sent += transfer.outcome.pulled_bytes;
	pace(copy, transfer.outcome.pulled_bytes);
	if (!error && copy->saved)
		error = add_to_manifest(&transfer);
	entry_free(&transfer.entry);
	return error;
}
