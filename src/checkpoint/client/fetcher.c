/* Keeps reads of one file in flight. */
#include "checkpoint/client/fetcher.h"

#include <inttypes.h>
#include <stdio.h>

/* A manifest says where the zeros are, so those are never asked for. */
static uint64_t next_data(const struct fetcher *fetcher, uint64_t offset)
{
	const struct entry *entry = fetcher->expected;
	size_t at;

	if (!entry)
		return offset;
	at = entry_find_block(entry, offset / BLOCK_BYTES);
	return at < entry->block_count ? entry->blocks[at].index * BLOCK_BYTES : fetcher->size;
}

static uint32_t length_at(const struct fetcher *fetcher, uint64_t offset)
{
	return (uint32_t)min_u64(BLOCK_BYTES, fetcher->size - offset);
}

static struct fetch *fetch_at(struct fetcher *fetcher, size_t position)
{
	return &fetcher->fetches[(fetcher->first + position) % FETCHES_MAX];
}

static void ask(struct fetcher *fetcher, uint64_t offset, struct chunk *chunk, bool kept)
{
	struct fetch *fetch = fetch_at(fetcher, fetcher->count++);

	*fetch = (struct fetch){ .offset = offset, .chunk = chunk, .kept = kept };
	store_send(fetcher->store,
		   &(struct request){ .op = OP_READ,
				      .handle = fetcher->handle,
				      .offset = offset,
				      .payload.length = length_at(fetcher, offset) },
		   chunk, &fetch->outcome, &fetch->reply);
}

static void ask_ahead(struct fetcher *fetcher)
{
	while (fetcher->count < FETCHES_MAX) {
		uint64_t offset = next_data(fetcher, fetch_at(fetcher, fetcher->count - 1)->offset +
							     BLOCK_BYTES);
		struct chunk *chunk;

		if (offset >= fetcher->size || !store_start_keeping(fetcher->store))
			return;
		chunk = store_try_chunk(fetcher->store);
		if (!chunk) {
			store_stop_keeping(fetcher->store);
			return;
		}
		ask(fetcher, offset, chunk, true);
	}
}

/* The oldest, which is valid until the next is asked for. */
static struct fetch *pop(struct fetcher *fetcher)
{
	struct fetch *fetch = fetch_at(fetcher, 0);

	fetcher->first++;
	fetcher->count--;
	if (fetch->kept)
		store_stop_keeping(fetcher->store);
	return fetch;
}

static void drop_oldest(struct fetcher *fetcher)
{
	struct fetch *fetch = pop(fetcher);

	store_settle(fetcher->store, &fetch->outcome);
	store_give_chunk(fetcher->store, fetch->chunk);
}

static int check(const struct fetcher *fetcher, const struct fetch *fetch)
{
	uint32_t length = length_at(fetcher, fetch->offset);
	const struct entry *entry = fetcher->expected;
	const struct reply *reply = &fetch->reply;

	if (entry &&
	    (reply->payload.length != length ||
	     !checksum_equal(
		     reply->payload.sum,
		     entry->blocks[entry_find_block(entry, fetch->offset / BLOCK_BYTES)].sum)))
		return fail(-EBADMSG,
			    PATH_FORMAT
			    " is damaged on the server, in the %zu KiB from byte %" PRIu64,
			    entry->path, BLOCK_BYTES / KIB, fetch->offset);
	if (reply->payload.length
		    ? reply->payload.length == length
		    : reply->offset == fetcher->size ||
			      (reply->offset > fetch->offset && reply->offset < fetcher->size &&
			       reply->offset % BLOCK_BYTES == 0))
		return 0;
	return fail(-EPROTO, "the server sent another part of a file than was asked");
}

int fetcher_take(struct fetcher *fetcher, uint64_t offset, struct extent *extent)
{
	bool in_order = offset == fetcher->next_offset;
	struct adv_store *store = fetcher->store;
	struct chunk *chunk;
	struct fetch *fetch;
	int error;

	*extent = (struct extent){ .end = next_data(fetcher, offset) };
	fetcher->next_offset = extent->end;
	if (extent->end > offset)
		return 0;
	while (fetcher->count && fetch_at(fetcher, 0)->offset != offset)
		drop_oldest(fetcher);
	if (!fetcher->count) {
		error = store_take_chunk(store, &chunk);
		if (error)
			return error;
		ask(fetcher, offset, chunk, false);
	}
	if (in_order)
		ask_ahead(fetcher);

	fetch = pop(fetcher);
	error = store_wait(store, &fetch->outcome)
			?: check(fetcher, fetch) ?: store_unseal(store, fetch->chunk, &fetch->reply);
	if (error || !fetch->reply.payload.length) {
		store_give_chunk(store, fetch->chunk);
		extent->end = fetch->reply.offset;
	} else {
		*extent = (struct extent){ fetch->chunk, fetch->reply.payload,
					   offset + fetch->reply.payload.length };
	}
	fetcher->next_offset = extent->end;
	return error;
}

void fetcher_cancel(struct fetcher *fetcher)
{
	while (fetcher->count)
		drop_oldest(fetcher);
}
