/* Whether a device has the limits and the operations that a plan's kernels use. */

#include "calls.h"

enum { MOST_MATRIX_SHAPES = 128 };

static tosaspv_status check_minimums(const void *structure, const tosaspv_minimum *minimums,
                                     uint32_t count, const char *message) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t value = 0;
        memcpy(&value, (const char *)structure + minimums[i].offset, sizeof value);
        if (value < minimums[i].least) {
            return lacking(message, minimums[i].name);
        }
    }
    return success();
}

static tosaspv_status check_subgroups(const tosaspv_needs *needs, const tosaspv_gpu *gpu) {
    STRUCTURE(VkPhysicalDeviceSubgroupProperties, subgroups, PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
    properties_of(gpu, &subgroups);
    if (needs->subgroup_size && needs->subgroup_size != subgroups.subgroupSize) {
        return lacking("the kernels are for subgroups of another size", "subgroupSize");
    }
    const bool in_compute = (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    if (needs->subgroup_operations & ~(in_compute ? subgroups.supportedOperations : 0)) {
        return lacking("the device lacks a subgroup operation", "supportedOperations");
    }
    return success();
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
    const VkPhysicalDeviceLimits limits = properties_of(gpu, NULL).limits;
    TRY(check_minimums(&limits, needs->limits, needs->limit_count, "a limit is too low"));
    if (needs->binding_alignment % limits.minStorageBufferOffsetAlignment) {
        return lacking("a limit is too high", "minStorageBufferOffsetAlignment");
    }
    if (needs->property_count) {
        STRUCTURE(VkPhysicalDeviceVulkan12Properties, of_1_2,
                  PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
        properties_of(gpu, &of_1_2);
        TRY(check_minimums(&of_1_2, needs->properties, needs->property_count,
                           "the device lacks a property"));
    }
    TRY(check_subgroups(needs, gpu));
    return needs->matrix_shape_count ? check_matrices(needs, gpu) : success();
}
