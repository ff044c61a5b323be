/* ISA-L's CRC-32, as Ethernet and gzip have it. */
#pragma once
#include "base/vectors.h"

#include <isa-l/crc.h>
#include <stddef.h>

static inline uint32_t crc32_of(uint32_t crc, const void *bytes, size_t length)
{
	crc = crc32_gzip_refl(crc, bytes, length);
	vectors_tidy();
	return crc;
}
