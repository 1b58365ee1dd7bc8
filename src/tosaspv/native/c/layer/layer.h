/* A Vulkan layer that runs VK_ARM_data_graph on tosaspv's kernels. Arm's tensor layer must be
   beneath it, and Arm's graph layer may be. docs/layer.md describes it. */

#ifndef TOSASPV_LAYER_H
#define TOSASPV_LAYER_H

#include <pthread.h>
#include <vulkan/vk_layer.h>

#include "calls.h"
#include "handles.h"

/* The layer has a function `layer_NAME` for each of the hooks. It only calls the others. */
/* clang-format off */
#define PHYSICAL_DEVICE_HOOKS(X)                                                                   \
    X(CreateDevice) X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceFeatures2)            \
    X(GetPhysicalDeviceQueueFamilyDataGraphProcessingEnginePropertiesARM)                          \
    X(GetPhysicalDeviceQueueFamilyDataGraphPropertiesARM)                                          \
    X(GetPhysicalDeviceQueueFamilyProperties) X(GetPhysicalDeviceQueueFamilyProperties2)
#define INSTANCE_HOOKS(X) X(DestroyInstance) PHYSICAL_DEVICE_HOOKS(X)
#define INSTANCE_CALLS(X)                                                                          \
    X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) X(GetPhysicalDeviceMemoryProperties)        \
    X(GetPhysicalDeviceProperties2) X(SubmitDebugUtilsMessageEXT)

#define GRAPH_HOOKS(X)                                                                             \
    X(BindDataGraphPipelineSessionMemoryARM) X(CmdDispatchDataGraphARM)                            \
    X(CreateDataGraphPipelineSessionARM) X(CreateDataGraphPipelinesARM)                            \
    X(DestroyDataGraphPipelineSessionARM) X(GetDataGraphPipelineAvailablePropertiesARM)            \
    X(GetDataGraphPipelinePropertiesARM) X(GetDataGraphPipelineSessionBindPointRequirementsARM)    \
    X(GetDataGraphPipelineSessionMemoryRequirementsARM)
#define DEVICE_HOOKS(X)                                                                            \
    X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(BeginCommandBuffer) X(BindImageMemory)   \
    X(BindImageMemory2) X(BindTensorMemoryARM) X(CmdBindDescriptorSets) X(CmdBindDescriptorSets2)  \
    X(CmdBindPipeline) X(CmdExecuteCommands) X(CmdPipelineBarrier2) X(CmdPushConstants)            \
    X(CmdPushConstants2) X(CmdPushDescriptorSet) X(CmdResetEvent2) X(CmdSetEvent2)                 \
    X(CmdWaitEvents2) X(CmdWriteTimestamp2) X(CreateCommandPool) X(CreateDescriptorSetLayout)      \
    X(CreateImage) X(CreateShaderModule) X(CreateTensorARM) X(CreateTensorViewARM)                 \
    X(DestroyCommandPool) X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) X(DestroyDevice)  \
    X(DestroyImage) X(DestroyPipeline) X(DestroyShaderModule) X(DestroyTensorARM)                  \
    X(DestroyTensorViewARM) X(EndCommandBuffer) X(FreeCommandBuffers) X(FreeDescriptorSets)        \
    X(FreeMemory) X(GetDeviceTensorMemoryRequirementsARM) X(QueueSubmit) X(QueueSubmit2)           \
    X(ResetDescriptorPool) X(SetDebugUtilsObjectNameEXT) X(SetDebugUtilsObjectTagEXT)              \
    X(UpdateDescriptorSets)
#define DEVICE_CALLS(X)                                                                            \
    X(BindBufferMemory) X(CmdCopyBuffer) X(CreateBuffer) X(CreateFence) X(DestroyBuffer)           \
    X(DestroyFence) X(GetBufferMemoryRequirements) X(GetFenceStatus) X(GetImageSubresourceLayout)  \
    X(WaitForFences)
/* clang-format on */

#define DECLARE_HOOK(name) __typeof__(vk##name) layer_##name;
DECLARE_HOOK(CreateInstance)
DECLARE_HOOK(GetDeviceProcAddr)
INSTANCE_HOOKS(DECLARE_HOOK)
GRAPH_HOOKS(DECLARE_HOOK)
DEVICE_HOOKS(DECLARE_HOOK)

