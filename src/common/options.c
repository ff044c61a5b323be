/* Copies and checks option structs. */
#include "common/options.h"

#include <inttypes.h>
#include <string.h>

/* No options struct will reach this, so a larger size is an uninitialised field. */
#define OPTIONS_BYTES_MAX 4096

int options_copy(void *copy, size_t size, const void *given)
{
	const unsigned char *bytes = given;
	size_t given_size;

	memset(copy, 0, size);
	if (!given)
		return 0;
	memcpy(&given_size, given, sizeof(given_size));
	if (given_size < sizeof(given_size) || given_size > OPTIONS_BYTES_MAX)
		return fail(-EINVAL, "the options' size field is %zu; make them with ADV_OPTIONS()",
			    given_size);
	for (size_t i = size; i < given_size; i++)
		if (bytes[i])
			return fail(-EOPNOTSUPP, "an option is set that libadverb " ADVERB_VERSION
						 " does not know; install a newer library");
	memcpy(copy, given, min_u64(size, given_size));
	return 0;
}

int option_settle(uint32_t *value, const char *name, uint32_t fallback, uint32_t limit)
{
	if (!*value)
		*value = min_u32(fallback, limit);
	if (*value > limit)
		return fail(-EINVAL, "%s is %u, and may be at most %u", name, *value, limit);
	return 0;
}

int option_check_flags(uint64_t flags, const char *name, uint64_t known)
{
	if (flags & ~known)
		return fail(-EINVAL, "%s has unknown bits %#" PRIx64, name, flags & ~known);
	return 0;
}

int info_copy(void *theirs, const void *ours, size_t size)
{
	size_t room = *(size_t *)theirs;

	if (room < sizeof(room))
		return fail(-EINVAL, "set the size of the struct; ADV_OPTIONS() does");
	memset(theirs, 0, room);
	memcpy(theirs, ours, min_u64(room, size));
	*(size_t *)theirs = room;
	return 0;
}
