/* Prints the route that a made-up device gets. It has every feature, and high limits.

   mock_device FILE DEVICE_TYPE DRIVER VENDOR [graphs [asked [NAME FLAGS]...]]

   With `graphs` it runs TOSA, and with `asked` it can be asked which parts. Names that have "PRO"
   or "pro" in them are profiles, and the others are extensions. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/tosaspv/native/c/runtime/newer_vulkan.h"
#include "host.h"

enum { GRAPHS = 5, ASKED = 6, NAMES = 7, MOST_NAMES = 8 };

static int word_count;
static char **words;

static uint32_t number_at(int place) { return (uint32_t)strtoul(words[place], NULL, 0); }

static VkResult list_extensions(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                VkExtensionProperties *offered) {
    const char *names[] = {"VK_ARM_tensors", "VK_ARM_data_graph", "VK_KHR_maintenance5",
                           "VK_KHR_deferred_host_operations",
                           "VK_ARM_data_graph_instruction_set_tosa"};
    (void)device, (void)layer;
    *count = word_count > GRAPHS ? 4 + (word_count > ASKED) : 0;
    for (uint32_t i = 0; offered && i < *count; i++) {
        snprintf(offered[i].extensionName, sizeof offered->extensionName, "%s", names[i]);
    }
    return VK_SUCCESS;
}

static void list_queues(VkPhysicalDevice device, uint32_t *count, VkQueueFamilyProperties *queues) {
    (void)device;
    *count = 1;
    queues->queueFlags = UINT32_MAX;
}

static void fill_after_header(void *structure, size_t size) {
    memset((VkBaseOutStructure *)structure + 1, 0x7F, size - sizeof(VkBaseOutStructure));
}

static void describe_device(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all) {
    VkBaseOutStructure *more = (VkBaseOutStructure *)all->pNext;
    (void)device;
    fill_after_header(all, sizeof *all);
    all->properties.apiVersion = VK_API_VERSION_1_3;
    all->properties.deviceType = (VkPhysicalDeviceType)number_at(2);
    all->properties.vendorID = number_at(4);
    all->properties.limits.minStorageBufferOffsetAlignment = 64;
    if (more && more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES) {
        fill_after_header(more, sizeof(VkPhysicalDeviceDriverProperties));
        ((VkPhysicalDeviceDriverProperties *)more)->driverID = (VkDriverId)number_at(3);
    } else if (more && more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES) {
        fill_after_header(more, sizeof(VkPhysicalDeviceSubgroupProperties));
    } else if (more && more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES) {
        fill_after_header(more, sizeof(VkPhysicalDeviceFloatControlsProperties));
    } else if (more && more->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TENSOR_PROPERTIES_ARM) {
        fill_after_header(more, sizeof(VkPhysicalDeviceTensorPropertiesARM));
    }
}

static void list_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *all) {
    VkBool32 *flags =
        all->pNext ? ((tosaspv_features *)all->pNext)->enabled : (VkBool32 *)&all->features;
    (void)device;
    for (size_t i = 0; i < sizeof all->features / sizeof *flags; i++) {
        flags[i] = VK_TRUE;
    }
}

static void describe_format(VkPhysicalDevice device, VkFormat format, VkFormatProperties2 *uses) {
    (void)device, (void)format;
    ((VkTensorFormatPropertiesARM *)uses->pNext)->linearTilingTensorFeatures = UINT64_MAX;
}

static VkResult list_engines(VkPhysicalDevice device, uint32_t family, uint32_t *count,
                             VkQueueFamilyDataGraphPropertiesARM *offer) {
    (void)device, (void)family;
    *count = 1;
    snprintf(offer->operation.name, sizeof offer->operation.name, "TOSA.001000.1");
    return VK_SUCCESS;
}

static VkResult describe_tosa(VkPhysicalDevice device, uint32_t family, const void *offer,
                              VkQueueFamilyDataGraphTOSAPropertiesARM *tosa) {
    static VkDataGraphTOSANameQualityARM profiles[MOST_NAMES];
    static VkDataGraphTOSANameQualityARM extensions[MOST_NAMES];
    (void)device, (void)family, (void)offer;
    for (int i = NAMES; i + 1 < word_count; i += 2) {
        const bool is_profile = strstr(words[i], "PRO") || strstr(words[i], "pro");
        VkDataGraphTOSANameQualityARM *named =
            is_profile ? &profiles[tosa->profileCount++] : &extensions[tosa->extensionCount++];
        snprintf(named->name, sizeof named->name, "%s", words[i]);
        named->qualityFlags = number_at(i + 1);
    }
    tosa->pProfiles = profiles;
    tosa->pExtensions = extensions;
    return VK_SUCCESS;
}

static PFN_vkVoidFunction VKAPI_CALL find(VkInstance instance, const char *name) {
#define OFFER(ending, function)                                                                    \
    if (strcmp(name, "vk" ending) == 0) {                                                          \
        return (PFN_vkVoidFunction)(function);                                                     \
    }
    (void)instance;
    OFFER("EnumerateDeviceExtensionProperties", list_extensions)
    OFFER("GetPhysicalDeviceQueueFamilyProperties", list_queues)
    OFFER("GetPhysicalDeviceProperties2", describe_device)
    OFFER("GetPhysicalDeviceFeatures2", list_features)
    OFFER("GetPhysicalDeviceFormatProperties2", describe_format)
    OFFER("GetPhysicalDeviceQueueFamilyDataGraphPropertiesARM", list_engines)
    OFFER("GetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM", describe_tosa)
    return NULL;
}

int main(int count, char **given) {
    word_count = count;
    words = given;
    size_t size = 0;
    char *bytes = host_read_file(words[1], &size);
    const tosaspv_gpu gpu = {find, VK_NULL_HANDLE, VK_API_VERSION_1_3, VK_NULL_HANDLE, 0};
    const tosaspv_route *route = NULL;
    tosaspv_file file;
    const bool is_chosen = host_succeeded(tosaspv_load(bytes, size, &file)) &&
                           host_succeeded(tosaspv_choose(&file.model, &gpu, NULL, &route));
    if (is_chosen) {
        puts(route->name);
    }
    tosaspv_unload(&file);
    free(bytes);
    return is_chosen ? EXIT_SUCCESS : EXIT_FAILURE;
}
