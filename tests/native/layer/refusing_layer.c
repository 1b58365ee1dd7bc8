/* Stands for a driver that gives no pipeline for its first REFUSALS kernels, and no error. */

#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr instance_address;
static PFN_vkGetDeviceProcAddr device_address;
static PFN_vkCreateDevice next_create_device;
static PFN_vkCreateComputePipelines next_create_pipelines;

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *made) {
    VkLayerInstanceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function) {
        link = (void *)link->pNext;
    }
    instance_address = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    const VkResult result =
        ((PFN_vkCreateInstance)instance_address(NULL, "vkCreateInstance"))(info, allocator, made);
    next_create_device = (PFN_vkCreateDevice)instance_address(*made, "vkCreateDevice");
    return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made) {
    VkLayerDeviceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function) {
        link = (void *)link->pNext;
    }
    device_address = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    const VkResult result = next_create_device(physical, info, allocator, made);
    next_create_pipelines =
        (PFN_vkCreateComputePipelines)device_address(*made, "vkCreateComputePipelines");
    return result;
}

static VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *allocator, VkPipeline *made) {
    static int seen;
    *made = VK_NULL_HANDLE;
    return seen++ < atoi(getenv("REFUSALS"))
               ? VK_INCOMPLETE
               : next_create_pipelines(device, cache, count, infos, allocator, made);
}

#define OFFER(text, function)                                                                      \
    if (strcmp(name, text) == 0) {                                                                 \
        return (PFN_vkVoidFunction)(function);                                                     \
    }

static PFN_vkVoidFunction of_device(VkDevice device, const char *name) {
    OFFER("vkGetDeviceProcAddr", of_device)
    OFFER("vkCreateComputePipelines", create_pipelines)
    return device_address(device, name);
}

static PFN_vkVoidFunction of_instance(VkInstance instance, const char *name) {
    OFFER("vkGetInstanceProcAddr", of_instance)
    OFFER("vkCreateInstance", create_instance)
    OFFER("vkCreateDevice", create_device)
    return instance_address(instance, name);
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct) {
    pVersionStruct->pfnGetInstanceProcAddr = of_instance;
    pVersionStruct->pfnGetDeviceProcAddr = of_device;
    return VK_SUCCESS;
}
