/* Instances, and what their devices offer. Arm's graph layer answers for itself if it is there. */

#include "layer.h"
#include "layer_facts.h"

static const VkExtensionProperties offered[] = {{VK_ARM_DATA_GRAPH_EXTENSION_NAME, 1},
                                                {TOSA_EXTENSION, 1}};

VkResult layer_CreateInstance(const VkInstanceCreateInfo *given,
                              const VkAllocationCallbacks *allocator, VkInstance *handle) {
    VkLayerInstanceCreateInfo *link = CHAINED(given->pNext, LOADER_INSTANCE_CREATE_INFO);
    while (link && link->function != VK_LAYER_LINK_INFO) {
        link = CHAINED(link->pNext, LOADER_INSTANCE_CREATE_INFO);
    }
    layer_instance *instance = link ? calloc(1, sizeof *instance) : NULL;
    if (!instance) {
        return link ? VK_ERROR_OUT_OF_HOST_MEMORY : VK_ERROR_INITIALIZATION_FAILED;
    }
    const PFN_vkGetInstanceProcAddr address = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    instance->next_address = address;
    instance->next_physical_address = link->u.pLayerInfo->pfnNextGetPhysicalDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;

    /* The kernels, like Arm's layers, use Vulkan 1.3 whatever the application does. */
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO};
    application = given->pApplicationInfo ? *given->pApplicationInfo : application;
    if (application.apiVersion < VK_API_VERSION_1_3) {
        application.apiVersion = VK_API_VERSION_1_3;
    }
    VkInstanceCreateInfo info = *given;
    info.pApplicationInfo = &application;
    const PFN_vkCreateInstance create = (PFN_vkCreateInstance)address(NULL, "vkCreateInstance");
    const VkResult result = create(&info, allocator, handle);
    if (result != VK_SUCCESS) {
        free(instance);
        return result;
    }
    instance->handle = *handle;
    for (uint32_t i = 0; i < info.enabledExtensionCount; i++) {
        instance->has_debug_utils |=
            strcmp(info.ppEnabledExtensionNames[i], VK_EXT_DEBUG_UTILS_EXTENSION_NAME) == 0;
    }
#define LOAD(name) instance->next.name = (PFN_vk##name)address(*handle, "vk" #name);
    INSTANCE_HOOKS(LOAD)
    INSTANCE_CALLS(LOAD)
    instance->next.query_operation = (tosaspv_operation_query)address(*handle, OPERATION_QUERY);
    enroll(*handle, &instance->key);
    return VK_SUCCESS;
}

void layer_DestroyInstance(VkInstance handle, const VkAllocationCallbacks *allocator) {
    layer_instance *instance = instance_of(handle);
    if (instance) {
        withdraw(&instance->key);
        instance->next.DestroyInstance(handle, allocator);
        free(instance);
    }
}

static bool is_beneath(VkPhysicalDevice physical_device, const char *extension) {
    const tosaspv_gpu gpu = gpu_beneath(physical_device);
    return tosaspv_has_extension(&gpu, extension);
}

static bool has_tensors(VkPhysicalDevice physical_device) {
    return is_beneath(physical_device, VK_ARM_TENSORS_EXTENSION_NAME);
}

static bool is_alone(VkPhysicalDevice physical_device) {
    return has_tensors(physical_device) &&
           !is_beneath(physical_device, VK_ARM_DATA_GRAPH_EXTENSION_NAME);
}

VkResult layer_EnumerateDeviceExtensionProperties(VkPhysicalDevice physical_device,
                                                  const char *layer, uint32_t *count,
                                                  VkExtensionProperties *extensions) {
    const bool is_ours = layer && strcmp(layer, LAYER_NAME) == 0;
    const uint32_t room = extensions ? *count : UINT32_MAX;
    if (is_ours) {
        *count = 0;
    } else {
        const VkResult result = instance_of(physical_device)
                                    ->next.EnumerateDeviceExtensionProperties(
                                        physical_device, layer, count, extensions);
        if (result != VK_SUCCESS || layer || !is_alone(physical_device)) {
            return result;
        }
    }
    for (size_t i = 0; i < COUNT_OF(offered); i++, ++*count) {
        if (*count == room) {
            return VK_INCOMPLETE;
        }
        if (extensions) {
            extensions[*count] = offered[i];
        }
    }
    return VK_SUCCESS;
}

void layer_GetPhysicalDeviceFeatures2(VkPhysicalDevice physical_device,
                                      VkPhysicalDeviceFeatures2 *features) {
    instance_of(physical_device)->next.GetPhysicalDeviceFeatures2(physical_device, features);
    VkPhysicalDeviceDataGraphFeaturesARM *graphs =
        CHAINED(features->pNext, PHYSICAL_DEVICE_DATA_GRAPH_FEATURES_ARM);
    if (graphs && has_tensors(physical_device)) {
        graphs->dataGraph = VK_TRUE;
        graphs->dataGraphShaderModule = VK_TRUE;
        graphs->dataGraphSpecializationConstants = VK_TRUE;
        /* A dispatch takes its tensors from the descriptor sets as it is recorded. */
        graphs->dataGraphUpdateAfterBind = VK_FALSE;
        graphs->dataGraphDescriptorBuffer = VK_FALSE;
    }
}

