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

static void print_plan(const tosaspv_route *route) {
    printf("the %s plan", route->name);
    if (*route->uses) {
        printf(" (%s)", route->uses);
    }
}

static void print_route(const host *self, const tosaspv_route *route) {
    VkPhysicalDeviceProperties device;
    vkGetPhysicalDeviceProperties(self->gpu.physical_device, &device);
    if (strcmp(route->name, "graph") == 0) {
        fputs("route: graph", stdout);
    } else {
        fputs("route: compute, with ", stdout);
        print_plan(route);
    }
    printf(", on %s\n", device.deviceName);
}

static void print_passed_over(const tosaspv_route *route, tosaspv_status why) {
    fputs("passed over ", stdout);
    print_plan(route);
    print_status(stdout, "", why);
}

static bool is_same_plan(const tosaspv_route *left, const tosaspv_route *right) {
    return left->rung == right->rung && strcmp(left->name, right->name) == 0;
}

/* A plan has routes for several versions of Vulkan. The reason is that of the device's own. */
static void explain_better_plans(const host *self, const tosaspv_model *model, const char *family) {
    VkPhysicalDeviceProperties device;
    vkGetPhysicalDeviceProperties(self->gpu.physical_device, &device);
    const tosaspv_route *told = NULL;
    for (const tosaspv_route *each = model->routes; each < self->route; each++) {
        const bool has_older =
            each->api_version > device.apiVersion && is_same_plan(each, each + 1);
        if (strcmp(each->name, family) == 0 && !has_older && !(told && is_same_plan(told, each))) {
            told = each;
            print_passed_over(each, tosaspv_check(each, &self->gpu));
        }
    }
    if (!told && strcmp(self->route->name, family) != 0) {
        printf("the library has no plan for the family %s\n", family);
    }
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
    print_route(self, self->route);
    if (strcmp(self->route->name, "graph") == 0) {
        return true;
    }
    if (!name) {
        print_status(stdout, "no native route", tosaspv_choose(model, &self->gpu, "graph", &route));
    }
    const bool names_family = name && strcmp(name, "compute") != 0;
    explain_better_plans(self, model, names_family ? name : tosaspv_family_of(model, &self->gpu));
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
    tosaspv_status refusal;
    const tosaspv_route *taken = tosaspv_route_of(self->session, &refusal);
    if (taken != self->route) {
        print_passed_over(self->route, refusal);
        print_route(self, taken);
    }
    return true;
}

/* From the first type with these flags that has room. */
static VkResult allocate(const host *self, VkMemoryRequirements needs, VkMemoryPropertyFlags wanted,
                         VkDeviceMemory *made) {
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(self->gpu.physical_device, &memory);
    STRUCTURE(VkMemoryAllocateFlagsInfo, addressable, MEMORY_ALLOCATE_FLAGS_INFO);
    addressable.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
    STRUCTURE(VkMemoryAllocateInfo, info, MEMORY_ALLOCATE_INFO);
    if (self->route->buffer_usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) {
        info.pNext = &addressable;
    }
    info.allocationSize = needs.size;
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (uint32_t i = 0; i < memory.memoryTypeCount && result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
         i++) {
        const VkMemoryType type = memory.memoryTypes[i];
        /* The flags from this one up mark types that need a feature. */
        const bool is_ordinary = type.propertyFlags < VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT;
        if ((needs.memoryTypeBits >> i) & 1 && (type.propertyFlags & wanted) == wanted &&
            is_ordinary && needs.size <= memory.memoryHeaps[type.heapIndex].size) {
            info.memoryTypeIndex = i;
            result = vkAllocateMemory(self->device, &info, NULL, made);
        }
    }
    return result;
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
    const VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (!is_mapped) {
        result = allocate(self, needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &made->memory);
    }
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
        result = allocate(self, needs, mappable, &made->memory);
    }
    const bool is_made =
        called(result, "vkAllocateMemory") &&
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
