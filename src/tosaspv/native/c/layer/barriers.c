#include "barriers.h"

#include "commands.h"

static VkAccessFlags2 translated_accesses(VkAccessFlags2 accesses) {
    accesses = replaced(accesses, VK_ACCESS_2_DATA_GRAPH_READ_BIT_ARM, VK_ACCESS_2_SHADER_READ_BIT);
    return replaced(accesses, VK_ACCESS_2_DATA_GRAPH_WRITE_BIT_ARM, VK_ACCESS_2_SHADER_WRITE_BIT);
}

/* Every kind of barrier starts as a VkMemoryBarrier2 does. The copies go at `*room`. */
static void *translated_barriers(const void *barriers, uint32_t count, size_t size, char **room) {
    char *copies = *room;
    for (uint32_t i = 0; i < count; i++, *room += size) {
        VkMemoryBarrier2 head;
        memcpy(*room, (const char *)barriers + (i * size), size);
        memcpy(&head, *room, sizeof head);
        head.srcStageMask = translated_stages(head.srcStageMask);
        head.dstStageMask = translated_stages(head.dstStageMask);
        head.srcAccessMask = translated_accesses(head.srcAccessMask);
        head.dstAccessMask = translated_accesses(head.dstAccessMask);
        memcpy(*room, &head, sizeof head);
    }
    return count ? copies : NULL;
}

/* A tensor's barrier may stand in the chain by itself. */
static VkTensorDependencyInfoARM tensor_barriers(const VkDependencyInfo *info) {
    const VkTensorDependencyInfoARM *several = CHAINED(info->pNext, TENSOR_DEPENDENCY_INFO_ARM);
    const VkTensorMemoryBarrierARM *one = CHAINED(info->pNext, TENSOR_MEMORY_BARRIER_ARM);
    const VkTensorDependencyInfoARM alone = {VK_STRUCTURE_TYPE_TENSOR_DEPENDENCY_INFO_ARM, NULL,
                                             one != NULL, one};
    return several ? *several : alone;
}

static size_t room_for(const VkDependencyInfo *info) {
    return sizeof *info + sizeof(VkTensorDependencyInfoARM) +
           (info->memoryBarrierCount * sizeof(VkMemoryBarrier2)) +
           (info->bufferMemoryBarrierCount * sizeof(VkBufferMemoryBarrier2)) +
           (info->imageMemoryBarrierCount * sizeof(VkImageMemoryBarrier2)) +
           (tensor_barriers(info).tensorMemoryBarrierCount * sizeof(VkTensorMemoryBarrierARM));
}

#define TRANSLATE(owner, array, count)                                                             \
    (owner)->array =                                                                               \
        translated_barriers((owner)->array, (owner)->count, sizeof *(owner)->array, room)

static void translate(VkDependencyInfo *info, char **room) {
    TRANSLATE(info, pMemoryBarriers, memoryBarrierCount);
    TRANSLATE(info, pBufferMemoryBarriers, bufferMemoryBarrierCount);
    TRANSLATE(info, pImageMemoryBarriers, imageMemoryBarrierCount);
    VkTensorDependencyInfoARM *tensors = (VkTensorDependencyInfoARM *)*room;
    *room += sizeof *tensors;
    *tensors = tensor_barriers(info);
    if (tensors->tensorMemoryBarrierCount) {
        TRANSLATE(tensors, pTensorMemoryBarriers, tensorMemoryBarrierCount);
        info->pNext = tensors;
    }
}

/* The copies, to be freed. Without memory for them the command buffer has failed. */
static VkDependencyInfo *translated(VkCommandBuffer commands, const VkDependencyInfo *infos,
                                    uint32_t count) {
    size_t size = 1;
    for (uint32_t i = 0; i < count; i++) {
        size += room_for(&infos[i]);
    }
    VkDependencyInfo *copies = malloc(size);
    if (!copies) {
        recording_of(device_of(commands), commands)->failure = VK_ERROR_OUT_OF_HOST_MEMORY;
        return NULL;
    }
    char *room = (char *)(copies + count);
    for (uint32_t i = 0; i < count; i++) {
        copies[i] = infos[i];
        translate(&copies[i], &room);
    }
    return copies;
}

void layer_CmdPipelineBarrier2(VkCommandBuffer commands, const VkDependencyInfo *info) {
    VkDependencyInfo *copy = translated(commands, info, 1);
    if (copy) {
        device_of(commands)->next.CmdPipelineBarrier2(commands, copy);
    }
    free(copy);
}

void layer_CmdSetEvent2(VkCommandBuffer commands, VkEvent event, const VkDependencyInfo *info) {
    VkDependencyInfo *copy = translated(commands, info, 1);
    if (copy) {
        device_of(commands)->next.CmdSetEvent2(commands, event, copy);
    }
    free(copy);
}

void layer_CmdWaitEvents2(VkCommandBuffer commands, uint32_t count, const VkEvent *events,
                          const VkDependencyInfo *infos) {
    VkDependencyInfo *copies = translated(commands, infos, count);
    if (copies) {
        device_of(commands)->next.CmdWaitEvents2(commands, count, events, copies);
    }
    free(copies);
}

void layer_CmdResetEvent2(VkCommandBuffer commands, VkEvent event, VkPipelineStageFlags2 stages) {
    device_of(commands)->next.CmdResetEvent2(commands, event, translated_stages(stages));
}

void layer_CmdWriteTimestamp2(VkCommandBuffer commands, VkPipelineStageFlags2 stage,
                              VkQueryPool pool, uint32_t query) {
    device_of(commands)->next.CmdWriteTimestamp2(commands, translated_stages(stage), pool, query);
}
