/* Whether a device has the limits and the operations that a plan's kernels use. */

#include "support.h"

enum { MOST_MATRIX_SHAPES = 128 };

static const char FLOAT_CONTROLS[] = "VK_KHR_shader_float_controls";

/* A structure that the device does not know is zeros. */
typedef struct device_values {
    VkPhysicalDeviceProperties basics;
    VkPhysicalDeviceLimits limits;
    VkPhysicalDeviceSubgroupProperties subgroups;
    VkPhysicalDeviceDriverProperties driver;
    VkPhysicalDeviceFloatControlsProperties floats;
    VkPhysicalDeviceShaderIntegerDotProductProperties dots;
} device_values;

static void query_values(const tosaspv_gpu *gpu, device_values *values) {
    memset(values, 0, sizeof *values);
    values->subgroups.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES;
    values->basics = properties_of(gpu, &values->subgroups);
    values->limits = values->basics.limits;
#define QUERY(member, TYPE, since, extension)                                                      \
    if ((gpu->api_version >= (since) && values->basics.apiVersion >= (since)) ||                   \
        tosaspv_has_extension(gpu, extension)) {                                                   \
        values->member.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE##_PROPERTIES;              \
        properties_of(gpu, &values->member);                                                       \
    }
    QUERY(driver, DRIVER, VK_API_VERSION_1_2, "VK_KHR_driver_properties")
    QUERY(floats, FLOAT_CONTROLS, VK_API_VERSION_1_2, FLOAT_CONTROLS)
    QUERY(dots, SHADER_INTEGER_DOT_PRODUCT, VK_API_VERSION_1_3, "VK_KHR_shader_integer_dot_product")
#undef QUERY
}

static bool matches(uint32_t wanted, uint32_t found) { return !wanted || wanted == found; }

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

static tosaspv_status check_bounds(const device_values *values, const tosaspv_bound *bounds,
                                   uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (matches(bounds[i].only_for_driver, (uint32_t)values->driver.driverID) &&
            !is_within(values, &bounds[i])) {
            return lacking(bounds[i].complaint, bounds[i].name);
        }
    }
    return success();
}

const tosaspv_family_rule *tosaspv_rule_for(const tosaspv_compute *compute,
                                            const tosaspv_gpu *gpu) {
    device_values values;
    query_values(gpu, &values);
    const tosaspv_family_rule *rule = compute->family_rules;
    while (rule + 1 < compute->family_rules + compute->family_rule_count &&
           !(matches(rule->device_type, (uint32_t)values.basics.deviceType) &&
             matches(rule->driver, (uint32_t)values.driver.driverID) &&
             matches(rule->vendor, values.basics.vendorID))) {
        rule++;
    }
    return rule;
}

bool tosaspv_is_tuned_for(const tosaspv_compute *compute, const tosaspv_gpu *gpu) {
    return !*compute->family ||
           strcmp(tosaspv_rule_for(compute, gpu)->family, compute->family) == 0;
}

float_controls tosaspv_float_controls(const tosaspv_route *route, const tosaspv_gpu *gpu) {
    device_values values;
    query_values(gpu, &values);
    const bool is_enabled = route->api_version >= VK_API_VERSION_1_2 ||
                            tosaspv_enables_extension(route, FLOAT_CONTROLS);
    const float_controls offered = {
        is_enabled && values.floats.shaderSignedZeroInfNanPreserveFloat32,
        is_enabled && values.floats.shaderRoundingModeRTEFloat32,
    };
    return offered;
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

tosaspv_status tosaspv_check_compute(const tosaspv_compute *compute, const tosaspv_gpu *gpu) {
    const tosaspv_needs *needs = &compute->needs;
    device_values values;
    query_values(gpu, &values);
    TRY(check_bounds(&values, needs->bounds, needs->bound_count));
    if (tosaspv_is_tuned_for(compute, gpu)) {
        TRY(check_bounds(&values, needs->for_speed, needs->for_speed_count));
    }
    const bool in_compute = (values.subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    if (needs->subgroup_operations & ~(in_compute ? values.subgroups.supportedOperations : 0)) {
        return lacking("the device lacks a subgroup operation", "supportedOperations");
    }
    return needs->matrix_shape_count ? check_matrices(needs, gpu) : success();
}
