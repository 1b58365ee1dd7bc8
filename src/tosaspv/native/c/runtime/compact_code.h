/* Restoring SPIR-V from the form that native/compact_code.py describes. */

#ifndef TOSASPV_COMPACT_CODE_H
#define TOSASPV_COMPACT_CODE_H

#include "calls.h"

/* `words` is to be freed, even after a failure. */
tosaspv_status tosaspv_restore_code(const uint8_t *bytes, size_t size, uint32_t **words,
                                    size_t *count);

#endif
