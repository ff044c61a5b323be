/* A process has one exception from Yama, and the program's own choice of it comes first. */
#include "device/libc/forward.h"
#include "device/shm/yama.h"

#include <stdarg.h>
#include <sys/prctl.h>

ENTRY(int, prctl, (int option, ...))
{
	unsigned long values[4];
	va_list rest;

	va_start(rest, option);
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = va_arg(rest, unsigned long);
	va_end(rest);
	if (option == PR_SET_PTRACER)
		store_relaxed(&program_has_set_ptracer, true);
	return FORWARD(prctl, -1, option, values[0], values[1], values[2], values[3]);
}
