/*
 * Writes a file of a rank. Small writes are gathered as pieces, each within one block. Writes in
 * order make chunks that are whole blocks, whose checksums then serve the manifest too.
 */
#include <stdlib.h>

#include "checkpoint/client/checkpoint.h"
#include "checkpoint/client/ledger.h"
#include "checkpoint/format/names.h"

#define SPARE_BYTES ((uint32_t)(64 * KIB)) /* to gather in while the store spares no chunk */
#define IN_PLACE_BYTES_MIN (4 * MIB)
#define IN_PLACE_BYTES_MAX (256 * MIB) /* registered at once */

struct gathering {
	uint8_t *data; /* in `chunk`, or else the spare; NULL while nothing is gathered */
	struct chunk *chunk;
	uint32_t used, room;
	uint32_t piece_room; /* how far the last piece may grow */
	uint32_t piece_at; /* where its data starts; 0 for the first, which has no header */
	uint64_t piece_offset, end_offset;
	uint64_t first_offset;
	uint32_t first_bytes;
};

struct writer {
	struct adv_file file;
	struct gathering gathering;
	struct ledger ledger;
	uint8_t *spare;
	char *name;
};

static struct writer *writer_of(struct adv_file *file)
{
	return container_of(file, struct writer, file);
}

static struct adv_store *store_of(const struct writer *writer)
{
	return writer->file.checkpoint->store;
}

/* Without a chunk, the request says where the server finds `data`. */
static int send_write(struct writer *writer, struct request *request, const void *data,
		      uint32_t length, struct chunk *chunk, struct outcome *outcome)
{
	bool from_start = request->limit == length && request->offset % BLOCK_BYTES == 0;
	int error = 0;

	request->op = OP_WRITE;
	request->handle = writer->file.handle;
	request->payload = payload_of(data, length);
	checkpoint_offer_known(writer->file.checkpoint, request);
	if (from_start)
		error = ledger_note(&writer->ledger, request->offset / BLOCK_BYTES,
				    &request->payload, is_all_zeros(data, length));
	store_send(store_of(writer), request, chunk, outcome, NULL);
	return error ?: store_check(store_of(writer), outcome);
}

static int end_piece(struct writer *writer)
{
	struct gathering *gathering = &writer->gathering;
	uint32_t length = gathering->used - gathering->piece_at;

	if (gathering->piece_at) {
		struct codec codec =
			encoder(gathering->data + gathering->piece_at - PIECE_HEADER_BYTES,
				PIECE_HEADER_BYTES);

		codec_piece(&codec, &gathering->piece_offset, &length);
	} else {
		gathering->first_offset = gathering->piece_offset;
		gathering->first_bytes = length;
	}
	return ledger_note(&writer->ledger, gathering->piece_offset / BLOCK_BYTES, NULL, false);
}

static int flush(struct writer *writer)
{
	struct adv_store *store = store_of(writer);
	struct gathering gathered;
	int error;

	if (!writer->gathering.data)
		return 0;
	error = end_piece(writer);
	gathered = writer->gathering;
	writer->gathering = (struct gathering){ 0 };
	if (gathered.chunk)
		store_stop_keeping(store);
	else if (!error && !(error = store_take_chunk(store, &gathered.chunk)))
		memcpy(gathered.chunk->data, gathered.data, gathered.used);
	if (error) {
		store_give_chunk(store, gathered.chunk);
		return error;
	}
	return send_write(
		writer,
		&(struct request){ .offset = gathered.first_offset, .limit = gathered.first_bytes },
		gathered.chunk->data, gathered.used, gathered.chunk,
		&writer->file.checkpoint->outcome);
}

static int start_gathering(struct writer *writer)
{
	struct gathering *gathering = &writer->gathering;
	struct adv_store *store = store_of(writer);
	int error;

	if (!store_start_keeping(store)) {
		writer->spare = writer->spare ?: malloc(SPARE_BYTES);
		*gathering = (struct gathering){ .data = writer->spare, .room = SPARE_BYTES };
		return writer->spare ? 0 : fail_no_memory();
	}
	error = store_take_chunk(store, &gathering->chunk);
	if (error) {
		store_stop_keeping(store);
		return error;
	}
	gathering->data = gathering->chunk->data;
	gathering->room = BLOCK_BYTES;
	return 0;
}

