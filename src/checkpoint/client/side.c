/* Passes requests to either side, and reads their directories. */
#include "checkpoint/client/side.h"

#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"

static int expand_home(const struct side *side, const char *given, char path[PATH_ROOM])
{
	const char *rest = strchrnul(given, '/');
	char *home;
	int error;

	snprintf(path, PATH_ROOM, "%.*s", (int)(rest - given), given);
	error = side_resolve(side, path, REQUEST_HOME, &home);
	if (!error && snprintf(path, PATH_ROOM, "%s%s", home, rest) > PATH_BYTES_MAX)
		error = path_check(path, PATH_BYTES_MAX);
	free(home);
	return error;
}

int side_settle_path(const struct side *side, const char *given, char path[PATH_ROOM])
{
	if (!side_is_native(side))
		return path_normalize(given, path);
	if (!*given && side->local)
		return fail(-ENOENT, "a local path is empty");
	if (strlen(given) > PATH_BYTES_MAX)
		return path_check(given, PATH_BYTES_MAX);
	if (*given == '~' && !side->local)
		return expand_home(side, given, path);
	snprintf(path, PATH_ROOM, "%s", *given ? given : ".");
	return 0;
}

void side_send(const struct side *side, struct request *request, struct chunk *chunk,
	       struct outcome *outcome, struct reply *reply)
{
	struct reply unwanted;

	if (!side->local) {
		store_send(side->store, request, chunk, outcome, reply);
		return;
	}
	reply = reply ?: &unwanted;
	request->path = request->path ?: "";
	session_execute(side->local, request, chunk ? chunk->data : NULL, reply);
	if (reply->error)
		store_spoil(side->store, outcome, fail(-(int)reply->error, "%s", reply->text));
	outcome->flags |= reply->flags;
	if (op_sends_payload(request->op))
		store_give_chunk(side->store, chunk);
}

int side_call(const struct side *side, struct request *request, struct chunk *chunk,
	      struct reply *reply)
{
	struct outcome outcome = { 0 };

	side_send(side, request, chunk, &outcome, reply);
	return store_wait(side->store, &outcome);
}

int side_call_with_text(const struct side *side, struct request *request, const char *text,
			struct reply *reply)
{
	uint32_t length = (uint32_t)strnlen(text, BLOCK_BYTES);
	struct chunk *chunk;
	int error = store_take_chunk(side->store, &chunk);

	if (error)
		return error;
	request->payload = payload_of(memcpy(chunk->data, text, length), length);
	return side_call(side, request, chunk, reply);
}

int side_fetch(const struct side *side, struct request *request, struct chunk **chunk,
	       struct codec *payload, struct reply *reply)
{
	int error = store_take_chunk(side->store, chunk);
	struct reply unwanted;
	void *data;

	if (error)
		return error;
	reply = reply ?: &unwanted;
	data = (*chunk)->data;
	request->payload.length = BLOCK_BYTES;
	error = side_call(side, request, *chunk, reply);
	if (error)
		return error;
	*payload = decoder(data, reply->payload.length);
	if (side->local || !reply->payload.length)
		return 0;
	return store_unseal(side->store, *chunk, reply)
		       ?: payload_check(&reply->payload, data, "a listing");
}

int side_resolve(const struct side *side, const char *path, uint16_t flags, char **resolved)
{
	struct chunk *chunk;
	struct codec codec;
	int error = side_fetch(side,
			       &(struct request){ .op = OP_RESOLVE, .flags = flags, .path = path },
			       &chunk, &codec, NULL);

	*resolved = error ? NULL : strndup((const char *)codec.bytes, codec.size);
	store_give_chunk(side->store, chunk);
	return error || *resolved ? error : fail_no_memory();
}

static int malformed(void)
{
	return fail(-EPROTO, "the server sent a malformed listing");
}

int side_stat(const struct side *side, const char *path, struct entry *entry)
{
	return side_describe(side, &(struct request){ .op = OP_STAT, .path = path }, entry, NULL);
}

int side_describe(const struct side *side, struct request *request, struct entry *entry,
		  struct reply *reply)
{
	struct chunk *chunk;
	struct codec codec;
	int error = side_fetch(side, request, &chunk, &codec, reply);

	*entry = (struct entry){ 0 };
	if (!error) {
		codec_entry(&codec, entry);
		error = codec_ended(&codec) ? 0 : malformed();
	}
	store_give_chunk(side->store, chunk);
	return error;
}

static int read_entries(const struct side *side, uint16_t handle, struct entries *entries)
{
	size_t before;
	int error;

	do {
		struct chunk *chunk;
		struct codec codec;

		before = entries->count;
		error = side_fetch(side, &(struct request){ .op = OP_LIST, .handle = handle },
				   &chunk, &codec, NULL);
		if (!error && (error = entries_decode(entries, &codec)) == -EBADMSG)
			error = malformed();
		store_give_chunk(side->store, chunk);
	} while (!error && entries->count > before);
	return error;
}

int side_list(const struct side *side, const char *path, uint16_t flags, struct entries *entries)
{
	struct request request = { .op = OP_OPEN, .flags = flags, .path = path };
	int error = store_take_handle(side->store, &request.handle);
	struct outcome outcome = { 0 };

	*entries = (struct entries){ 0 };
	if (error)
		return error;
	error = side_call(side, &request, NULL, NULL)
			?: read_entries(side, request.handle, entries);
	store_spoil(side->store, &outcome, error);
	side_send(side, &(struct request){ .op = OP_CLOSE, .handle = request.handle }, NULL,
		  &outcome, NULL);
	store_give_handle(side->store, request.handle);
	error = store_wait(side->store, &outcome);

	entries_sort(entries);
	for (size_t i = 0; !error && i < entries->count; i++) {
		const char *name = entries->at[i].path;

		if (!*name || strchr(name, '/') || path_check(name, PATH_BYTES_MAX))
			error = malformed();
	}
	return error;
}
