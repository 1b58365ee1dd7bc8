/* What an application can ask about the layer's objects, and the names that it gives them. */

#include "graph_pipelines.h"

static bool is_beneath(layer_device *device, const VkDataGraphPipelineInfoARM *info) {
    return device->has_graphs_beneath && info && info->dataGraphPipeline &&
           !look_up(device, &device->pipelines, info->dataGraphPipeline);
}

VkResult layer_GetDataGraphPipelineAvailablePropertiesARM(VkDevice handle,
                                                          const VkDataGraphPipelineInfoARM *info,
                                                          uint32_t *count,
                                                          VkDataGraphPipelinePropertyARM *kinds) {
    layer_device *device = device_of(handle);
    if (is_beneath(device, info)) {
        return device->next.GetDataGraphPipelineAvailablePropertiesARM(handle, info, count, kinds);
    }
    VkResult result = VK_SUCCESS;
    if (lists_one(count, kinds, &result)) {
        *kinds = VK_DATA_GRAPH_PIPELINE_PROPERTY_CREATION_LOG_ARM;
    }
    return result;
}

static VkResult give_text(const char *text, VkDataGraphPipelinePropertyQueryResultARM *answer) {
    const size_t size = strlen(text) + 1;
    const bool is_cut = answer->pData && answer->dataSize < size;
    answer->isText = VK_TRUE;
    answer->dataSize = is_cut ? answer->dataSize : size;
    if (answer->pData && answer->dataSize) {
        memcpy(answer->pData, text, answer->dataSize);
        ((char *)answer->pData)[answer->dataSize - 1] = 0;
    }
    return is_cut ? VK_INCOMPLETE : VK_SUCCESS;
}

/* A creation that failed gave VK_NULL_HANDLE, so that stands for the latest failure. */
VkResult layer_GetDataGraphPipelinePropertiesARM(VkDevice handle,
                                                 const VkDataGraphPipelineInfoARM *info,
                                                 uint32_t count,
                                                 VkDataGraphPipelinePropertyQueryResultARM *asked) {
    layer_device *device = device_of(handle);
    if (is_beneath(device, info)) {
        return device->next.GetDataGraphPipelinePropertiesARM(handle, info, count, asked);
    }
    VkResult result = VK_SUCCESS;
    lock(device);
    const graph_pipeline *graph =
        info ? map_find(&device->pipelines, info->dataGraphPipeline) : NULL;
    for (uint32_t i = 0; i < count && result >= 0; i++) {
        if (asked[i].property != VK_DATA_GRAPH_PIPELINE_PROPERTY_CREATION_LOG_ARM) {
            result = VK_ERROR_UNKNOWN;
        } else if (give_text(graph ? graph->log : device->last_failure, &asked[i]) != VK_SUCCESS) {
            result = VK_INCOMPLETE;
        }
    }
    unlock(device);
    return result;
}

static void *as_handle(uint64_t number) {
    return (void *)(uintptr_t)number; /* NOLINT(performance-no-int-to-ptr) */
}

/* The layers beneath, and the driver, would take such a handle for one of their own. */
static bool is_only_ours(layer_device *device, VkObjectType type, uint64_t number) {
    const void *object = as_handle(number);
    handle_map *map = &device->modules;
    if (type == VK_OBJECT_TYPE_PIPELINE) {
        map = &device->pipelines;
    } else if (type == VK_OBJECT_TYPE_DATA_GRAPH_PIPELINE_SESSION_ARM) {
        map = &device->sessions;
    }
    return object && look_up(device, map, object) == object;
}

VkResult layer_SetDebugUtilsObjectNameEXT(VkDevice handle,
                                          const VkDebugUtilsObjectNameInfoEXT *info) {
    layer_device *device = device_of(handle);
    if (info->objectType == VK_OBJECT_TYPE_PIPELINE && info->pObjectName) {
        report(as_handle(info->objectHandle), "named\t%s", info->pObjectName);
    }
    return is_only_ours(device, info->objectType, info->objectHandle)
               ? VK_SUCCESS
               : device->next.SetDebugUtilsObjectNameEXT(handle, info);
}

VkResult layer_SetDebugUtilsObjectTagEXT(VkDevice handle,
                                         const VkDebugUtilsObjectTagInfoEXT *info) {
    layer_device *device = device_of(handle);
    return is_only_ours(device, info->objectType, info->objectHandle)
               ? VK_SUCCESS
               : device->next.SetDebugUtilsObjectTagEXT(handle, info);
}
