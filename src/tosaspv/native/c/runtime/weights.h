/* The weights hold kernels too, which a driver trusts, so none of them is used unchecked. */

#ifndef TOSASPV_WEIGHTS_H
#define TOSASPV_WEIGHTS_H

#include "calls.h"

static inline tosaspv_status damaged_weights(void) {
    return failure(TOSASPV_BAD_WEIGHTS, "the weights are damaged, or another model's", "");
}

uint32_t tosaspv_checksum(const void *data, size_t count);
tosaspv_status tosaspv_check_weights(const tosaspv_model *model, const void *weights, size_t size);

#endif
