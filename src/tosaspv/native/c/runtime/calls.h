/* Calling Vulkan through the application's own loader, and reporting what fails. */

#ifndef TOSASPV_CALLS_H
#define TOSASPV_CALLS_H

#include <stdlib.h>
#include <string.h>

#include "newer_vulkan.h"
#include "tosaspv_tables.h"

static inline tosaspv_status failure(VkResult result, const char *message, const char *subject) {
    tosaspv_status status = {result, message, subject};
    return status;
}

static inline tosaspv_status success(void) { return failure(VK_SUCCESS, "", ""); }

static inline tosaspv_status lacking(const char *message, const char *subject) {
    return failure(TOSASPV_UNSUPPORTED, message, subject);
}

static inline tosaspv_status called(VkResult result, const char *function) {
    return result < 0 ? failure(result, "a Vulkan call failed", function) : success();
}

/* Returns a failure to the caller. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        const tosaspv_status tried = (expression);                                                 \
        if (tried.result != VK_SUCCESS) {                                                          \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

/* Zeros, to be freed. It returns a failure to the caller. */
#define ALLOCATE(pointer, Type, count)                                                             \
    do {                                                                                           \
        (pointer) = (Type *)calloc((size_t)(count) + 1, sizeof(Type));                             \
        if (!(pointer)) {                                                                          \
            return failure(VK_ERROR_OUT_OF_HOST_MEMORY, "the host is out of memory", "");          \
        }                                                                                          \
    } while (0)

/* Declares a structure of zeros with its sType. C and C++ have no initializer in common for it. */
#define STRUCTURE(Type, name, TYPE)                                                                \
    Type name;                                                                                     \
    memset(&(name), 0, sizeof(name));                                                              \
    (name).sType = VK_STRUCTURE_TYPE_##TYPE

#define INSTANCE_FUNCTION(gpu, name)                                                               \
    ((PFN_##name)(gpu)->get_instance_proc_addr((gpu)->instance, #name))

static inline VkPhysicalDeviceProperties properties_of(const tosaspv_gpu *gpu, void *extension) {
    STRUCTURE(VkPhysicalDeviceProperties2, properties, PHYSICAL_DEVICE_PROPERTIES_2);
    properties.pNext = extension;
    INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceProperties2)(gpu->physical_device, &properties);
    return properties.properties;
}

#endif
