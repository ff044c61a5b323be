/* Answers reads: of a file that is only read, from whole blocks, with read-ahead. */
#include <stdlib.h>
#include <sys/uio.h>

#include "checkpoint/mount/file.h"

static uint8_t zeros[BLOCK_BYTES];

static void drop_block(struct file *file)
{
	if (file->block.chunk) {
		store_stop_keeping(file->fetcher.store);
		store_give_chunk(file->fetcher.store, file->block.chunk);
	}
	file->block = (struct extent){ 0 };
	file->block_start = 0;
}

void file_stop_reading(struct file *file)
{
	drop_block(file);
	fetcher_cancel(&file->fetcher);
}

static int fetch(struct fetcher *fetcher, uint64_t start, struct extent *block)
{
	int error = fetcher_take(fetcher, start, block);

	if (!error && block->chunk &&
	    (error = payload_check(&block->payload, block->chunk->data, "a read")))
		store_give_chunk(fetcher->store, block->chunk);
	if (error)
		*block = (struct extent){ 0 };
	return error;
}

/* Sets `loose` if the block that holds `offset` could not become the file's, and is the caller's.
 */
static int reach(struct file *file, uint64_t offset, struct extent *loose)
{
	uint64_t start = offset - offset % BLOCK_BYTES;
	struct fetcher *fetcher = &file->fetcher;
	bool may_keep;
	int error;

	if (offset >= file->block_start && offset < file->block.end)
		return 0;
	/* The kernel's requests can overtake each other, and a late one must not end the
	 * read-ahead. */
	if (start + BLOCK_BYTES == file->block_start)
		return fetch(&(struct fetcher){ fetcher->store, fetcher->handle, fetcher->size,
						fetcher->expected, .next_offset = UINT64_MAX },
			     start, loose);
	drop_block(file);
	may_keep = store_start_keeping(fetcher->store);
	error = fetch(fetcher, start, may_keep ? &file->block : loose);
	file->block_start = start;
	if (may_keep && !file->block.chunk)
		store_stop_keeping(fetcher->store);
	return error;
}

/* Exactly what is asked, after the writes that were sent. The kernel takes a short read for a hole.
 */
static int fetch_exactly(struct file *file, uint64_t offset, size_t bytes, struct extent *loose)
{
	struct adv_store *store = file->fetcher.store;
	struct request request = { .op = OP_READ,
				   .handle = file->handle,
				   .offset = offset,
				   .payload.length = (uint32_t)bytes };
	struct reply reply;
	int error = store_take_chunk(store, &loose->chunk)
			    ?: store_call(store, &request, loose->chunk, &reply);

	if (error)
		return error;
	loose->end = offset + reply.payload.length;
	if (!reply.payload.length)
		return 0;
	return store_unseal(store, loose->chunk, &reply)
		       ?: payload_check(&reply.payload, loose->chunk->data, "a read");
}

/* Finds as much from `offset` on as one block has; none at the end. Give `loose` back afterwards.
 */
static int find(struct file *file, uint64_t offset, size_t bytes, struct iovec *found,
		struct extent *loose)
{
	const struct extent *block;
	int error;

	*found = (struct iovec){ 0 };
	bytes = min_u64(bytes, BLOCK_BYTES - offset % BLOCK_BYTES);
	if (!file->is_writable && offset >= file->fetcher.size)
		return 0;
	error = file->is_writable ? fetch_exactly(file, offset, bytes, loose)
				  : reach(file, offset, loose);
	if (error)
		return error;
	block = loose->end || file->is_writable ? loose : &file->block;
	found->iov_len = min_u64(bytes, block->end - offset);
	found->iov_base = !block->chunk ? (char *)zeros
					: (char *)block->chunk->data +
						  (file->is_writable ? 0 : offset % BLOCK_BYTES);
	return 0;
}

static int answer(struct file *file, fuse_req_t request, size_t bytes, uint64_t offset)
{
	char *whole = NULL;
	struct iovec found;
	size_t done = 0;
	int error;

	do {
		struct extent loose = { 0 };

		error = find(file, offset + done, bytes - done, &found, &loose);
		/* Most reads lie within one block, and are answered from where that is. */
		if (!error && !done &&
		    (found.iov_len == bytes || (offset + found.iov_len) % BLOCK_BYTES)) {
			fuse_reply_buf(request, found.iov_base, found.iov_len);
			store_give_chunk(file->fetcher.store, loose.chunk);
			return 0;
		}
		if (!error && !whole && !(whole = malloc(bytes + 1)))
			error = fail_no_memory();
		if (!error && found.iov_len)
			memcpy(whole + done, found.iov_base, found.iov_len);
		done += found.iov_len;
		store_give_chunk(file->fetcher.store, loose.chunk);
	} while (!error && found.iov_len && done < bytes);
	if (!error)
		fuse_reply_buf(request, whole, done);
	free(whole);
	return error;
}

int file_read(struct adv_mount *mount, struct node *node, fuse_req_t request, size_t bytes,
	      uint64_t offset)
{
	int error;

	pthread_mutex_lock(&node->file_lock);
	error = answer(node->file, request, bytes, offset);
	if (error == -ECONNRESET)
		error = file_connect(mount, node) ?: answer(node->file, request, bytes, offset);
	pthread_mutex_unlock(&node->file_lock);
	return error;
}
