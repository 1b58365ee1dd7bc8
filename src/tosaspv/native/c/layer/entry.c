/* How the loader finds the layer's functions, and how those find their instance or device. */

#include "layer.h"

typedef struct named_function {
    const char *name;
    PFN_vkVoidFunction function;
} named_function;

static pthread_rwlock_t owners_lock = PTHREAD_RWLOCK_INITIALIZER;
static handle_map owners; /* Instances and devices, by the loader's dispatch table for each. */

static void *owner_of(const void *object) {
    pthread_rwlock_rdlock(&owners_lock);
    void *owner = object ? map_find(&owners, *(const void *const *)object) : NULL;
    pthread_rwlock_unlock(&owners_lock);
    return owner;
}

layer_instance *instance_of(const void *object) { return owner_of(object); }
layer_device *device_of(const void *object) { return owner_of(object); }

void enroll(const void *object, keyed *entry) {
    pthread_rwlock_wrlock(&owners_lock);
    map_add(&owners, *(const void *const *)object, entry);
    pthread_rwlock_unlock(&owners_lock);
}

void withdraw(const keyed *entry) {
    pthread_rwlock_wrlock(&owners_lock);
    map_take(&owners, entry->handle);
    if (!owners.count) { /* The loader is about to unload the layer. */
        map_release(&owners, NULL, NULL);
    }
    pthread_rwlock_unlock(&owners_lock);
}

/* An extension that became part of Vulkan still has its old names, which end in KHR. */
static PFN_vkVoidFunction find(const named_function *functions, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        const size_t length = strlen(functions[i].name);
        if (strncmp(name, functions[i].name, length) == 0 &&
            (!name[length] || strcmp(name + length, "KHR") == 0)) {
            return functions[i].function;
        }
    }
    return NULL;
}

#define FIND(functions, name) find(functions, COUNT_OF(functions), name)
#define HOOK(name) {"vk" #name, (PFN_vkVoidFunction)layer_##name},

static const named_function physical_device_hooks[] = {
    PHYSICAL_DEVICE_HOOKS(HOOK){OPERATION_QUERY, (PFN_vkVoidFunction)layer_query_operation}};
static const named_function graph_hooks[] = {GRAPH_HOOKS(HOOK)};
static const named_function device_hooks[] = {DEVICE_HOOKS(HOOK)};
static const named_function life_hooks[] = {HOOK(CreateInstance) HOOK(DestroyInstance)
                                                HOOK(GetDeviceProcAddr) HOOK(DestroyDevice)};

/* A function that is missing beneath, as its extension is not enabled, must be missing here. */
static PFN_vkVoidFunction device_hook(const char *name, PFN_vkVoidFunction next) {
    PFN_vkVoidFunction hook = FIND(graph_hooks, name);
    hook = hook || !next ? hook : FIND(device_hooks, name);
    return hook ? hook : next;
}

PFN_vkVoidFunction layer_GetDeviceProcAddr(VkDevice handle, const char *name) {
    const layer_device *device = device_of(handle);
    const PFN_vkVoidFunction hook = FIND(life_hooks, name);
    if (hook || !device) {
        return hook;
    }
    const PFN_vkVoidFunction next = device->next_address(handle, name);
    return device->runs_graphs ? device_hook(name, next) : next;
}

static PFN_vkVoidFunction physical_device_address(VkInstance handle, const char *name) {
    const layer_instance *instance = instance_of(handle);
    const PFN_vkVoidFunction hook = FIND(physical_device_hooks, name);
    const bool can_ask = instance && instance->next_physical_address;
    return hook || !can_ask ? hook : instance->next_physical_address(handle, name);
}

static PFN_vkVoidFunction instance_address(VkInstance handle, const char *name) {
    if (strcmp(name, "vkGetInstanceProcAddr") == 0) {
        return (PFN_vkVoidFunction)instance_address;
    }
    if (strcmp(name, "vk_layerGetPhysicalDeviceProcAddr") == 0) {
        return (PFN_vkVoidFunction)physical_device_address;
    }
    PFN_vkVoidFunction hook = FIND(life_hooks, name);
    hook = hook ? hook : FIND(physical_device_hooks, name);
    const layer_instance *instance = hook ? NULL : instance_of(handle);
    return instance ? device_hook(name, instance->next_address(handle, name)) : hook;
}

static PFN_vkVoidFunction device_address_beneath(VkDevice handle, const char *name) {
    return strcmp(name, "vkCreateBuffer") == 0 ? (PFN_vkVoidFunction)create_shared_buffer
                                               : device_of(handle)->kernels_address(handle, name);
}

/* Once an instance is made, asking the chain may give its top, so earlier answers come first. */
static PFN_vkVoidFunction instance_address_beneath(VkInstance handle, const char *name) {
    const layer_instance *instance = instance_of(handle);
#define NEXT(name) {"vk" #name, (PFN_vkVoidFunction)instance->next.name},
    const named_function known[] = {
        {"vkGetDeviceProcAddr", (PFN_vkVoidFunction)device_address_beneath},
        INSTANCE_HOOKS(NEXT) INSTANCE_CALLS(NEXT)};
    const PFN_vkVoidFunction function = FIND(known, name);
    return function ? function : instance->next_address(handle, name);
}

tosaspv_gpu gpu_beneath(VkPhysicalDevice physical_device) {
    return (tosaspv_gpu){instance_address_beneath, instance_of(physical_device)->handle,
                         VK_API_VERSION_1_3, physical_device, 0};
}

__attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct) {
    if (pVersionStruct->loaderLayerInterfaceVersion < 2) {
        return VK_ERROR_INITIALIZATION_FAILED;
    }
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = instance_address;
    pVersionStruct->pfnGetDeviceProcAddr = layer_GetDeviceProcAddr;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = physical_device_address;
    return VK_SUCCESS;
}
