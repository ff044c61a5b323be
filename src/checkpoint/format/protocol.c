/* Encodes requests and replies, and checks every field that has a bound. */
#include "checkpoint/format/protocol.h"

#include <stdio.h>

#include "common/error.h"

#define ERRNO_MAX 4095

int payload_check(const struct payload *payload, const void *data, const char *path)
{
	if (data && checksum_equal(payload->sum, checksum_of(data, payload->length)))
		return 0;
	return fail(-EBADMSG,
		    "data for " PATH_FORMAT
		    " did not match its checksum: it was changed during the "
		    "write, or damaged in memory or on the way",
		    path);
}

int source_changed(const char *path)
{
	return fail(-ESTALE,
		    PATH_FORMAT " changed while it was being read; copy it once it is still", path);
}

int scan_check(const struct request *request, const struct reply *reply)
{
	if (reply->offset > request->offset && reply->offset <= request->limit &&
	    (reply->offset == request->limit || reply->offset % BLOCK_BYTES == 0) &&
	    (!reply->block_count || reply->blocks[0].index >= request->offset / BLOCK_BYTES))
		return 0;
	return fail(-EPROTO, "the server summed another part of a file than was asked");
}

void reply_describe(struct reply *reply, const struct stat *status)
{
	reply->attributes = attributes_of(status);
	reply->inode = status->st_ino;
	reply->links = (uint32_t)status->st_nlink;
}

void reply_fail(struct reply *reply, int error)
{
	*reply = (struct reply){ .slot = reply->slot, .error = (uint16_t)-error };
	snprintf(reply->text, sizeof(reply->text), "%s", adv_last_error());
}

static void codec_payload(struct codec *codec, struct payload *payload)
{
	codec_field(codec, payload->length);
	codec_checksum(codec, &payload->sum);
	codec_field(codec, payload->seal.nonce);
	codec_bytes(codec, payload->seal.tag, sizeof(payload->seal.tag));
	codec_require(codec, payload->length <= BLOCK_BYTES);
}

static void codec_request(struct codec *codec, struct request *request, char *path)
{
	codec_field(codec, request->op);
	codec_field(codec, request->slot);
	codec_field(codec, request->flags);
	codec_field(codec, request->handle);
	codec_field(codec, request->base);
	codec_field(codec, request->offset);
	codec_field(codec, request->limit);
	codec_field(codec, request->address);
	codec_field(codec, request->rkey);
	codec_payload(codec, &request->payload);
	codec_attributes(codec, &request->attributes);
	codec_identity(codec, &request->identity);
	codec_text(codec, path, PATH_BYTES_MAX);

	codec_require(codec, request->op < OP_COUNT && request->slot < WINDOW);
	codec_require(codec, request->handle < HANDLES_MAX && request->base < HANDLES_MAX);
	codec_require(codec, (request->payload.length > 0) == (op_sends_payload(request->op) ||
							       op_fetches_payload(request->op)));
	codec_require(codec, request->op == OP_CATALOG || request->offset <= FILE_BYTES_MAX);
	codec_require(codec, request->limit <= (request->op == OP_WRITE ? request->payload.length
									: FILE_BYTES_MAX));
}

size_t request_encode(struct request *request, uint8_t bytes[REQUEST_BYTES_MAX])
{
	struct codec codec = encoder(bytes, REQUEST_BYTES_MAX);

	codec_request(&codec, request, (char *)(request->path ? request->path : ""));
	return codec.failed ? 0 : codec.at;
}

bool request_decode(const void *bytes, size_t size, struct request *request,
		    char path[PATH_BYTES_MAX + 1])
{
	struct codec codec = decoder(bytes, size);

	*request = (struct request){ .path = path };
	codec_request(&codec, request, path);
	return codec_ended(&codec);
}

static void codec_reply(struct codec *codec, struct reply *reply)
{
	codec_field(codec, reply->slot);
	codec_field(codec, reply->block_count);
	codec_field(codec, reply->flags);
	codec_field(codec, reply->error);
	codec_field(codec, reply->offset);
	codec_payload(codec, &reply->payload);
	codec_attributes(codec, &reply->attributes);
	codec_field(codec, reply->inode);
	codec_field(codec, reply->links);
	codec_identity(codec, &reply->identity);
	if (!codec_require(codec,
			   reply->slot < WINDOW && reply->error <= ERRNO_MAX &&
				   reply->offset <= FILE_BYTES_MAX &&
				   reply->block_count <= (reply->error ? 0 : SCAN_BLOCKS_MAX)))
		return;
	if (reply->error)
		codec_text(codec, reply->text, REPLY_TEXT_MAX);
	for (size_t i = 0; i < reply->block_count; i++) {
		struct block *block = &reply->blocks[i];

		codec_block(codec, block);
		codec_require(codec,
			      block->index < (reply->offset + BLOCK_BYTES - 1) / BLOCK_BYTES &&
				      (!i || block[-1].index < block->index));
	}
}

size_t reply_encode(struct reply *reply, uint8_t bytes[REPLY_BYTES_MAX])
{
	struct codec codec = encoder(bytes, REPLY_BYTES_MAX);

	codec_reply(&codec, reply);
	return codec.failed ? 0 : codec.at;
}

bool reply_decode(const void *bytes, size_t size, struct reply *reply)
{
	struct codec codec = decoder(bytes, size);

	*reply = (struct reply){ 0 };
	codec_reply(&codec, reply);
	return codec_ended(&codec);
}

void codec_piece(struct codec *codec, uint64_t *offset, uint32_t *length)
{
	codec_field(codec, *offset);
	codec_field(codec, *length);
	codec_require(codec, *offset <= FILE_BYTES_MAX && *length <= BLOCK_BYTES);
}

void codec_space(struct codec *codec, struct space *space)
{
	codec_field(codec, space->bytes);
	codec_field(codec, space->free_bytes);
	codec_field(codec, space->available_bytes);
	codec_field(codec, space->files);
	codec_field(codec, space->free_files);
}

void codec_listing(struct codec *codec, struct listing *listing)
{
	codec_summary(codec, &listing->summary);
	codec_field(codec, listing->state);
	codec_field(codec, listing->ranks_missing);
	codec_text(codec, listing->missing, MISSING_TEXT_MAX);
	codec_text(codec, listing->job, JOB_BYTES_MAX);
	codec_require(codec, listing->summary.identity.number <= NUMBER_MAX);
}
