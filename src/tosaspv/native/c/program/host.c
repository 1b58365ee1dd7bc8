#include "host.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 16 };

#define STRUCTURE(Type, name, TYPE)                                                                \
    Type name;                                                                                     \
    memset(&(name), 0, sizeof(name));                                                              \
    (name).sType = VK_STRUCTURE_TYPE_##TYPE

bool host_fail(const char *subject, const char *problem) {
    fprintf(stderr, "error: %s: %s\n", subject, problem);
    return false;
}

static void print_status(FILE *stream, const char *lead, tosaspv_status status) {
    fprintf(stream, "%s: %s%s%s\n", lead, status.message, *status.subject ? ": " : "",
            status.subject);
}

bool host_succeeded(tosaspv_status status) {
    if (status.result != VK_SUCCESS) {
        print_status(stderr, "error", status);
    }
    return status.result == VK_SUCCESS;
}

static bool called(VkResult result, const char *function) {
    if (result < 0) {
        fprintf(stderr, "error: %s failed with VkResult %d\n", function, (int)result);
    }
    return result >= 0;
}

#define CALL(function, ...) called(function(__VA_ARGS__), #function)

char *host_read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        host_fail(path, strerror(errno));
        return NULL;
    }
    /* A folder opens too, and has no first byte to read. */
    const bool is_readable = fgetc(file) != EOF || !ferror(file);
    const long length = is_readable && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    *size = (size_t)length;
    char *bytes = length >= 0 && fseek(file, 0, SEEK_SET) == 0 ? (char *)malloc(*size + 1) : NULL;
    if (!bytes || fread(bytes, 1, *size, file) != *size) {
        host_fail(path, "cannot be read");
        free(bytes);
        bytes = NULL;
    }
    fclose(file);
    return bytes;
}

static bool create_instance(host *self) {
    STRUCTURE(VkApplicationInfo, application, APPLICATION_INFO);
    application.apiVersion = VK_API_VERSION_1_3;
    /* Without this the loader hides drivers such as MoltenVK. Other loaders lack it. */
    const char *portability = "VK_KHR_portability_enumeration";
    STRUCTURE(VkInstanceCreateInfo, info, INSTANCE_CREATE_INFO);
    info.pApplicationInfo = &application;
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
    VkInstance instance = VK_NULL_HANDLE;
    VkResult result = vkCreateInstance(&info, NULL, &instance);
    if (result == VK_ERROR_EXTENSION_NOT_PRESENT) {
        info.flags = info.enabledExtensionCount = 0;
        result = vkCreateInstance(&info, NULL, &instance);
    }
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
        return host_fail("Vulkan", "no driver was found");
    }
    self->gpu.get_instance_proc_addr = vkGetInstanceProcAddr;
    self->gpu.api_version = application.apiVersion;
    self->gpu.instance = result == VK_SUCCESS ? instance : VK_NULL_HANDLE;
    return called(result, "vkCreateInstance");
}

static int merit_of(const VkPhysicalDeviceProperties *device) {
    if (device->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) {
        return 3;
    }
    return device->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? 1 : 2;
}

static bool choose_device(host *self, const char *wanted) {
    VkPhysicalDevice devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    if (!CALL(vkEnumeratePhysicalDevices, self->gpu.instance, &count, devices)) {
        return false;
    }
    char *end = NULL;
    const unsigned long number = wanted ? strtoul(wanted, &end, 10) : 0;
    const bool is_number = wanted && !*end && number < MOST_DEVICES;
    int best = 0;
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties device;
        vkGetPhysicalDeviceProperties(devices[i], &device);
        const bool fits = is_number ? number == i : !wanted || strstr(device.deviceName, wanted);
        if (fits && device.apiVersion >= VK_API_VERSION_1_1 && merit_of(&device) > best) {
            best = merit_of(&device);
            self->gpu.physical_device = devices[i];
        }
    }
    return best || host_fail(wanted ? wanted : "Vulkan", "there is no such Vulkan 1.1 device");
}

