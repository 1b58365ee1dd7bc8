/* Which of a model's routes a device can take, and which is best. */

#include "support.h"

enum { MOST_QUEUE_FAMILIES = 32 };

static VkQueueFlags queue_flags(const tosaspv_gpu *gpu) {
    VkQueueFamilyProperties families[MOST_QUEUE_FAMILIES];
    uint32_t count = MOST_QUEUE_FAMILIES;
    INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceQueueFamilyProperties)
    (gpu->physical_device, &count, families);
    return gpu->queue_family < count ? families[gpu->queue_family].queueFlags : 0;
}

tosaspv_status tosaspv_check(const tosaspv_route *route, const tosaspv_gpu *gpu) {
    if (gpu->api_version < route->api_version) {
        return lacking("the instance's version of Vulkan is too old", "");
    }
    if (properties_of(gpu, NULL).apiVersion < route->api_version) {
        return lacking("the device's version of Vulkan is too old", "");
    }
    for (uint32_t i = 0; i < route->extension_count; i++) {
        if (!tosaspv_has_extension(gpu, route->extensions[i])) {
            return lacking("the device lacks an extension", route->extensions[i]);
        }
    }
    for (uint32_t i = 0; i < route->feature_count; i++) {
        if (!tosaspv_has_feature(gpu, &route->features[i])) {
            return lacking("the device lacks a feature", route->features[i].name);
        }
    }
    const VkQueueFlags flags = queue_flags(gpu);
    if (!(flags & VK_QUEUE_COMPUTE_BIT)) {
        return lacking("the queue family lacks a capability", "VK_QUEUE_COMPUTE_BIT");
    }
    if (route->program->compute) {
        return tosaspv_check_compute(route->program->compute, gpu);
    }
    if (!(flags & VK_QUEUE_DATA_GRAPH_BIT_ARM)) {
        return lacking("the queue family lacks a capability", "VK_QUEUE_DATA_GRAPH_BIT_ARM");
    }
    for (uint32_t i = 0; i < route->program->graph_count; i++) {
        TRY(tosaspv_check_graph(&route->program->graphs[i], gpu));
    }
    return success();
}

static bool is_candidate(const tosaspv_route *route, const tosaspv_gpu *gpu, const char *name) {
    const tosaspv_compute *compute = route->program->compute;
    if (name && strcmp(name, "compute") != 0) {
        return strcmp(name, route->name) == 0;
    }
    return compute ? tosaspv_is_tuned_for(compute, gpu) : name == NULL;
}

tosaspv_status tosaspv_choose(const tosaspv_model *model, const tosaspv_gpu *gpu, const char *name,
                              const tosaspv_route **route) {
    *route = NULL;
    if (gpu->api_version < VK_API_VERSION_1_1) {
        return lacking("the instance must be of Vulkan 1.1 or later", "");
    }
    tosaspv_status status = lacking("the model was exported without that route", "");
    for (uint32_t i = 0; i < model->route_count && !*route; i++) {
        if (is_candidate(&model->routes[i], gpu, name)) {
            status = tosaspv_check(&model->routes[i], gpu);
            *route = status.result == VK_SUCCESS ? &model->routes[i] : NULL;
        }
    }
    return status;
}

const char *tosaspv_family_of(const tosaspv_model *model, const tosaspv_gpu *gpu) {
    for (uint32_t i = 0; i < model->route_count; i++) {
        if (model->routes[i].program->compute) {
            return tosaspv_rule_for(model->routes[i].program->compute, gpu)->family;
        }
    }
    return "generic";
}

static bool enables_feature(const tosaspv_route *route, const char *name) {
    for (uint32_t i = 0; i < route->feature_count; i++) {
        if (strcmp(route->features[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

static bool needs_no_more(const tosaspv_route *route, const tosaspv_route *enabled) {
    bool is_covered = !(route->buffer_usage & ~enabled->buffer_usage);
    for (uint32_t i = 0; i < route->extension_count; i++) {
        is_covered = is_covered && tosaspv_enables_extension(enabled, route->extensions[i]);
    }
    for (uint32_t i = 0; i < route->feature_count; i++) {
        is_covered = is_covered && enables_feature(enabled, route->features[i].name);
    }
    return is_covered;
}

const tosaspv_route *tosaspv_next_route(const tosaspv_model *model, const tosaspv_gpu *gpu,
                                        const tosaspv_route *enabled, const tosaspv_route *failed) {
    for (const tosaspv_route *next = failed + 1; next < model->routes + model->route_count;
         next++) {
        const bool is_below = strcmp(next->name, failed->name) == 0
                                  ? next->rung != failed->rung
                                  : is_candidate(next, gpu, "compute");
        if (is_below && needs_no_more(next, enabled) &&
            tosaspv_check(next, gpu).result == VK_SUCCESS) {
            return next;
        }
    }
    return NULL;
}
