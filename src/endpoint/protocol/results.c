/* Grows a ring of results, and explains their errors. */
#include "endpoint/protocol/results.h"

#include <errno.h>
#include <stdlib.h>

bool results_grow(struct results *results)
{
	uint32_t capacity = max_u32(64, 2 * results->capacity),
		 count = results->tail - results->head;
	struct adv_result *ring = capacity > RESULTS_MAX ? NULL : malloc(capacity * sizeof(*ring));

	if (!ring)
		return false;
	for (uint32_t i = 0; i < count; i++)
		ring[i] = results->ring[(results->head + i) & (results->capacity - 1)];
	free(results->ring);
	*results = (struct results){ ring, capacity, 0, count, results->promised };
	return true;
}

const char *adv_result_explain(int error)
{
	static const struct {
		int error;
		const char *text;
	} texts[] = {
		{ 0, "it succeeded" },
		{ -EMSGSIZE, "the message was longer than the receive; post a larger one" },
		{ -ECANCELED, "the receive was cancelled" },
		{ -ENOMSG, "no waiting message matches" },
		{ -EHOSTUNREACH,
		  "the peer was silent for too long: it has ended or is stopped, its "
		  "device cannot be reached from this one (adv0 reaches one host only), or the "
		  "path drops packets as long as the MTU" },
		{ -ECONNRESET, "the peer has closed its endpoint, restarted, or given up on us" },
		{ -EPROTONOSUPPORT,
		  "the peer speaks another version; use one release at both ends" },
		{ -EPROTO, "the peer broke the protocol" },
		{ -ENOKEY, "the peer has no region with that key" },
		{ -ERANGE, "the span does not lie within the peer's region" },
		{ -EACCES, "the peer's region does not allow that, or was destroyed meanwhile" },
		{ -EINVAL, "the target of the atomic is not aligned to its size" },
		{ -ENOBUFS,
		  "too many results are unread; read the queue, and post the receive again" },
		{ -ENOMEM, "memory ran out" },
		{ -EIO, "the device has failed; the next call on the endpoint says how" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i].error == error)
			return texts[i].text;
	return "this is no error of an endpoint";
}