/* Routes come best first, so this takes the queue family that allows the earliest. */
static bool choose_route(host *self, const tosaspv_model *model, const char *name) {
    uint32_t count = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(self->gpu.physical_device, &count, NULL);
    tosaspv_gpu gpu = self->gpu;
    const tosaspv_route *route = NULL;
    for (gpu.queue_family = 0; gpu.queue_family < count; gpu.queue_family++) {
        tosaspv_choose(model, &gpu, name, &route);
        if (route && (!self->route || route < self->route)) {
            self->route = route;
            self->gpu = gpu;
        }
    }
    if (!self->route) {
        host_succeeded(tosaspv_choose(model, &self->gpu, name, &route));
        return false;
    }
    VkPhysicalDeviceProperties device;
    vkGetPhysicalDeviceProperties(self->gpu.physical_device, &device);
    const bool is_native = strcmp(self->route->name, "graph") == 0;
    printf(is_native ? "route: %s" : "route: compute, with the %s plan", self->route->name);
    printf(", on %s\n", device.deviceName);
    if (!name && !is_native) {
        print_status(stdout, "no native route", tosaspv_choose(model, &self->gpu, "graph", &route));
    }
    return true;
}

static bool create_device(host *self) {
    const float priority = 1;
    STRUCTURE(VkDeviceQueueCreateInfo, queue, DEVICE_QUEUE_CREATE_INFO);
    queue.queueFamilyIndex = self->gpu.queue_family;
    queue.queueCount = 1;
    queue.pQueuePriorities = &priority;
    STRUCTURE(VkDeviceCreateInfo, info, DEVICE_CREATE_INFO);
    info.queueCreateInfoCount = 1;
    info.pQueueCreateInfos = &queue;
    const char *subset = "VK_KHR_portability_subset"; /* A device that has it must enable it. */
    info.ppEnabledExtensionNames = &subset;
    info.enabledExtensionCount = tosaspv_has_extension(&self->gpu, subset) ? 1 : 0;
    tosaspv_additions additions;
    VkDevice device = VK_NULL_HANDLE;
    if (!host_succeeded(tosaspv_enable(self->route, &info, &additions)) ||
        !CALL(vkCreateDevice, self->gpu.physical_device, &info, NULL, &device)) {
        return false;
    }
    self->device = device;
    vkGetDeviceQueue(device, queue.queueFamilyIndex, 0, &self->queue);
    STRUCTURE(VkCommandPoolCreateInfo, pool, COMMAND_POOL_CREATE_INFO);
    pool.queueFamilyIndex = queue.queueFamilyIndex;
    return CALL(vkCreateCommandPool, device, &pool, NULL, &self->pool);
}

bool host_open(host *self, const tosaspv_model *model, const char *device, const char *route) {
    return create_instance(self) && choose_device(self, device) &&
           choose_route(self, model, route) && create_device(self);
}

bool host_load(host *self, const tosaspv_model *model, const char *weights, uint32_t frame_count) {
    tosaspv_create_info info;
    memset(&info, 0, sizeof info);
    char *bytes = host_read_file(weights, &info.weights_bytes);
    if (!bytes) {
        return false;
    }
    info.model = model;
    info.route = self->route;
    info.gpu = self->gpu;
    info.device = self->device;
    info.weights = bytes;
    info.frame_count = frame_count;
    const tosaspv_status status = tosaspv_create(&info, &self->session);
    free(bytes);
    if (status.result == TOSASPV_BAD_WEIGHTS && !*status.subject) {
        return host_fail(weights, status.message);
    }
    VkCommandBuffer commands = host_succeeded(status) ? host_begin(self) : VK_NULL_HANDLE;
    if (!commands || !host_succeeded(tosaspv_record_upload(self->session, commands)) ||
        !host_end(commands) || !host_run(self, &commands, 1)) {
        return false;
    }
    tosaspv_finish_upload(self->session);
    return true;
}

