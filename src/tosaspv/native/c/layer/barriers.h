/* A graph runs as compute shaders, so its stage and its accesses become theirs. */

#ifndef TOSASPV_BARRIERS_H
#define TOSASPV_BARRIERS_H

#include "layer.h"

static inline VkFlags64 replaced(VkFlags64 flags, VkFlags64 old, VkFlags64 with) {
    return flags & old ? (flags & ~old) | with : flags;
}

static inline VkPipelineStageFlags2 translated_stages(VkPipelineStageFlags2 stages) {
    return replaced(stages, VK_PIPELINE_STAGE_2_DATA_GRAPH_BIT_ARM,
                    VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT);
}

#endif
