/* cmocka, and the form of a test. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
/* After the four headers that it needs. */
#include <cmocka.h>

#include "lack.h"

/* skip() is for a test that does not apply; this is for one that CI must run. */
#define skip_for_lack(what) (report_lack(what) ? _fail(__FILE__, __LINE__) : skip())

#define TEST(name) static void name(void **state __attribute__((unused)))
