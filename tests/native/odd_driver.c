/* `run`, on a lavapipe that answers as another driver does. It is linked with --wrap for each
   function below, and these variables are numbers:

   VENDOR          makes it an integrated GPU of that vendor, with fast dot products
   DISCRETE        makes that a discrete GPU
   VERSION         is the minor version of Vulkan, of the instance too
   OLD_LAVAPIPE    gives it an old driver's version
   NO_CONTROLS     takes away the float controls of f32: 1 the specials, and 2 the rounding
   BAD_CAPABILITY  gives a null pipeline for each shader that declares it, with RESULT
   SMALL_HEAP      puts a local heap before the real one: of 1 byte, or with 2, large and full

   It prints each float control that a shader has, and each submission. */

#include "run.c" /* NOLINT(bugprone-suspicious-include) */

static uint32_t setting(const char *name) {
    const char *text = getenv(name);
    return text ? (uint32_t)strtol(text, NULL, 0) : 0;
}

/* The linker looks for each wrapper by its name, so none can be static. */
/* NOLINTBEGIN(misc-use-internal-linkage) */
#define WRAPPED(Result, name, ...)                                                                 \
    Result __real_##name(__VA_ARGS__);                                                             \
    Result __wrap_##name(__VA_ARGS__)
/* NOLINTEND(misc-use-internal-linkage) */

WRAPPED(VkResult, vkCreateInstance, const VkInstanceCreateInfo *info,
        const VkAllocationCallbacks *allocator, VkInstance *made) {
    if (setting("VERSION")) {
        ((VkApplicationInfo *)info->pApplicationInfo)->apiVersion =
            VK_MAKE_API_VERSION(0, 1, setting("VERSION"), 0);
    }
    return __real_vkCreateInstance(info, allocator, made);
}

WRAPPED(void, vkGetPhysicalDeviceProperties, VkPhysicalDevice device,
        VkPhysicalDeviceProperties *basics) {
    __real_vkGetPhysicalDeviceProperties(device, basics);
    if (setting("VENDOR")) {
        basics->vendorID = setting("VENDOR");
        basics->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU + setting("DISCRETE");
    }
    if (setting("VERSION")) {
        basics->apiVersion = VK_MAKE_API_VERSION(0, 1, setting("VERSION"), 0);
    }
    basics->driverVersion = setting("OLD_LAVAPIPE") ? 1 : basics->driverVersion;
}

static void describe_device(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all) {
    vkGetPhysicalDeviceProperties2(device, all);
    __wrap_vkGetPhysicalDeviceProperties(device, &all->properties);
    const VkStructureType asked = all->pNext ? ((VkBaseOutStructure *)all->pNext)->sType : 0;
    if (asked == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES) {
        VkPhysicalDeviceFloatControlsProperties *floats = all->pNext;
        floats->shaderSignedZeroInfNanPreserveFloat32 = !(setting("NO_CONTROLS") & 1);
        floats->shaderRoundingModeRTEFloat32 = !(setting("NO_CONTROLS") & 2);
    } else if (asked == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES) {
        VkPhysicalDeviceShaderIntegerDotProductProperties *dots = all->pNext;
        dots->integerDotProduct4x8BitPackedSignedAccelerated = setting("VENDOR") != 0;
    }
}

WRAPPED(void, vkGetPhysicalDeviceMemoryProperties, VkPhysicalDevice device,
        VkPhysicalDeviceMemoryProperties *memory) {
    __real_vkGetPhysicalDeviceMemoryProperties(device, memory);
    if (setting("SMALL_HEAP")) {
        memory->memoryTypeCount = memory->memoryHeapCount = 2;
        memory->memoryHeaps[1] = memory->memoryHeaps[0];
        memory->memoryHeaps[0].size = setting("SMALL_HEAP") == 1 ? 1 : UINT32_MAX;
        memory->memoryTypes[1].heapIndex = 1;
        memory->memoryTypes[1].propertyFlags = memory->memoryTypes[0].propertyFlags - 1;
        memory->memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    }
}

WRAPPED(void, vkGetBufferMemoryRequirements, VkDevice device, VkBuffer buffer,
        VkMemoryRequirements *needs) {
    __real_vkGetBufferMemoryRequirements(device, buffer, needs);
    needs->memoryTypeBits |= setting("SMALL_HEAP") ? 2 : 0;
}

WRAPPED(VkResult, vkAllocateMemory, VkDevice device, const VkMemoryAllocateInfo *info,
        const VkAllocationCallbacks *allocator, VkDeviceMemory *made) {
    VkMemoryAllocateInfo real = *info;
    real.memoryTypeIndex = 0;
    return setting("SMALL_HEAP") && info->memoryTypeIndex == 0
               ? VK_ERROR_OUT_OF_DEVICE_MEMORY
               : __real_vkAllocateMemory(device, &real, allocator, made);
}

WRAPPED(VkResult, vkQueueSubmit, VkQueue queue, uint32_t count, const VkSubmitInfo *info,
        VkFence fence) {
    puts("a submission");
    return __real_vkQueueSubmit(queue, count, info, fence);
}

static bool is_bad; /* The latest shader. */

static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *made) {
    enum { CAPABILITY = 2 << 16 | 17, MODE = 4 << 16 | 16 };
    const uint32_t *end = info->pCode + (info->codeSize / sizeof *end);
    is_bad = false;
    for (const uint32_t *at = info->pCode + 5; at < end; at += *at >> 16) {
        is_bad |= *at == CAPABILITY && getenv("BAD_CAPABILITY") && at[1] == setting("BAD_CAPABILITY");
        if (*at == MODE) {
            printf("control %u\n", at[2]);
        }
    }
    return vkCreateShaderModule(device, info, allocator, made);
}

static VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *info,
                                 const VkAllocationCallbacks *allocator, VkPipeline *made) {
    *made = VK_NULL_HANDLE;
    return is_bad ? (VkResult)(int32_t)setting("RESULT")
                  : vkCreateComputePipelines(device, cache, count, info, allocator, made);
}

#define REPLACE(wanted, function)                                                                  \
    if (strcmp(name, #wanted) == 0) {                                                              \
        return (PFN_vkVoidFunction)(function);                                                     \
    }

static PFN_vkVoidFunction of_device(VkDevice device, const char *name) {
    REPLACE(vkCreateShaderModule, create_module)
    REPLACE(vkCreateComputePipelines, create_pipelines)
    REPLACE(vkAllocateMemory, __wrap_vkAllocateMemory)
    REPLACE(vkGetBufferMemoryRequirements, __wrap_vkGetBufferMemoryRequirements)
    return vkGetDeviceProcAddr(device, name);
}

WRAPPED(PFN_vkVoidFunction, vkGetInstanceProcAddr, VkInstance instance, const char *name) {
    REPLACE(vkGetDeviceProcAddr, of_device)
    REPLACE(vkGetPhysicalDeviceProperties2, describe_device)
    REPLACE(vkGetPhysicalDeviceMemoryProperties, __wrap_vkGetPhysicalDeviceMemoryProperties)
    return __real_vkGetInstanceProcAddr(instance, name);
}
