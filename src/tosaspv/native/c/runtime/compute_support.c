/* Whether a device has the limits and the operations that a plan's kernels use. */

#include "support.h"

enum { MOST_MATRIX_SHAPES = 128 };

typedef struct device_values {
    VkPhysicalDeviceProperties basics;
    VkPhysicalDeviceLimits limits;
    VkPhysicalDeviceSubgroupProperties subgroups;
    VkPhysicalDeviceVulkan12Properties of_1_2; /* Zeros before Vulkan 1.2. */
} device_values;

static void query_values(const tosaspv_gpu *gpu, device_values *values) {
    memset(values, 0, sizeof *values);
    values->subgroups.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES;
    values->basics = properties_of(gpu, &values->subgroups);
    values->limits = values->basics.limits;
    if (gpu->api_version >= VK_API_VERSION_1_2 && values->basics.apiVersion >= VK_API_VERSION_1_2) {
        values->of_1_2.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES;
        properties_of(gpu, &values->of_1_2);
    }
}

static bool is_within(const device_values *values, const tosaspv_bound *bound) {
#define NAME_AND_VALUE(home, member) {#member, (uint64_t)values->home.member},
    const struct {
        const char *name;
        uint64_t value;
    } known[] = {TOSASPV_DEVICE_VALUES(NAME_AND_VALUE)};
#undef NAME_AND_VALUE
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(known[i].name, bound->name) == 0) {
            return known[i].value >= bound->least && known[i].value <= bound->most;
        }
    }
    return false;
}

static bool matches(uint32_t wanted, uint32_t found) { return !wanted || wanted == found; }

bool tosaspv_is_tuned_for(const tosaspv_compute *compute, const tosaspv_gpu *gpu) {
    device_values values;
    query_values(gpu, &values);
    for (uint32_t i = 0; *compute->family && i < compute->family_rule_count; i++) {
        const tosaspv_family_rule *rule = &compute->family_rules[i];
        if (matches(rule->device_type, (uint32_t)values.basics.deviceType) &&
            matches(rule->driver, (uint32_t)values.of_1_2.driverID) &&
            matches(rule->vendor, values.basics.vendorID)) {
            return strcmp(rule->family, compute->family) == 0;
        }
    }
    return !*compute->family;
}

static bool is_shape(const VkCooperativeMatrixPropertiesKHR *offer,
                     const tosaspv_matrix_shape *shape) {
    return offer->MSize == shape->rows && offer->NSize == shape->columns &&
           offer->KSize == shape->depth && (int32_t)offer->AType == shape->factors &&
           (int32_t)offer->BType == shape->factors && (int32_t)offer->CType == shape->sums &&
           (int32_t)offer->ResultType == shape->sums && !offer->saturatingAccumulation &&
           offer->scope == VK_SCOPE_SUBGROUP_KHR;
}

static tosaspv_status check_matrices(const tosaspv_needs *needs, const tosaspv_gpu *gpu) {
    VkCooperativeMatrixPropertiesKHR offers[MOST_MATRIX_SHAPES];
    uint32_t count = MOST_MATRIX_SHAPES;
    memset(offers, 0, sizeof offers);
    for (uint32_t i = 0; i < count; i++) {
        offers[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
    }
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR query =
        INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR);
    if (!query || query(gpu->physical_device, &count, offers) < 0) {
        count = 0;
    }
    for (uint32_t i = 0; i < needs->matrix_shape_count; i++) {
        uint32_t place = 0;
        while (place < count && !is_shape(&offers[place], &needs->matrix_shapes[i])) {
            place++;
        }
        if (place == count) {
            return lacking("the device lacks a shape of cooperative matrix", "");
        }
    }
    return success();
}

tosaspv_status tosaspv_check_compute(const tosaspv_needs *needs, const tosaspv_gpu *gpu) {
    device_values values;
    query_values(gpu, &values);
    for (uint32_t i = 0; i < needs->bound_count; i++) {
        if (!is_within(&values, &needs->bounds[i])) {
            return lacking(needs->bounds[i].complaint, needs->bounds[i].name);
        }
    }
    const bool in_compute = (values.subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    if (needs->subgroup_operations & ~(in_compute ? values.subgroups.supportedOperations : 0)) {
        return lacking("the device lacks a subgroup operation", "supportedOperations");
    }
    return needs->matrix_shape_count ? check_matrices(needs, gpu) : success();
}
