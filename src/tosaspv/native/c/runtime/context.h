/* The application's device, and the functions that are called on it. */

#ifndef TOSASPV_CONTEXT_H
#define TOSASPV_CONTEXT_H

#include "float_controls.h"

/* clang-format off */
#define CORE_FUNCTIONS(X)                                                                          \
    X(AllocateDescriptorSets) X(AllocateMemory) X(BindBufferMemory) X(CmdBindDescriptorSets)       \
    X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdFillBuffer) X(CmdPipelineBarrier)      \
    X(CmdPushConstants) X(CreateBuffer) X(CreateComputePipelines) X(CreateDescriptorPool)          \
    X(CreateDescriptorSetLayout) X(CreatePipelineLayout) X(CreateShaderModule) X(DestroyBuffer)    \
    X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) X(DestroyPipeline)                      \
    X(DestroyPipelineLayout) X(DestroyShaderModule) X(FreeMemory) X(GetBufferMemoryRequirements)   \
    X(CmdUpdateBuffer) X(MapMemory) X(UpdateDescriptorSets)
#define GRAPH_FUNCTIONS(X)                                                                         \
    X(BindDataGraphPipelineSessionMemoryARM) X(BindTensorMemoryARM) X(CmdDispatchDataGraphARM)     \
    X(CreateDataGraphPipelineSessionARM) X(CreateDataGraphPipelinesARM) X(CreateTensorARM)         \
    X(CreateTensorViewARM) X(DestroyDataGraphPipelineSessionARM) X(DestroyTensorARM)               \
    X(DestroyTensorViewARM) X(GetDataGraphPipelineSessionBindPointRequirementsARM)                 \
    X(GetDataGraphPipelineSessionMemoryRequirementsARM) X(GetTensorMemoryRequirementsARM)
/* clang-format on */

#define DECLARE_FUNCTION(name) PFN_vk##name name;
typedef struct device_functions {
    CORE_FUNCTIONS(DECLARE_FUNCTION)
    DECLARE_FUNCTION(GetBufferDeviceAddress)
    GRAPH_FUNCTIONS(DECLARE_FUNCTION)
} device_functions;

typedef struct context {
    tosaspv_gpu gpu;
    VkDevice device;
    VkPipelineCache pipeline_cache;
    const VkAllocationCallbacks *allocator;
    VkBufferUsageFlags buffer_usage;
    VkPhysicalDeviceMemoryProperties memory_types;
    float_controls controls;
    device_functions vk;
    const uint8_t *weights; /* These two are NULL once the session is made. */
    uint8_t *archive;
} context;

tosaspv_status tosaspv_open_context(const tosaspv_create_info *info, context *on);
void tosaspv_drop_weights(context *on);

/* These return from the function on failure. A failed call leaves its handle undefined. */
#define CALL(on, name, ...) TRY(called((on)->vk.name((on)->device, __VA_ARGS__), "vk" #name))

#define CREATE(on, Kind, create_info, handle)                                                      \
    do {                                                                                           \
        Vk##Kind made = VK_NULL_HANDLE;                                                            \
        CALL(on, Create##Kind, create_info, (on)->allocator, &made);                               \
        (handle) = made;                                                                           \
    } while (0)

#define RELEASE(on, function, handle)                                                              \
    do {                                                                                           \
        if (handle) {                                                                              \
            (on)->vk.function((on)->device, handle, (on)->allocator);                              \
            (handle) = VK_NULL_HANDLE;                                                             \
        }                                                                                          \
    } while (0)

static inline bool uses_addresses(const context *on) {
    return (on->buffer_usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) != 0;
}

static inline const void *data_of(const context *on, tosaspv_blob blob) {
    return (blob.is_archived ? on->archive : on->weights) + blob.offset;
}

#endif
