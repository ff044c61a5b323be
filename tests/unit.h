/* cmocka, and the form of a test. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
/* After the four headers that it needs. */
#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
