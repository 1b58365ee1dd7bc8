/* SHA-256, as FIPS 180-4 defines it. */

#ifndef TOSASPV_SHA256_H
#define TOSASPV_SHA256_H

#include <stddef.h>
#include <stdint.h>

enum { DIGEST_BYTES = 32, BLOCK_BYTES = 64 };

typedef struct sha256 {
    uint32_t state[8];
    uint64_t length;
    uint8_t block[BLOCK_BYTES];
} sha256;

void sha256_start(sha256 *hash);
void sha256_add(sha256 *hash, const void *data, size_t size);
void sha256_finish(sha256 *hash, uint8_t digest[DIGEST_BYTES]);

#endif
