/* The state that the application binds. Kernels replace that of compute, which a graph must leave
   alone, so the calls that set it are kept and made again afterwards. */

#include "commands.h"

typedef enum setting_kind { BOUND_SETS, PUSHED_DESCRIPTORS, PUSHED_CONSTANTS } setting_kind;

/* One call, in a list that has the newest first. */
typedef struct setting {
    struct setting *older;
    setting_kind kind;
    VkPipelineLayout layout;
    VkShaderStageFlags stages;
    uint32_t first, count; /* Of the sets, or of the bytes. */
    uint32_t offset_count;
    VkWriteDescriptorSet write; /* Of one descriptor, or of a binding's several. */
    VkWriteDescriptorSetTensorARM tensors;
    uint64_t data[]; /* The sets and then their dynamic offsets, the descriptors, or the bytes. */
} setting;

static bool supersedes(const setting *newer, const setting *old) {
    if ((newer->kind == PUSHED_CONSTANTS) != (old->kind == PUSHED_CONSTANTS) ||
        old->stages & ~newer->stages || old->first < newer->first ||
        old->first + old->count > newer->first + newer->count) {
        return false;
    }
    /* Pushing adds to a set's descriptors. */
    return newer->kind != PUSHED_DESCRIPTORS || old->kind != PUSHED_DESCRIPTORS ||
           (old->write.dstBinding == newer->write.dstBinding &&
            old->write.dstArrayElement == newer->write.dstArrayElement &&
            old->write.descriptorCount <= newer->write.descriptorCount);
}

/* The kept call has room for `size` bytes of data, and starts with `data_size` of them. */
static setting *remember(recording *state, setting call, const void *data, size_t data_size,
                         size_t size) {
    for (setting **link = &state->settings; *link;) {
        setting *old = *link;
        if (supersedes(&call, old)) {
            *link = old->older;
            free(old);
        } else {
            link = &old->older;
        }
    }
    setting *kept = malloc(sizeof *kept + size);
    if (!kept) {
        state->failure = VK_ERROR_OUT_OF_HOST_MEMORY;
        return NULL;
    }
    *kept = call;
    memcpy(kept->data, data, data_size);
    kept->older = state->settings;
    state->settings = kept;
    return kept;
}

void forget_compute_state(recording *state) {
    state->compute_pipeline = VK_NULL_HANDLE;
    while (state->settings) {
        setting *freed = state->settings;
        state->settings = freed->older;
        free(freed);
    }
}

static void repeat(const layer_device *device, const setting *call, VkCommandBuffer commands) {
    const VkPipelineBindPoint compute = VK_PIPELINE_BIND_POINT_COMPUTE;
    if (call->kind == BOUND_SETS) {
        device->next.CmdBindDescriptorSets(commands, compute, call->layout, call->first,
                                           call->count, (const VkDescriptorSet *)call->data,
                                           call->offset_count,
                                           (const uint32_t *)(call->data + call->count));
    } else if (call->kind == PUSHED_DESCRIPTORS) {
        device->next.CmdPushDescriptorSet(commands, compute, call->layout, call->first, 1,
                                          &call->write);
    } else {
        device->next.CmdPushConstants(commands, call->layout, call->stages, call->first,
                                      call->count, call->data);
    }
}

void restore_compute_state(const layer_device *device, const recording *state,
                           VkCommandBuffer commands) {
    if (state->compute_pipeline) {
        device->next.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                     state->compute_pipeline);
    }
    for (const setting *done = NULL; done != state->settings;) { /* Oldest first. */
        const setting *call = state->settings;
        while (call->older != done) {
            call = call->older;
        }
        repeat(device, call, commands);
        done = call;
    }
}

void layer_CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline bound) {
    layer_device *device = device_of(commands);
    if (point == VK_PIPELINE_BIND_POINT_COMPUTE) {
        recording_of(device, commands)->compute_pipeline = bound;
    } else if (point == VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM) {
        recording_of(device, commands)->graph_pipeline = bound;
        if (!device->has_graphs_beneath || look_up(device, &device->pipelines, bound)) {
            return;
        }
    }
    device->next.CmdBindPipeline(commands, point, bound);
}

static void remember_sets(recording *state, VkPipelineLayout layout, uint32_t first, uint32_t count,
                          const VkDescriptorSet *sets, uint32_t offset_count,
                          const uint32_t *offsets) {
    const setting call = {.kind = BOUND_SETS,
                          .layout = layout,
                          .first = first,
                          .count = count,
                          .offset_count = offset_count};
    const size_t set_bytes = count * sizeof(VkDescriptorSet);
    const size_t offset_bytes = offset_count * sizeof *offsets;
    setting *kept = remember(state, call, (const void *)sets, set_bytes, set_bytes + offset_bytes);
    if (kept && offset_count) {
        memcpy(kept->data + count, offsets, offset_bytes);
    }
}