static int start_piece(struct writer *writer, uint64_t offset)
{
	struct gathering *gathering = &writer->gathering;
	int error;

	if (gathering->data && gathering->room - gathering->used > PIECE_HEADER_BYTES) {
		error = end_piece(writer);
		gathering->used += PIECE_HEADER_BYTES;
	} else if ((error = flush(writer)) || (error = start_gathering(writer))) {
		return error;
	}
	gathering->piece_at = gathering->used;
	gathering->piece_offset = gathering->end_offset = offset;
	gathering->piece_room = min_u32(gathering->room - gathering->used,
					BLOCK_BYTES - (uint32_t)(offset % BLOCK_BYTES));
	return error;
}

static inline void extend_piece(struct gathering *gathering, const void *data, uint32_t bytes)
{
	memcpy(gathering->data + gathering->used, data, bytes);
	gathering->used += bytes;
	gathering->end_offset += bytes;
	gathering->piece_room -= bytes;
}

/* The next three take some of the bytes, and return how many. */
static int64_t gather(struct writer *writer, const uint8_t *data, size_t bytes, uint64_t offset)
{
	struct gathering *gathering = &writer->gathering;
	int error = 0;

	if ((!gathering->piece_room || offset != gathering->end_offset) &&
	    (error = start_piece(writer, offset)))
		return error;
	bytes = min_u64(bytes, gathering->piece_room);
	extend_piece(gathering, data, (uint32_t)bytes);
	if (!gathering->piece_room && !gathering->piece_at)
		error = flush(writer);
	return error ?: (int64_t)bytes;
}

/* 0 if the memory cannot be registered. */
static int64_t send_in_place(struct writer *writer, const uint8_t *data, size_t bytes,
			     uint64_t offset)
{
	struct adv_store *store = store_of(writer);
	struct outcome outcome = { 0 };
	struct ibv_mr *mr;
	int error = 0, result;

	bytes = min_u64(bytes, IN_PLACE_BYTES_MAX) / BLOCK_BYTES * BLOCK_BYTES;
	mr = ibv_reg_mr(adv_device_query(store->fabric.device)->pd, (void *)data, bytes,
			IBV_ACCESS_REMOTE_READ);
	if (!mr)
		return 0;
	for (size_t at = 0; at < bytes && !error; at += BLOCK_BYTES)
		error = send_write(writer,
				   &(struct request){ .offset = offset + at,
						      .limit = BLOCK_BYTES,
						      .address = (uintptr_t)(data + at),
						      .rkey = mr->rkey },
				   data + at, BLOCK_BYTES, NULL, &outcome);
	store_spoil(store, &outcome, error);
	error = store_wait(store, &outcome);
	result = ibv_dereg_mr(mr);
	if (result)
		return fail_verbs(result, "cannot deregister the data of a write");
	return error ?: (int64_t)bytes;
}

static int64_t send_blocks(struct writer *writer, const uint8_t *data, size_t bytes,
			   uint64_t offset, bool *in_place)
{
	struct chunk *chunk;
	int64_t result = flush(writer);

	if (!result && *in_place)
		result = send_in_place(writer, data, bytes, offset);
	if (result)
		return result;
	*in_place = false;
	result = store_take_chunk(store_of(writer), &chunk);
	if (result)
		return result;
	memcpy(chunk->data, data, BLOCK_BYTES);
	result = send_write(writer, &(struct request){ .offset = offset, .limit = BLOCK_BYTES },
			    chunk->data, BLOCK_BYTES, chunk, &writer->file.checkpoint->outcome);
	return result ?: BLOCK_BYTES;
}

static int write_slowly(struct writer *writer, const uint8_t *data, size_t bytes, uint64_t offset)
{
	bool in_place = bytes >= IN_PLACE_BYTES_MIN && !store_of(writer)->encrypts;

	if (offset > FILE_BYTES_MAX || bytes > FILE_BYTES_MAX - offset)
		return fail(-EFBIG, "a file may have at most 2^62 bytes");
	while (bytes) {
		int64_t taken = bytes >= BLOCK_BYTES && offset % BLOCK_BYTES == 0
					? send_blocks(writer, data, bytes, offset, &in_place)
					: gather(writer, data, bytes, offset);

		if (taken < 0)
			return (int)taken;
		data += taken;
		bytes -= (size_t)taken;
		offset += (uint64_t)taken;
		writer->file.size = max_u64(writer->file.size, offset);
	}
	return 0;
}

