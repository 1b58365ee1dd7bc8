/* All that a program depends on, as the bytes that native/layer_request.py reads. Their digest is
   the program's key. */

#ifndef TOSASPV_REQUEST_H
#define TOSASPV_REQUEST_H

#include <stdio.h>

#include "layer.h"
#include "sha256.h"

typedef struct graph_request {
    const VkDataGraphPipelineCreateInfoARM *info;
    const VkDataGraphPipelineShaderModuleCreateInfoARM *source;
    const void *code;
    size_t code_bytes;
    bool wants_ladder; /* The driver has failed on the best plan. This is no part of the key. */
} graph_request;

/* This fails for a tensor that no TOSA graph could have. */
tosaspv_status digest_request(const graph_request *request, uint8_t digest[DIGEST_BYTES]);
/* For a request that has a digest. */
bool write_request(const graph_request *request, FILE *file);

#endif
