/* Encodes and checks the messages of the greeting. */
#include "checkpoint/format/greeting.h"

#define MAGIC "ADVSTORE"

static void codec_lanes(struct codec *codec, struct lanes *lanes)
{
	codec_field(codec, lanes->count);
	codec_bytes(codec, lanes->addresses, sizeof(lanes->addresses));
	codec_require(codec, lanes->count <= LANES_MAX);
}

bool codec_hello(struct codec codec, struct hello *hello)
{
	codec_magic(&codec, MAGIC);
	codec_field(&codec, hello->oldest_version);
	codec_field(&codec, hello->newest_version);
	codec_field(&codec, hello->flags);
	codec_bytes(&codec, hello->public_key, sizeof(hello->public_key));
	codec_bytes(&codec, hello->gid.raw, sizeof(hello->gid.raw));
	return !codec.failed;
}

bool codec_claim(struct codec codec, struct claim *claim)
{
	codec_magic(&codec, MAGIC);
	codec_field(&codec, claim->version);
	codec_field(&codec, claim->flags);
	codec_field(&codec, claim->timeout_s);
	codec_bytes(&codec, claim->public_key, sizeof(claim->public_key));
	codec_lanes(&codec, &claim->lanes);
	return codec_require(&codec, claim->lanes.count &&
					     claim->timeout_s <= ADV_TIMEOUT_MAX / ADV_SECOND);
}

bool codec_verdict(struct codec codec, struct verdict *verdict)
{
	codec_field(&codec, verdict->error);
	codec_field(&codec, verdict->flags);
	codec_lanes(&codec, &verdict->lanes);
	codec_bytes(&codec, verdict->text, sizeof(verdict->text));
	return codec_require(&codec, !verdict->text[sizeof(verdict->text) - 1] &&
					     (verdict->error || verdict->lanes.count));
}
