#include "weights.h"

enum { STEP = 8, BYTE_VALUES = 256 };

/* zlib's CRC-32, eight bytes at a time. tables[n][b] is the CRC of byte b and then n zeros. */
uint32_t tosaspv_checksum(const void *data, size_t count) {
    const uint8_t *bytes = (const uint8_t *)data;
    const uint32_t polynomial = 0xEDB88320U;
    uint32_t tables[STEP][BYTE_VALUES];
    for (uint32_t byte = 0; byte < BYTE_VALUES; byte++) {
        uint32_t crc = byte;
        for (int zeros = 0; zeros < STEP; zeros++) {
            for (int bit = 0; bit < 8; bit++) {
                crc = crc & 1 ? (crc >> 1) ^ polynomial : crc >> 1;
            }
            tables[zeros][byte] = crc;
        }
    }
    uint32_t crc = UINT32_MAX;
    for (; count >= STEP; count -= STEP, bytes += STEP) {
        crc = tables[7][(uint8_t)(bytes[0] ^ crc)] ^ tables[6][(uint8_t)(bytes[1] ^ (crc >> 8))] ^
              tables[5][(uint8_t)(bytes[2] ^ (crc >> 16))] ^ tables[4][bytes[3] ^ (crc >> 24)] ^
              tables[3][bytes[4]] ^ tables[2][bytes[5]] ^ tables[1][bytes[6]] ^ tables[0][bytes[7]];
    }
    for (; count; count--, bytes++) {
        crc = (crc >> 8) ^ tables[0][(uint8_t)(*bytes ^ crc)];
    }
    return ~crc;
}

tosaspv_status tosaspv_check_weights(const tosaspv_model *model, const void *weights, size_t size) {
    if (!weights || (uintptr_t)weights % sizeof(uint32_t)) {
        return failure(TOSASPV_MISUSE, "the weights must be given, aligned to 4 bytes", "");
    }
    if (size != model->weights_bytes) {
        return failure(TOSASPV_BAD_WEIGHTS, "the weights are cut short, or another model's", "");
    }
    return tosaspv_checksum(weights, size) == model->weights_checksum ? success()
                                                                      : damaged_weights();
}