/* This query is newer than some of the headers that have VK_ARM_data_graph. */
#define OPERATION_QUERY "vkGetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM"
#define TOSA_EXTENSION "VK_ARM_data_graph_instruction_set_tosa"
VkResult layer_query_operation(VkPhysicalDevice physical_device, uint32_t family,
                               const VkQueueFamilyDataGraphPropertiesARM *offer,
                               VkQueueFamilyDataGraphTOSAPropertiesARM *tosa);

#define DECLARE_NEXT(name) PFN_vk##name name;

typedef struct layer_instance {
    keyed key;
    VkInstance handle;
    bool has_debug_utils;
    PFN_vkGetInstanceProcAddr next_address;
    PFN_GetPhysicalDeviceProcAddr next_physical_address;
    struct {
        INSTANCE_HOOKS(DECLARE_NEXT)
        INSTANCE_CALLS(DECLARE_NEXT)
        tosaspv_operation_query query_operation;
    } next;
} layer_instance;

enum { MOST_FAMILIES = 32, MESSAGE_BYTES = 4096 };

typedef struct layer_device {
    keyed key;
    VkDevice handle;
    layer_instance *instance;
    tosaspv_gpu gpu;
    bool runs_graphs; /* If the application did not ask for them, the layer stands aside. */
    bool has_graphs_beneath;
    uint32_t family_count;
    uint32_t families[MOST_FAMILIES]; /* Those that it has queues of. */
    PFN_vkSetDeviceLoaderData set_loader_data;
    PFN_vkGetDeviceProcAddr next_address;
    PFN_vkGetDeviceProcAddr kernels_address; /* Of the first layer beneath that is not Arm's. */
    struct {
        GRAPH_HOOKS(DECLARE_NEXT)
        DEVICE_HOOKS(DECLARE_NEXT)
        DEVICE_CALLS(DECLARE_NEXT)
    } next;

    pthread_mutex_t lock; /* For all that follows, and for what the maps hold. */
    handle_map tensors, views, images, set_layouts, sets;
    handle_map modules, pipelines, sessions, command_pools, recordings;
    char last_failure[MESSAGE_BYTES];
} layer_device;

/* entry.c. A physical device belongs to its instance, and a queue or a command buffer to its
   device. */
layer_instance *instance_of(const void *object);
layer_device *device_of(const void *object);
void enroll(const void *object, keyed *entry);
void withdraw(const keyed *entry);
/* For the runtime, whose calls go to the layers beneath. */
tosaspv_gpu gpu_beneath(VkPhysicalDevice physical_device);

/* devices.c. Every queue of the device may use the buffer. */
VkResult create_shared_buffer(VkDevice handle, const VkBufferCreateInfo *given,
                              const VkAllocationCallbacks *allocator, VkBuffer *buffer);

static inline void lock(layer_device *device) { pthread_mutex_lock(&device->lock); }
static inline void unlock(layer_device *device) { pthread_mutex_unlock(&device->lock); }

static inline void keep(layer_device *device, handle_map *map, const void *handle, keyed *entry) {
    lock(device);
    map_add(map, handle, entry);
    unlock(device);
}

static inline void *look_up(layer_device *device, handle_map *map, const void *handle) {
    lock(device);
    void *entry = map_find(map, handle);
    unlock(device);
    return entry;
}

static inline void *forget(layer_device *device, handle_map *map, const void *handle) {
    lock(device);
    void *entry = map_take(map, handle);
    unlock(device);
    return entry;
}

static inline void *chained(const void *chain, VkStructureType type) {
    const VkBaseInStructure *structure = chain;
    while (structure && structure->sType != type) {
        structure = structure->pNext;
    }
    return (void *)structure;
}

#define CHAINED(chain, TYPE) chained(chain, VK_STRUCTURE_TYPE_##TYPE)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Vulkan's way of giving a list: whether the caller has room for its only element. */
static inline bool lists_one(uint32_t *count, const void *elements, VkResult *result) {
    const bool has_room = elements && *count;
    *result = elements && !has_room ? VK_INCOMPLETE : VK_SUCCESS;
    *count = *result == VK_SUCCESS;
    return has_room;
}

#endif
