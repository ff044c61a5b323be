/*
 * The exported verbs, each of which goes to the software device or to rdma-core. They have no
 * version, which lets them satisfy a reference to any version.
 */
#include "base/settings.h"
#include "device/inspect/call.h"
#include "device/runtime/wait.h"
#include "device/verbs/ah.h"
#include "device/verbs/buffer.h"
#include "device/verbs/mr.h"
#include "device/verbs/multicast.h"
#include "device/verbs/qp.h"
#include "device/verbs/query.h"
#include "device/verbs/srq.h"
#include "device/view/cards.h"

#include <stdio.h>

#define REFUSED failure(EOPNOTSUPP)
#define NO_OBJECT null_failure(EOPNOTSUPP)

/* Programs say no more than that there is no device, so this one mistake is told in words. */
static struct ibv_device **list_devices(int *count)
{
	const struct setting *invalid = settings_first_invalid();

	if (!invalid)
		return device_list(count);
	fprintf(stderr, "adverb: %s must be %s\n", invalid->variable, invalid->expected);
	if (count)
		*count = 0;
	return null_failure(EINVAL);
}

/*
 * The C name is ours and the symbol is theirs, so that no header's macro or newer prototype is in
 * the way. `real` is rdma-core's function, if the call is to go there and it has one.
 */
#define ENTRY(type, name, parameters)                                                        \
	__attribute__((visibility("default"))) type export_##name parameters __asm__(#name); \
	type export_##name parameters
#define FIND_REAL(name, wanted)     \
	static void *_Atomic cache; \
	__typeof__(export_##name) *real = (wanted) ? cards_function(#name, &cache) : NULL

/* A newer function that an older rdma-core lacks is one that the software device refuses too. */
#define OURS(type, name, parameters, arguments, software)                                    \
	ENTRY(type, name, parameters)                                                        \
	{                                                                                    \
		static _Atomic uint8_t known_verb;                                           \
		FIND_REAL(name, cards_chosen());                                             \
		if (real)                                                                    \
			return real arguments;                                               \
		RETURN_INSPECTED(type, call_verb_of(#name, &known_verb), FIRST_OF arguments, \
				 software);                                                  \
	}
#define FIRST_OF(first, ...) ((uintptr_t)first + 0) /* NOLINT(bugprone-macro-parentheses) */
#define OURS_VOID(name, parameters, arguments, software)         \
	ENTRY(void, name, parameters)                            \
	{                                                        \
		FIND_REAL(name, cards_chosen());                 \
		return real ? real arguments : (void)(software); \
	}
#define THEIRS(type, name, parameters, arguments, missing) \
	ENTRY(type, name, parameters)                      \
	{                                                  \
		FIND_REAL(name, true);                     \
		return real ? real arguments : (missing);  \
	}
#define THEIRS_VOID(name, parameters, arguments) THEIRS(void, name, parameters, arguments, (void)0)

#include "device/abi/exports.def"