host_buffer *host_create_buffer(host *self, VkDeviceSize size, bool is_mapped) {
    host_buffer *made = (host_buffer *)calloc(1, sizeof *made);
    if (!made) {
        host_fail("the host", "out of memory");
        return NULL;
    }
    made->next = self->buffers;
    self->buffers = made;
    STRUCTURE(VkBufferCreateInfo, info, BUFFER_CREATE_INFO);
    info.size = size;
    info.usage = self->route->buffer_usage | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    if (!CALL(vkCreateBuffer, self->device, &info, NULL, &made->buffer)) {
        return NULL;
    }
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(self->device, made->buffer, &needs);
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(self->gpu.physical_device, &memory);
    /* Vulkan promises a type of each of these two kinds for every such buffer. */
    const VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const VkMemoryPropertyFlags wanted = is_mapped ? mappable : local;
    uint32_t type = 0;
    while (type + 1 < memory.memoryTypeCount &&
           !((needs.memoryTypeBits >> type) & 1 &&
             (memory.memoryTypes[type].propertyFlags & wanted) == wanted)) {
        type++;
    }
    STRUCTURE(VkMemoryAllocateFlagsInfo, addressable, MEMORY_ALLOCATE_FLAGS_INFO);
    addressable.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
    STRUCTURE(VkMemoryAllocateInfo, allocation, MEMORY_ALLOCATE_INFO);
    allocation.pNext = info.usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT ? &addressable : NULL;
    allocation.allocationSize = needs.size;
    allocation.memoryTypeIndex = type;
    const bool is_made =
        CALL(vkAllocateMemory, self->device, &allocation, NULL, &made->memory) &&
        CALL(vkBindBufferMemory, self->device, made->buffer, made->memory, 0) &&
        (!is_mapped ||
         CALL(vkMapMemory, self->device, made->memory, 0, VK_WHOLE_SIZE, 0, &made->mapped));
    return is_made ? made : NULL;
}

VkCommandBuffer host_begin(host *self) {
    STRUCTURE(VkCommandBufferAllocateInfo, info, COMMAND_BUFFER_ALLOCATE_INFO);
    info.commandPool = self->pool;
    info.commandBufferCount = 1;
    STRUCTURE(VkCommandBufferBeginInfo, beginning, COMMAND_BUFFER_BEGIN_INFO);
    VkCommandBuffer commands = VK_NULL_HANDLE;
    const bool is_begun = CALL(vkAllocateCommandBuffers, self->device, &info, &commands) &&
                          CALL(vkBeginCommandBuffer, commands, &beginning);
    return is_begun ? commands : VK_NULL_HANDLE;
}

bool host_end(VkCommandBuffer commands) { return CALL(vkEndCommandBuffer, commands); }

bool host_run(host *self, const VkCommandBuffer *commands, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        STRUCTURE(VkSubmitInfo, info, SUBMIT_INFO);
        info.commandBufferCount = 1;
        info.pCommandBuffers = &commands[i];
        if (!CALL(vkQueueSubmit, self->queue, 1, &info, VK_NULL_HANDLE)) {
            return false;
        }
    }
    return CALL(vkQueueWaitIdle, self->queue);
}

void host_close(host *self) {
    if (self->device) {
        vkDeviceWaitIdle(self->device);
        vkDestroyCommandPool(self->device, self->pool, NULL);
        tosaspv_destroy(self->session);
        while (self->buffers) {
            host_buffer *buffer = self->buffers;
            self->buffers = buffer->next;
            vkDestroyBuffer(self->device, buffer->buffer, NULL);
            vkFreeMemory(self->device, buffer->memory, NULL);
            free(buffer);
        }
        vkDestroyDevice(self->device, NULL);
    }
    vkDestroyInstance(self->gpu.instance, NULL);
}