void layer_CmdBindDescriptorSets(VkCommandBuffer commands, VkPipelineBindPoint point,
                                 VkPipelineLayout layout, uint32_t first, uint32_t count,
                                 const VkDescriptorSet *sets, uint32_t offset_count,
                                 const uint32_t *offsets) {
    layer_device *device = device_of(commands);
    if (point == VK_PIPELINE_BIND_POINT_COMPUTE) {
        remember_sets(recording_of(device, commands), layout, first, count, sets, offset_count,
                      offsets);
    } else if (point == VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM) {
        recording *state = recording_of(device, commands);
        for (uint32_t i = 0; i < count && first + i < MOST_SETS; i++) {
            state->graph_sets[first + i] = sets[i];
        }
        if (!device->has_graphs_beneath) {
            return;
        }
    }
    device->next.CmdBindDescriptorSets(commands, point, layout, first, count, sets, offset_count,
                                       offsets);
}

void layer_CmdBindDescriptorSets2(VkCommandBuffer commands, const VkBindDescriptorSetsInfo *info) {
    layer_device *device = device_of(commands);
    if (info->stageFlags & VK_SHADER_STAGE_COMPUTE_BIT && info->layout) {
        remember_sets(recording_of(device, commands), info->layout, info->firstSet,
                      info->descriptorSetCount, info->pDescriptorSets, info->dynamicOffsetCount,
                      info->pDynamicOffsets);
    }
    device->next.CmdBindDescriptorSets2(commands, info);
}

/* Every bind point shares the push constants, so those of graphics are kept too. */
static void remember_constants(recording *state, VkPipelineLayout layout, VkShaderStageFlags stages,
                               uint32_t offset, uint32_t size, const void *values) {
    const setting call = {.kind = PUSHED_CONSTANTS,
                          .layout = layout,
                          .stages = stages,
                          .first = offset,
                          .count = size};
    remember(state, call, values, size, size);
}

void layer_CmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout,
                            VkShaderStageFlags stages, uint32_t offset, uint32_t size,
                            const void *values) {
    layer_device *device = device_of(commands);
    remember_constants(recording_of(device, commands), layout, stages, offset, size, values);
    device->next.CmdPushConstants(commands, layout, stages, offset, size, values);
}

void layer_CmdPushConstants2(VkCommandBuffer commands, const VkPushConstantsInfo *info) {
    layer_device *device = device_of(commands);
    if (info->layout) {
        remember_constants(recording_of(device, commands), info->layout, info->stageFlags,
                           info->offset, info->size, info->pValues);
    }
    device->next.CmdPushConstants2(commands, info);
}

/* The array that a write of its type uses, and the size of an element. NULL for rarer types. */
static const void *descriptors_of(const VkWriteDescriptorSet *write, size_t *size) {
    const VkWriteDescriptorSetTensorARM *tensors =
        CHAINED(write->pNext, WRITE_DESCRIPTOR_SET_TENSOR_ARM);
    *size = sizeof(VkBufferView);
    switch (write->descriptorType) {
    case VK_DESCRIPTOR_TYPE_SAMPLER:
    case VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER:
    case VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE:
    case VK_DESCRIPTOR_TYPE_STORAGE_IMAGE:
        *size = sizeof(VkDescriptorImageInfo);
        return write->pImageInfo;
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER:
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER:
        *size = sizeof(VkDescriptorBufferInfo);
        return write->pBufferInfo;
    case VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER:
    case VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER:
        return (const void *)write->pTexelBufferView;
    default:
        return tensors ? (const void *)tensors->pTensorViews : NULL;
    }
}

static void remember_write(recording *state, VkPipelineLayout layout, uint32_t set,
                           const VkWriteDescriptorSet *write) {
    size_t size = 0;
    const void *descriptors = descriptors_of(write, &size);
    const setting call = {
        .kind = PUSHED_DESCRIPTORS, .layout = layout, .first = set, .count = 1, .write = *write};
    const size_t bytes = size * write->descriptorCount;
    setting *kept = descriptors ? remember(state, call, descriptors, bytes, bytes) : NULL;
    if (!kept) {
        return;
    }
    const void *data = kept->data;
    kept->tensors = (VkWriteDescriptorSetTensorARM){
        VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_TENSOR_ARM, NULL, write->descriptorCount, data};
    kept->write.pNext =
        write->descriptorType == VK_DESCRIPTOR_TYPE_TENSOR_ARM ? &kept->tensors : NULL;
    kept->write.pImageInfo = descriptors == write->pImageInfo ? data : NULL;
    kept->write.pBufferInfo = data;
    kept->write.pTexelBufferView = data;
}

void layer_CmdPushDescriptorSet(VkCommandBuffer commands, VkPipelineBindPoint point,
                                VkPipelineLayout layout, uint32_t set, uint32_t count,
                                const VkWriteDescriptorSet *writes) {
    layer_device *device = device_of(commands);
    for (uint32_t i = 0; point == VK_PIPELINE_BIND_POINT_COMPUTE && i < count; i++) {
        remember_write(recording_of(device, commands), layout, set, &writes[i]);
    }
    if (point != VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM) { /* Its dispatch will find no tensors. */
        device->next.CmdPushDescriptorSet(commands, point, layout, set, count, writes);
    }
}
