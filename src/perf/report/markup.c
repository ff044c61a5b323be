/* Escapes texts, and gives figures their units. */
#include "perf/report/markup.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/util.h"

static bool is_utf8(const char *text)
{
	json_t *checked = json_string(text);
	bool valid = checked;

	json_decref(checked);
	return valid;
}

void report_put_text(FILE *page, const char *text)
{
	bool keeps_all = text && is_utf8(text);

	for (const unsigned char *at = (const unsigned char *)text; at && *at; at++) {
		/* U+0080 to U+009F are control characters too, and the page may go to a terminal.
		 */
		if (keeps_all && at[0] == 0xc2 && at[1] <= 0x9f)
			fprintf(page, "\\xc2\\x%02x", *++at);
		else if (*at < ' ' || *at == 0x7f || (*at > 0x7f && !keeps_all))
			fprintf(page, "\\x%02x", *at);
		else if (strchr("<>&\"'", *at))
			fprintf(page, "&#%u;", *at);
		else
			fputc(*at, page);
	}
}

double report_scale(enum perf_figure figure, double value, const char **unit)
{
	static const char *const units[][5] = {
		[PERF_LATENCY] = { "ns", "µs", "ms", "s" },
		[PERF_BANDWIDTH] = { "B/s", "kB/s", "MB/s", "GB/s", "TB/s" },
		[PERF_RATE] = { "/s", "k/s", "M/s", "G/s" },
	};
	double scale = figure == PERF_LATENCY ? 1e3 : 1;
	size_t step = 0;

	for (; value * scale >= 999.5 && step + 1 < ARRAY_SIZE(units[0]) && units[figure][step + 1];
	     step++)
		scale /= 1000;
	*unit = units[figure][step];
	return scale;
}

void report_put_figure(FILE *page, enum perf_figure figure, double value)
{
	const char *unit;
	double scale = report_scale(figure, value, &unit);

	fprintf(page, value ? "%.3g %s" : "%.0f%.0s", value * scale, unit);
}

void report_put_size(FILE *page, double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB" };
	size_t step = 0;

	for (; bytes >= 1024 && !fmod(bytes, 1024) && step + 1 < ARRAY_SIZE(units); step++)
		bytes /= 1024;
	fprintf(page, "%.0f %s", bytes, units[step]);
}
