/* Creating and destroying devices. No model is known yet, so they get all that kernels may need. */

#include <dlfcn.h>
#include <stdio.h>

#include "commands.h"
#include "graph_sessions.h"
#include "layer_facts.h"
#include "support.h"
#include "tensors.h"

static const tosaspv_feature kernel_features[] = {KERNEL_FEATURES};
static const char *const kernel_extensions[] = {KERNEL_EXTENSIONS};

/* The application's structures are written to for the call, and then put back as they were. */
typedef struct amendments {
    const char *extensions[TOSASPV_MOST_EXTENSIONS];
    tosaspv_additions additions;
    VkBool32 *raised[COUNT_OF(kernel_features)];
    VkBaseOutStructure *hidden, *before_hidden;
} amendments;

static bool is_of_graphs(const char *extension) {
    return strcmp(extension, VK_ARM_DATA_GRAPH_EXTENSION_NAME) == 0 ||
           strcmp(extension, TOSA_EXTENSION) == 0;
}

static tosaspv_status add_features(const tosaspv_gpu *gpu, VkDeviceCreateInfo *info,
                                   amendments *made) {
    tosaspv_feature features[COUNT_OF(kernel_features)];
    const char *extensions[COUNT_OF(kernel_extensions)];
    tosaspv_route route = {.extensions = extensions, .features = features};
    for (size_t i = 0; i < COUNT_OF(kernel_features); i++) {
        const tosaspv_feature *feature = &kernel_features[i];
        const char *extension = kernel_extensions[i];
        if ((*extension && !tosaspv_has_extension(gpu, extension)) ||
            !tosaspv_has_feature(gpu, feature)) {
            continue;
        }
        features[route.feature_count++] = *feature;
        if (*extension) {
            extensions[route.extension_count++] = extension;
        }
        VkBaseOutStructure *theirs = chained(info->pNext, (VkStructureType)feature->structure);
        VkBool32 *flag = theirs ? (VkBool32 *)(theirs + 1) + feature->index : NULL;
        made->raised[i] = flag && !*flag ? flag : NULL;
    }
    return tosaspv_enable(&route, info, &made->additions);
}

/* `info` has been through `tosaspv_enable`, which limits its extensions. */
static void hide_graphs(VkDeviceCreateInfo *info, amendments *made) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        if (!is_of_graphs(info->ppEnabledExtensionNames[i])) {
            made->extensions[count++] = info->ppEnabledExtensionNames[i];
        }
    }
    info->enabledExtensionCount = count;
    info->ppEnabledExtensionNames = made->extensions;
    made->hidden = CHAINED(info->pNext, PHYSICAL_DEVICE_DATA_GRAPH_FEATURES_ARM);
    if (made->hidden) {
        made->before_hidden = (VkBaseOutStructure *)info;
        while (made->before_hidden->pNext != made->hidden) {
            made->before_hidden = made->before_hidden->pNext;
        }
        made->before_hidden->pNext = made->hidden->pNext;
    }
}

static void undo(const amendments *made) {
    if (made->hidden) {
        made->before_hidden->pNext = made->hidden;
    }
    for (size_t i = 0; i < COUNT_OF(made->raised); i++) {
        if (made->raised[i]) {
            *made->raised[i] = VK_FALSE;
        }
    }
}

static VkLayerDeviceCreateInfo *from_loader(const VkDeviceCreateInfo *info, VkLayerFunction kind) {
    VkLayerDeviceCreateInfo *found = CHAINED(info->pNext, LOADER_DEVICE_CREATE_INFO);
    while (found && found->function != kind) {
        found = CHAINED(found->pNext, LOADER_DEVICE_CREATE_INFO);
    }
    return found;
}

/* Kernels use no tensors. Arm's layers would only parse each one again, and their graph layer
   never forgets a descriptor set that goes with its pool. Neither of them wraps a handle. */
static PFN_vkGetDeviceProcAddr past_arms_layers(const VkLayerDeviceLink *link) {
    Dl_info library;
    while (link->pNext && dladdr((void *)link->pfnNextGetDeviceProcAddr, &library) &&
           (strstr(library.dli_fname, "/libVkLayer_Graph.so") ||
            strstr(library.dli_fname, "/libVkLayer_Tensor.so"))) {
        link = link->pNext;
    }
    return link->pfnNextGetDeviceProcAddr;
}

static void note_families(layer_device *device, const VkDeviceCreateInfo *info) {
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    layer_GetPhysicalDeviceQueueFamilyProperties(device->gpu.physical_device, &count, families);
    for (uint32_t family = 0; family < count; family++) {
        bool is_used = false;
        for (uint32_t i = 0; i < info->queueCreateInfoCount; i++) {
            is_used |= info->pQueueCreateInfos[i].queueFamilyIndex == family;
        }
        if (is_used && families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) {
            device->families[device->family_count++] = family;
        }
    }
    device->gpu.queue_family = device->families[0];
}

