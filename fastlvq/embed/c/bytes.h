/* Untyped bytes, whose last four may be the CRC-32 of the others in little-endian order. */
#ifndef FASTLVQ_BYTES_H
#define FASTLVQ_BYTES_H

#include "fields.h"

#define CHECKSUM_BYTES 4

INTERNAL uint32_t compute_crc32(const unsigned char *bytes, size_t size)
{
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1) * 0xEDB88320u;
    }
    return ~crc;
}

INTERNAL int has_valid_checksum(const void *bytes, size_t size)
{
    const uint32_t residue = 0x2144DF1Cu; /* the CRC-32 of any bytes followed by their CRC-32 */
    return size >= CHECKSUM_BYTES && compute_crc32((const unsigned char *)bytes, size) == residue;
}

INTERNAL void copy_bytes(void *target, const void *source, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)target)[i] = ((const unsigned char *)source)[i];
}

/* Return entry `index` of an array of int64_t that may not be aligned. */
INTERNAL int64_t read_integer(const void *array, size_t index)
{
    int64_t value;
    copy_bytes(&value, (const unsigned char *)array + index * sizeof value, sizeof value);
    return value;
}

#endif