static inline int write_locked(struct adv_file *file, const void *data, size_t bytes,
			       uint64_t offset)
{
	struct adv_checkpoint *checkpoint = file->checkpoint;
	struct writer *writer = writer_of(file);

	if (unlikely(!file->writes || !file->handle))
		return checkpoint_require(checkpoint, PHASE_WRITING);
	if (likely(bytes && bytes < writer->gathering.piece_room &&
		   offset == writer->gathering.end_offset)) {
		extend_piece(&writer->gathering, data, (uint32_t)bytes);
		file->size = max_u64(file->size, offset + bytes);
		return 0;
	}
	return store_spoil(checkpoint->store, &checkpoint->outcome,
			   write_slowly(writer, data, bytes, offset));
}

int adv_file_write(struct adv_file *file, const void *data, size_t bytes, uint64_t offset)
{
	int error;

	pthread_mutex_lock(&file->lock);
	error = write_locked(file, data, bytes, offset);
	pthread_mutex_unlock(&file->lock);
	return error;
}

int adv_file_append(struct adv_file *file, const void *data, size_t bytes)
{
	int error;

	pthread_mutex_lock(&file->lock);
	error = write_locked(file, data, bytes, file->size);
	pthread_mutex_unlock(&file->lock);
	return error;
}

int adv_file_create(struct adv_checkpoint *checkpoint, const char *name, struct adv_file **file)
{
	struct request request = { .op = OP_CREATE, .path = name };
	struct writer *writer;
	int error;

	if (!name || !*name)
		return fail(-EINVAL, "a file needs a name");
	if ((error = checkpoint_require(checkpoint, PHASE_WRITING)) ||
	    (error = path_check(name, MEMBER_BYTES_MAX)))
		return error;
	request.base = checkpoint->handle;
	writer = calloc(1, sizeof(*writer));
	if (!writer)
		return fail_no_memory();
	writer->name = strdup(name);
	error = writer->name ? store_open_handle(checkpoint->store, &request, NULL)
			     : fail_no_memory();
	if (error) {
		free(writer->name);
		free(writer);
		return error;
	}
	writer->file = (struct adv_file){ .writes = true, .handle = request.handle };
	checkpoint_add_file(checkpoint, &writer->file);
	*file = &writer->file;
	return 0;
}

static void finish(struct writer *writer)
{
	struct entry entry = { .attributes = attributes_new(S_IFREG | 0600), .path = writer->name };
	struct adv_checkpoint *checkpoint = writer->file.checkpoint;
	struct request request = { .handle = writer->file.handle };
	struct adv_store *store = checkpoint->store;
	int error;

	writer->name = NULL;
	entry.attributes.bytes = writer->file.size;
	request.attributes = entry.attributes;
	if (!(error = flush(writer)) && !(error = store_check(store, &checkpoint->outcome)) &&
	    !(error = ledger_settle(&writer->ledger, store, request.handle, &entry)))
		error = checkpoint_add_entry(checkpoint, &entry);
	entry_free(&entry);
	request.op = store_spoil(store, &checkpoint->outcome, error) ? OP_CLOSE : OP_FINISH;
	store_send(store, &request, NULL, &checkpoint->outcome, NULL);
	store_give_handle(store, request.handle);
	writer->file.handle = 0;
}

int writer_end(struct adv_file *file)
{
	pthread_mutex_lock(&file->lock);
	if (file->handle)
		finish(writer_of(file));
	pthread_mutex_unlock(&file->lock);
	return store_check(file->checkpoint->store, &file->checkpoint->outcome);
}

void writer_release(struct adv_file *file)
{
	struct writer *writer = writer_of(file);

	if (writer->gathering.chunk) {
		store_stop_keeping(store_of(writer));
		store_give_chunk(store_of(writer), writer->gathering.chunk);
	}
	ledger_free(&writer->ledger);
	free(writer->spare);
	free(writer->name);
}
