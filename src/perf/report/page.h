/* The report: one HTML page, with no script and no reference to anything outside it. */
#pragma once
#include <stdio.h>

#include "perf/report/gate.h"

void report_write_page(FILE *page, const struct report *report);
