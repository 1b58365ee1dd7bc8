/* Asking for and enabling extensions and features. Every features structure is a header and then
   VkBool32s, so one type stands for them all, even for those that the headers in use lack. */

#include "support.h"

bool tosaspv_has_extension(const tosaspv_gpu *gpu, const char *name) {
    const PFN_vkEnumerateDeviceExtensionProperties enumerate =
        INSTANCE_FUNCTION(gpu, vkEnumerateDeviceExtensionProperties);
    uint32_t count = 0;
    if (enumerate(gpu->physical_device, NULL, &count, NULL) < 0) {
        return false;
    }
    VkExtensionProperties *offered = (VkExtensionProperties *)calloc(count + 1, sizeof *offered);
    bool found = false;
    if (offered && enumerate(gpu->physical_device, NULL, &count, offered) >= 0) {
        for (uint32_t i = 0; i < count && !found; i++) {
            found = strcmp(offered[i].extensionName, name) == 0;
        }
    }
    free(offered);
    return found;
}

bool tosaspv_enables_extension(const tosaspv_route *route, const char *name) {
    for (uint32_t i = 0; i < route->extension_count; i++) {
        if (strcmp(route->extensions[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static VkBool32 *flags_of(VkBaseOutStructure *structure) { return (VkBool32 *)(structure + 1); }

static void begin(tosaspv_features *features, uint32_t structure) {
    memset(features, 0, sizeof *features);
    features->base.sType = (VkStructureType)structure;
}

static bool is_basic(const tosaspv_feature *feature) {
    return feature->structure == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
}

bool tosaspv_has_feature(const tosaspv_gpu *gpu, const tosaspv_feature *feature) {
    STRUCTURE(VkPhysicalDeviceFeatures2, basic, PHYSICAL_DEVICE_FEATURES_2);
    tosaspv_features other;
    begin(&other, feature->structure);
    basic.pNext = is_basic(feature) ? NULL : &other;
    INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceFeatures2)(gpu->physical_device, &basic);
    const VkBool32 *flags = is_basic(feature) ? (VkBool32 *)&basic.features : other.enabled;
    return flags[feature->index] == VK_TRUE;
}

static tosaspv_status add_extensions(const tosaspv_route *route, VkDeviceCreateInfo *info,
                                     const char **names) {
    uint32_t count = info->enabledExtensionCount;
    if (count + route->extension_count > TOSASPV_MOST_EXTENSIONS) {
        return failure(TOSASPV_MISUSE, "there are too many extensions", "TOSASPV_MOST_EXTENSIONS");
    }
    for (uint32_t i = 0; i < count; i++) {
        names[i] = info->ppEnabledExtensionNames[i];
    }
    for (uint32_t i = 0; i < route->extension_count; i++) {
        uint32_t place = 0;
        while (place < count && strcmp(names[place], route->extensions[i]) != 0) {
            place++;
        }
        if (place == count) {
            names[count++] = route->extensions[i];
        }
    }
    info->enabledExtensionCount = count;
    info->ppEnabledExtensionNames = names;
    return success();
}

static VkBaseOutStructure *in_chain(const VkDeviceCreateInfo *info, uint32_t type) {
    VkBaseOutStructure *structure = (VkBaseOutStructure *)info->pNext;
    while (structure && (uint32_t)structure->sType != type) {
        structure = structure->pNext;
    }
    return structure;
}

tosaspv_status tosaspv_enable(const tosaspv_route *route, VkDeviceCreateInfo *info,
                              tosaspv_additions *additions) {
    TRY(add_extensions(route, info, additions->extensions));
    uint32_t added = 0;
    for (uint32_t i = 0; i < route->feature_count; i++) {
        const tosaspv_feature *feature = &route->features[i];
        VkBaseOutStructure *structure = in_chain(info, feature->structure);
        if (!structure && is_basic(feature) && info->pEnabledFeatures) {
            additions->basic = *info->pEnabledFeatures;
            info->pEnabledFeatures = &additions->basic;
            ((VkBool32 *)&additions->basic)[feature->index] = VK_TRUE;
            continue;
        }
        if (!structure) {
            begin(&additions->structures[added], feature->structure);
            structure = &additions->structures[added++].base;
            structure->pNext = (VkBaseOutStructure *)info->pNext;
            info->pNext = structure;
        }
        flags_of(structure)[feature->index] = VK_TRUE;
    }
    return success();
}
