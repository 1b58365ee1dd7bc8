/* Whether a device's VK_ARM_data_graph takes a model's TOSA module, and is worth taking. */

#include <ctype.h>

#include "support.h"

enum { MOST_OFFERS = 32 };

VkFormat tosaspv_graph_format(const tosaspv_graph_tensor *tensor, const tosaspv_gpu *gpu) {
    const int32_t formats[] = {tensor->preferred_format, tensor->other_format};
    for (int i = 0; i < 2; i++) {
        const VkFormat format = (VkFormat)formats[i];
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

static bool is_tosa(const VkQueueFamilyDataGraphPropertiesARM *offer, const char *set) {
    return offer->engine.type == VK_PHYSICAL_DEVICE_DATA_GRAPH_PROCESSING_ENGINE_TYPE_DEFAULT_ARM &&
           !offer->engine.isForeign &&
           offer->operation.operationType ==
               VK_PHYSICAL_DEVICE_DATA_GRAPH_OPERATION_TYPE_SPIRV_EXTENDED_INSTRUCTION_SET_ARM &&
           strcmp(offer->operation.name, set) == 0;
}

/* `tosa` is left with no names, at level 8K, if the device cannot be asked. */
static tosaspv_status query_tosa(const tosaspv_tosa_rules *rules, const tosaspv_gpu *gpu,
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
    if (!list || list(gpu->physical_device, gpu->queue_family, &count, offers) < 0) {
        count = 0;
    }
    uint32_t place = 0;
    while (place < count && !is_tosa(&offers[place], rules->instruction_set)) {
        place++;
    }
    if (place == count) {
        return lacking("the queue family lacks an instruction set", rules->instruction_set);
    }
    if (!describe || !tosaspv_has_extension(gpu, rules->query_extension)) {
        tosa->level = VK_DATA_GRAPH_TOSA_LEVEL_8K_ARM;
        return success();
    }
    return called(describe(gpu->physical_device, gpu->queue_family, &offers[place], tosa),
                  "vkGetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM");
}

static const char *last_word(const char *name) {
    for (const char *letter = name; *letter; letter++) {
        name = *letter == '-' || *letter == '_' ? letter + 1 : name;
    }
    return name;
}

static bool is_named(const char *spelling, const tosaspv_tosa_name *name) {
    const char *left = last_word(spelling);
    const char *right = name->word;
    while (*left && toupper((unsigned char)*left) == *right) {
        left++;
        right++;
    }
    return !*left && !*right;
}

/* Whether the device names it. `quality` keeps only the flags that it gives each time. */
static bool is_offered(const VkQueueFamilyDataGraphTOSAPropertiesARM *tosa,
                       const tosaspv_tosa_name *name, uint32_t *quality) {
    bool found = false;
    for (uint32_t i = 0; i < tosa->profileCount + tosa->extensionCount; i++) {
        const VkDataGraphTOSANameQualityARM *offer =
            i < tosa->profileCount ? &tosa->pProfiles[i]
                                   : &tosa->pExtensions[i - tosa->profileCount];
        if (is_named(offer->name, name)) {
            found = true;
            *quality &= offer->qualityFlags;
        }
    }
    return found;
}

static tosaspv_status check_names(const tosaspv_graph *graph,
                                  const VkQueueFamilyDataGraphTOSAPropertiesARM *tosa) {
    const tosaspv_tosa_rules *rules = &graph->rules;
    bool names_a_profile = false;
    bool has_a_good_profile = false;
    for (uint32_t i = 0; i < rules->profile_count; i++) {
        uint32_t quality = rules->quality;
        const bool is_there = is_offered(tosa, &rules->profiles[i], &quality);
        names_a_profile = names_a_profile || is_there;
        has_a_good_profile = has_a_good_profile || (is_there && quality == rules->quality);
    }
    for (uint32_t i = 0; i < graph->name_count; i++) {
        const char *name = graph->names[i].name;
        const bool is_assumed = !names_a_profile && strcmp(name, rules->assumed_profile) == 0;
        uint32_t quality = rules->quality;
        if (!is_assumed && !is_offered(tosa, &graph->names[i], &quality)) {
            return lacking("the device lacks a part of TOSA", name);
        }
        if (quality != rules->quality) {
            return lacking("a part of TOSA is not both accelerated and conformant", name);
        }
    }
    if (names_a_profile && !has_a_good_profile) { /* For a graph that runs on either. */
        return lacking("no profile of TOSA is both accelerated and conformant", "");
    }
    return success();
}

static tosaspv_status check_tosa(const tosaspv_graph *graph, const tosaspv_gpu *gpu) {
    STRUCTURE(VkQueueFamilyDataGraphTOSAPropertiesARM, tosa,
              QUEUE_FAMILY_DATA_GRAPH_TOSA_PROPERTIES_ARM);
    TRY(query_tosa(&graph->rules, gpu, &tosa));
    if (!graph->fits_level_8k && tosa.level != VK_DATA_GRAPH_TOSA_LEVEL_NONE_ARM) {
        return lacking("the graph is beyond the device's level of TOSA", "8K");
    }
    for (uint32_t i = 0; i < tosa.profileCount; i++) {
        if (strcmp(tosa.pProfiles[i].name, graph->rules.emulation_profile) == 0) {
            return success();
        }
    }
    return check_names(graph, &tosa);
}

static tosaspv_status check_tensors(const tosaspv_graph *graph, const tosaspv_gpu *gpu) {
    STRUCTURE(VkPhysicalDeviceTensorPropertiesARM, most, PHYSICAL_DEVICE_TENSOR_PROPERTIES_ARM);
    properties_of(gpu, &most);
    if (graph->most_rank > most.maxTensorDimensionCount) {
        return lacking("a limit is too low", "maxTensorDimensionCount");
    }
    if (graph->most_dimension > most.maxPerDimensionTensorElements ||
        graph->most_elements > most.maxTensorElements || graph->most_bytes > most.maxTensorSize) {
        return lacking("a tensor is larger than the device's", "");
    }
    if (graph->binding_count > most.maxDescriptorSetStorageTensors ||
        graph->binding_count > most.maxPerStageDescriptorSetStorageTensors) {
        return lacking("a limit is too low", "maxDescriptorSetStorageTensors");
    }
    for (uint32_t i = 0; i < graph->binding_count + graph->constant_count; i++) {
        const tosaspv_graph_tensor *tensor =
            i < graph->binding_count ? &graph->bindings[i].tensor
                                     : &graph->constants[i - graph->binding_count].tensor;
        if (tosaspv_graph_format(tensor, gpu) == VK_FORMAT_UNDEFINED) {
            return lacking("the device has no linear tensors of one of the graph's types", "");
        }
    }
    return success();
}

tosaspv_status tosaspv_check_graph(const tosaspv_graph *graph, const tosaspv_gpu *gpu) {
    TRY(check_tosa(graph, gpu));
    return check_tensors(graph, gpu);
}
