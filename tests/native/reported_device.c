/* Prints the plan that each program file gives a device, of which it knows only a report.

   reported_device FILE... -- NAME=NUMBER...

   A name is that of a property, a limit, an extension, or a feature as STRUCTURE_TYPE.INDEX. Those
   that are not given are 0. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/tosaspv/native/c/runtime/newer_vulkan.h"
#include "host.h"
#include "tosaspv_tables.h"

static char **facts;

static uint32_t fact(const char *name) {
    for (char **each = facts; *each; each++) {
        if (strncmp(*each, name, strlen(name)) == 0 && (*each)[strlen(name)] == '=') {
            return (uint32_t)strtoul(*each + strlen(name) + 1, NULL, 0);
        }
    }
    return 0;
}

static VkResult list_extensions(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                VkExtensionProperties *offered) {
    (void)device, (void)layer;
    *count = 0;
    for (char **each = facts; *each; each++) {
        if (strncmp(*each, "VK_", 3) == 0 && offered) {
            memcpy(offered[*count].extensionName, *each, strcspn(*each, "="));
        }
        *count += strncmp(*each, "VK_", 3) == 0;
    }
    return VK_SUCCESS;
}

static void list_queues(VkPhysicalDevice device, uint32_t *count, VkQueueFamilyProperties *queues) {
    (void)device;
    *count = 1;
    queues->queueFlags = VK_QUEUE_COMPUTE_BIT;
}

static void describe_device(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all) {
    VkPhysicalDeviceProperties *basics = &all->properties;
    VkPhysicalDeviceLimits *limits = &basics->limits;
    const VkBaseOutStructure *more = (VkBaseOutStructure *)all->pNext;
#define IF_ASKED(Type, name, TYPE)                                                                 \
    VkPhysicalDevice##Type##Properties *const name =                                               \
        more && more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE##_PROPERTIES ? all->pNext  \
                                                                                     : NULL
    IF_ASKED(Subgroup, subgroups, SUBGROUP);
    IF_ASKED(Driver, driver, DRIVER);
    IF_ASKED(FloatControls, floats, FLOAT_CONTROLS);
    IF_ASKED(ShaderIntegerDotProduct, dots, SHADER_INTEGER_DOT_PRODUCT);
#define FILL(home, member)                                                                         \
    if (home) {                                                                                    \
        (home)->member = fact(#member);                                                            \
    }
    (void)device;
    TOSASPV_DEVICE_VALUES(FILL)
    FILL(basics, apiVersion)
    FILL(basics, vendorID)
    FILL(basics, deviceType)
    FILL(subgroups, supportedStages)
    FILL(subgroups, supportedOperations)
}

static void list_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *all) {
    tosaspv_features *asked = all->pNext;
    (void)device;
    for (int i = 0; asked && i < TOSASPV_MOST_FEATURES; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.%d", (int)asked->base.sType, i);
        asked->enabled[i] = fact(name);
    }
}

static VkResult list_matrices(VkPhysicalDevice device, uint32_t *count,
                              VkCooperativeMatrixPropertiesKHR *offers) {
    (void)device;
    *count = 3;
    for (int i = 0; i < 3; i++) {
        offers[i].MSize = offers[i].NSize = 16;
        offers[i].KSize = i == 2 ? 32 : 16;
        offers[i].AType = i ? VK_COMPONENT_TYPE_SINT8_KHR : VK_COMPONENT_TYPE_FLOAT16_KHR;
        offers[i].CType = i ? VK_COMPONENT_TYPE_SINT32_KHR : VK_COMPONENT_TYPE_FLOAT32_KHR;
        offers[i].BType = offers[i].AType;
        offers[i].ResultType = offers[i].CType;
        offers[i].scope = VK_SCOPE_SUBGROUP_KHR;
    }
    return VK_SUCCESS;
}

static PFN_vkVoidFunction VKAPI_CALL find(VkInstance instance, const char *name) {
    const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } offered[] = {
        {"vkEnumerateDeviceExtensionProperties", (PFN_vkVoidFunction)list_extensions},
        {"vkGetPhysicalDeviceQueueFamilyProperties", (PFN_vkVoidFunction)list_queues},
        {"vkGetPhysicalDeviceProperties2", (PFN_vkVoidFunction)describe_device},
        {"vkGetPhysicalDeviceFeatures2", (PFN_vkVoidFunction)list_features},
        {"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR", (PFN_vkVoidFunction)list_matrices},
    };
    (void)instance;
    for (size_t i = 0; i < sizeof offered / sizeof *offered; i++) {
        if (strcmp(name, offered[i].name) == 0) {
            return offered[i].function;
        }
    }
    return NULL;
}

int main(int count, char **words) {
    int files = 1;
    while (files < count && strcmp(words[files], "--") != 0) {
        files++;
    }
    facts = words + files + 1;
    const tosaspv_gpu gpu = {find, VK_NULL_HANDLE, VK_API_VERSION_1_3, VK_NULL_HANDLE, 0};
    for (int i = 1; i < files; i++) {
        size_t size = 0;
        char *bytes = host_read_file(words[i], &size);
        const tosaspv_route *route = NULL;
        tosaspv_file file;
        if (host_succeeded(tosaspv_load(bytes, size, &file)) &&
            host_succeeded(tosaspv_choose(&file.model, &gpu, NULL, &route))) {
            printf("%s: %s\n", route->name, route->uses);
        }
        tosaspv_unload(&file);
        free(bytes);
    }
    return EXIT_SUCCESS;
}