static PFN_vkVoidFunction next_function(const layer_device *device, const char *name) {
    char older[128];
    snprintf(older, sizeof older, "%sKHR", name);
    const PFN_vkVoidFunction function = device->next_address(device->handle, name);
    return function ? function : device->next_address(device->handle, older);
}

static void load_functions(layer_device *device) {
#define LOAD(name) device->next.name = (PFN_vk##name)next_function(device, "vk" #name);
    GRAPH_HOOKS(LOAD)
    DEVICE_HOOKS(LOAD)
    DEVICE_CALLS(LOAD)
    /* Arm's layer substitutes tensors under this name only. */
    const PFN_vkVoidFunction push = next_function(device, "vkCmdPushDescriptorSetKHR");
    if (push) {
        device->next.CmdPushDescriptorSet = (PFN_vkCmdPushDescriptorSet)push;
    }
}

static VkResult create_beneath(layer_device *device, const VkDeviceCreateInfo *given,
                               const VkAllocationCallbacks *allocator, VkDevice *handle) {
    VkDeviceCreateInfo info = *given;
    amendments made = {0};
    if (device->runs_graphs) {
        const tosaspv_status status = add_features(&device->gpu, &info, &made);
        if (status.result != VK_SUCCESS) {
            say(device, ERROR_MESSAGE, "%s (%s)", status.message, status.subject);
            return VK_ERROR_INITIALIZATION_FAILED;
        }
        if (!device->has_graphs_beneath) {
            hide_graphs(&info, &made);
        }
    }
    const VkResult result =
        device->instance->next.CreateDevice(device->gpu.physical_device, &info, allocator, handle);
    undo(&made);
    return result;
}

VkResult layer_CreateDevice(VkPhysicalDevice physical_device, const VkDeviceCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkDevice *handle) {
    VkLayerDeviceCreateInfo *link = from_loader(info, VK_LAYER_LINK_INFO);
    const VkLayerDeviceCreateInfo *callback = from_loader(info, VK_LOADER_DATA_CALLBACK);
    if (!link || !callback) {
        return VK_ERROR_INITIALIZATION_FAILED;
    }
    layer_device *device = calloc(1, sizeof *device);
    if (!device) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    device->instance = instance_of(physical_device);
    device->gpu = gpu_beneath(physical_device);
    device->set_loader_data = callback->u.pfnSetDeviceLoaderData;
    device->next_address = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    device->kernels_address = past_arms_layers(link->u.pLayerInfo);
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        device->runs_graphs |= is_of_graphs(info->ppEnabledExtensionNames[i]);
    }
    device->has_graphs_beneath =
        tosaspv_has_extension(&device->gpu, VK_ARM_DATA_GRAPH_EXTENSION_NAME);
    note_families(device, info);

    VkResult result = VK_ERROR_EXTENSION_NOT_PRESENT;
    if (!device->runs_graphs ||
        tosaspv_has_extension(&device->gpu, VK_ARM_TENSORS_EXTENSION_NAME)) {
        result = create_beneath(device, info, allocator, handle);
    } else {
        say(device, ERROR_MESSAGE, "Arm's tensor layer must come after " LAYER_NAME);
    }
    if (result != VK_SUCCESS) {
        free(device);
        return result;
    }
    device->handle = *handle;
    load_functions(device);
    pthread_mutex_init(&device->lock, NULL);
    enroll(*handle, &device->key);
    return VK_SUCCESS;
}

void layer_DestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    if (!device) {
        return;
    }
    /* These are what the application left behind. */
    map_release(&device->recordings, release_recording, NULL);
    map_release(&device->sessions, release_session, device);
    map_release(&device->pipelines, release_pipeline, device);
    map_release(&device->tensors, release_tensor, device);
    handle_map *plain[] = {&device->views, &device->images,  &device->set_layouts,
                           &device->sets,  &device->modules, &device->command_pools};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        map_release(plain[i], NULL, NULL);
    }
    withdraw(&device->key);
    device->next.DestroyDevice(handle, allocator);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

VkResult create_shared_buffer(VkDevice handle, const VkBufferCreateInfo *given,
                              const VkAllocationCallbacks *allocator, VkBuffer *buffer) {
    const layer_device *device = device_of(handle);
    VkBufferCreateInfo info = *given;
    if (device->family_count > 1) {
        info.sharingMode = VK_SHARING_MODE_CONCURRENT;
        info.queueFamilyIndexCount = device->family_count;
        info.pQueueFamilyIndices = device->families;
    }
    return device->next.CreateBuffer(handle, &info, allocator, buffer);
}
