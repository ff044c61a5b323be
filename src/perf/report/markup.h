/* Texts and figures, as HTML and SVG take them. */
#pragma once
#include <stdio.h>

#include "perf/test.h"

/* As text, in an element or a quoted attribute, whatever it holds. NULL is empty. */
void report_put_text(FILE *page, const char *text);

/* In the unit of struct report_entry's value. */
void report_put_figure(FILE *page, enum perf_figure figure, double value);
/* What to multiply such a value by, to have it in the `*unit` that suits it. */
double report_scale(enum perf_figure figure, double value, const char **unit);
void report_put_size(FILE *page, double bytes);
