/* Whether a device's VK_ARM_data_graph takes a model's TOSA module, and is worth taking. */

#include <ctype.h>

#include "calls.h"

enum { MOST_OFFERS = 32 };

VkFormat tosaspv_graph_format(const tosaspv_graph_tensor *tensor, const tosaspv_gpu *gpu) {
    for (int i = 0; i < 2; i++) {
        const VkFormat format = (VkFormat)tensor->formats[i];
        STRUCTURE(VkTensorFormatPropertiesARM, uses, TENSOR_FORMAT_PROPERTIES_ARM);
        STRUCTURE(VkFormatProperties2, properties, FORMAT_PROPERTIES_2);
        properties.pNext = &uses;
        INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceFormatProperties2)
        (gpu->physical_device, format, &properties);
        if (uses.linearTilingTensorFeatures & VK_FORMAT_FEATURE_2_TENSOR_DATA_GRAPH_BIT_ARM) {
            return format;
        }
    }
    return VK_FORMAT_UNDEFINED;
}

static bool is_tosa(const VkQueueFamilyDataGraphPropertiesARM *offer) {
    return offer->engine.type == VK_PHYSICAL_DEVICE_DATA_GRAPH_PROCESSING_ENGINE_TYPE_DEFAULT_ARM &&
           !offer->engine.isForeign &&
           offer->operation.operationType ==
               VK_PHYSICAL_DEVICE_DATA_GRAPH_OPERATION_TYPE_SPIRV_EXTENDED_INSTRUCTION_SET_ARM &&
           strcmp(offer->operation.name, "TOSA.001000.1") == 0;
}

static tosaspv_status query_tosa(const tosaspv_gpu *gpu,
                                 VkQueueFamilyDataGraphTOSAPropertiesARM *tosa) {
    const PFN_vkGetPhysicalDeviceQueueFamilyDataGraphPropertiesARM list =
        INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceQueueFamilyDataGraphPropertiesARM);
    const tosaspv_operation_query describe = (tosaspv_operation_query)gpu->get_instance_proc_addr(
        gpu->instance, "vkGetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM");
    VkQueueFamilyDataGraphPropertiesARM offers[MOST_OFFERS];
    uint32_t count = MOST_OFFERS;
    memset(offers, 0, sizeof offers);
    for (uint32_t i = 0; i < count; i++) {
        offers[i].sType = VK_STRUCTURE_TYPE_QUEUE_FAMILY_DATA_GRAPH_PROPERTIES_ARM;
    }
    if (!list || !describe || list(gpu->physical_device, gpu->queue_family, &count, offers) < 0) {
        count = 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (is_tosa(&offers[i])) {
            return called(describe(gpu->physical_device, gpu->queue_family, &offers[i], tosa),
                          "vkGetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM");
        }
    }
    return lacking("the queue family lacks an instruction set", "TOSA.001000.1");
}

static const char *last_word(const char *name) {
    for (const char *letter = name; *letter; letter++) {
        name = *letter == '-' || *letter == '_' ? letter + 1 : name;
    }
    return name;
}

/* Devices spell "PRO-INT" in several ways. */
static bool is_named(const char *spelling, const char *name) {
    const char *left = last_word(spelling);
    const char *right = last_word(name);
    while (*left && toupper((unsigned char)*left) == *right) {
        left++;
        right++;
    }
    return !*left && !*right;
}

static const VkDataGraphTOSANameQualityARM *
offer_of(const VkQueueFamilyDataGraphTOSAPropertiesARM *tosa, const char *name) {
    for (uint32_t i = 0; i < tosa->profileCount + tosa->extensionCount; i++) {
        const VkDataGraphTOSANameQualityARM *offer =
            i < tosa->profileCount ? &tosa->pProfiles[i]
                                   : &tosa->pExtensions[i - tosa->profileCount];
        if (is_named(offer->name, name)) {
            return offer;
        }
    }
    return NULL;
}

static tosaspv_status check_tosa(const tosaspv_graph *graph, const tosaspv_gpu *gpu) {
    STRUCTURE(VkQueueFamilyDataGraphTOSAPropertiesARM, tosa,
              QUEUE_FAMILY_DATA_GRAPH_TOSA_PROPERTIES_ARM);
    TRY(query_tosa(gpu, &tosa));
    if (!graph->fits_level_8k && tosa.level != VK_DATA_GRAPH_TOSA_LEVEL_NONE_ARM) {
        return lacking("the graph is beyond the device's level of TOSA", "8K");
    }
    /* Arm's layer gives this as its one profile, and runs every profile and extension. */
    if (offer_of(&tosa, "EMULATION LAYER")) {
        return success();
    }
    const uint32_t good =
        VK_DATA_GRAPH_TOSA_QUALITY_ACCELERATED_ARM | VK_DATA_GRAPH_TOSA_QUALITY_CONFORMANT_ARM;
    for (uint32_t i = 0; i < graph->name_count; i++) {
        const VkDataGraphTOSANameQualityARM *offer = offer_of(&tosa, graph->names[i]);
        if (!offer) {
            return lacking("the device lacks a part of TOSA", graph->names[i]);
        }
        if ((offer->qualityFlags & good) != good) {
            return lacking("a part of TOSA is not both accelerated and conformant",
                           graph->names[i]);
        }
    }
    return success();
}

static tosaspv_status check_tensors(const tosaspv_plan *plan, const tosaspv_gpu *gpu) {
    const tosaspv_graph *graph = plan->graph;
    STRUCTURE(VkPhysicalDeviceTensorPropertiesARM, most, PHYSICAL_DEVICE_TENSOR_PROPERTIES_ARM);
    properties_of(gpu, &most);
    if (graph->most_rank > most.maxTensorDimensionCount) {
        return lacking("a limit is too low", "maxTensorDimensionCount");
    }
    if (graph->most_dimension > most.maxPerDimensionTensorElements ||
        graph->most_elements > most.maxTensorElements || graph->most_bytes > most.maxTensorSize) {
        return lacking("a tensor is larger than the device's", "");
    }
    if (plan->buffer_count > most.maxDescriptorSetStorageTensors ||
        plan->buffer_count > most.maxPerStageDescriptorSetStorageTensors) {
        return lacking("a limit is too low", "maxDescriptorSetStorageTensors");
    }
    for (uint32_t i = 0; i < plan->buffer_count + graph->constant_count; i++) {
        const tosaspv_graph_tensor *tensor = i < plan->buffer_count
                                                 ? &graph->bindings[i]
                                                 : &graph->constants[i - plan->buffer_count].tensor;
        if (tosaspv_graph_format(tensor, gpu) == VK_FORMAT_UNDEFINED) {
            return lacking("the device has no linear tensors of one of the graph's types", "");
        }
    }
    return success();
}

tosaspv_status tosaspv_check_graph(const tosaspv_plan *plan, const tosaspv_gpu *gpu) {
    TRY(check_tosa(plan->graph, gpu));
    return check_tensors(plan, gpu);
}
