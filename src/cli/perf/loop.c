/* Reads loops, and steps through their values. */
#include "cli/perf/loop.h"

#include <string.h>

#include "base/value.h"
#include "cli/perf/options.h"

static bool find_variable(const char *name, struct perf_loop *loop)
{
	struct perf_option option;

	for (int dashes = 2; dashes; dashes--) {
		snprintf(loop->spelling, sizeof(loop->spelling), "%.*s%s", dashes, "--",
			 *name ? name : "msg_size");
		if (perf_find_option(loop->spelling, &option))
			return option.takes_value &&
			       (option.parameter ||
				(option.action && option.action->action == ACTION_PRECISION));
	}
	return false;
}

bool perf_parse_loop(const char *text, struct perf_loop *loop)
{
	char copy[128], *rest = copy, *parts[4];

	if ((size_t)snprintf(copy, sizeof(copy), "%s", text) >= sizeof(copy))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (!(parts[i] = strsep(&rest, ":")))
			return false;
	loop->first = loop->multiplies = *parts[3] == '*';
	if (rest || !find_variable(parts[0], loop) ||
	    (*parts[1] && !parse_size(parts[1], &loop->first)) ||
	    !parse_size(parts[2], &loop->last) ||
	    !parse_size(parts[3] + loop->multiplies, &loop->step))
		return false;
	return loop->first <= loop->last &&
	       (loop->multiplies ? loop->first && loop->step > 1 : loop->step);
}

bool perf_advance_loops(const struct perf_loop *loops, size_t count, uint64_t *values)
{
	for (size_t i = count; i--;) {
		const struct perf_loop *loop = &loops[i];

		if (loop->multiplies ? values[i] <= loop->last / loop->step
				     : loop->step <= loop->last - values[i]) {
			values[i] =
				loop->multiplies ? values[i] * loop->step : values[i] + loop->step;
			return true;
		}
		values[i] = loop->first;
	}
	return false;
}
