/* Calling Vulkan through the application's own loader, and reporting what fails. */

#ifndef TOSASPV_CALLS_H
#define TOSASPV_CALLS_H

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

/* Declares a structure of zeros with its sType. C and C++ have no initializer in common for it. */
#define STRUCTURE(Type, name, TYPE)                                                                \
    Type name;                                                                                     \
    memset(&(name), 0, sizeof(name));                                                              \
    (name).sType = VK_STRUCTURE_TYPE_##TYPE

#define INSTANCE_FUNCTION(gpu, name)                                                               \
    ((PFN_##name)(gpu)->get_instance_proc_addr((gpu)->instance, #name))

/* features.c */
bool tosaspv_has_feature(const tosaspv_gpu *gpu, const tosaspv_feature *feature);

/* compute_support.c */
tosaspv_status tosaspv_check_compute(const tosaspv_needs *needs, const tosaspv_gpu *gpu);

/* graph_support.c */
tosaspv_status tosaspv_check_graph(const tosaspv_plan *plan, const tosaspv_gpu *gpu);
/* VK_FORMAT_UNDEFINED if graphs take no linear tensor of this type. */
VkFormat tosaspv_graph_format(const tosaspv_graph_tensor *tensor, const tosaspv_gpu *gpu);

static inline VkPhysicalDeviceProperties properties_of(const tosaspv_gpu *gpu, void *extension) {
    STRUCTURE(VkPhysicalDeviceProperties2, properties, PHYSICAL_DEVICE_PROPERTIES_2);
    properties.pNext = extension;
    INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceProperties2)(gpu->physical_device, &properties);
    return properties.properties;
}

#endif
