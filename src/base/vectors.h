/*
 * xxHash and ISA-L return with the upper halves of the vector registers in use. Until those are
 * cleared, Intel's processors run the thread, and each thread that it starts, up to a quarter
 * slower.
 */
#pragma once

#if defined(__x86_64__)
static __attribute__((noinline, unused, target("avx"))) void clear_upper_halves(void)
{
	__builtin_ia32_vzeroupper();
}
#endif

/* To be called after each call into those libraries. */
static inline void vectors_tidy(void)
{
#if defined(__x86_64__)
	if (__builtin_cpu_supports("avx"))
		clear_upper_halves();
#endif
}