static void add_graphs(VkPhysicalDevice physical_device, VkQueueFamilyProperties *family) {
    if (family->queueFlags & VK_QUEUE_COMPUTE_BIT && has_tensors(physical_device)) {
        family->queueFlags |= VK_QUEUE_DATA_GRAPH_BIT_ARM;
    }
}

void layer_GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physical_device, uint32_t *count,
                                                  VkQueueFamilyProperties *families) {
    const layer_instance *instance = instance_of(physical_device);
    instance->next.GetPhysicalDeviceQueueFamilyProperties(physical_device, count, families);
    for (uint32_t i = 0; families && i < *count; i++) {
        add_graphs(physical_device, &families[i]);
    }
}

void layer_GetPhysicalDeviceQueueFamilyProperties2(VkPhysicalDevice physical_device,
                                                   uint32_t *count,
                                                   VkQueueFamilyProperties2 *families) {
    const layer_instance *instance = instance_of(physical_device);
    instance->next.GetPhysicalDeviceQueueFamilyProperties2(physical_device, count, families);
    for (uint32_t i = 0; families && i < *count; i++) {
        add_graphs(physical_device, &families[i].queueFamilyProperties);
    }
}

VkResult layer_GetPhysicalDeviceQueueFamilyDataGraphPropertiesARM(
    VkPhysicalDevice physical_device, uint32_t family, uint32_t *count,
    VkQueueFamilyDataGraphPropertiesARM *offers) {
    const layer_instance *instance = instance_of(physical_device);
    if (is_beneath(physical_device, VK_ARM_DATA_GRAPH_EXTENSION_NAME)) {
        return instance->next.GetPhysicalDeviceQueueFamilyDataGraphPropertiesARM(
            physical_device, family, count, offers);
    }
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t family_count = MOST_FAMILIES;
    layer_GetPhysicalDeviceQueueFamilyProperties(physical_device, &family_count, families);
    VkResult result = VK_SUCCESS;
    if (family >= family_count || !(families[family].queueFlags & VK_QUEUE_DATA_GRAPH_BIT_ARM)) {
        *count = 0;
    } else if (lists_one(count, offers, &result)) {
        offers->engine = (VkPhysicalDeviceDataGraphProcessingEngineARM){
            VK_PHYSICAL_DEVICE_DATA_GRAPH_PROCESSING_ENGINE_TYPE_DEFAULT_ARM, VK_FALSE};
        offers->operation = (VkPhysicalDeviceDataGraphOperationSupportARM){
            VK_PHYSICAL_DEVICE_DATA_GRAPH_OPERATION_TYPE_SPIRV_EXTENDED_INSTRUCTION_SET_ARM,
            INSTRUCTION_SET, 0};
    }
    return result;
}

void layer_GetPhysicalDeviceQueueFamilyDataGraphProcessingEnginePropertiesARM(
    VkPhysicalDevice physical_device,
    const VkPhysicalDeviceQueueFamilyDataGraphProcessingEngineInfoARM *info,
    VkQueueFamilyDataGraphProcessingEnginePropertiesARM *engine) {
    (void)physical_device;
    (void)info;
    engine->foreignSemaphoreHandleTypes = 0;
    engine->foreignMemoryHandleTypes = 0;
}

VkResult layer_query_operation(VkPhysicalDevice physical_device, uint32_t family,
                               const VkQueueFamilyDataGraphPropertiesARM *offer,
                               VkQueueFamilyDataGraphTOSAPropertiesARM *tosa) {
    if (is_beneath(physical_device, TOSA_EXTENSION)) {
        const layer_instance *instance = instance_of(physical_device);
        return instance->next.query_operation(physical_device, family, offer, tosa);
    }
    /* Applications know Arm's layer by this name, and take it to have all of TOSA. */
    static const VkDataGraphTOSANameQualityARM everything = {
        EMULATION_PROFILE, VK_DATA_GRAPH_TOSA_QUALITY_CONFORMANT_ARM};
    tosa = CHAINED(tosa, QUEUE_FAMILY_DATA_GRAPH_TOSA_PROPERTIES_ARM);
    if (tosa) {
        *tosa = (VkQueueFamilyDataGraphTOSAPropertiesARM){
            tosa->sType, tosa->pNext, 1, &everything, 0, NULL, VK_DATA_GRAPH_TOSA_LEVEL_8K_ARM};
    }
    return VK_SUCCESS;
}
