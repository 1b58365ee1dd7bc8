#include "context.h"

#include "archive.h"
#include "support.h"

static tosaspv_status take_weights(const tosaspv_create_info *info, context *on) {
    const size_t start = (size_t)info->model->archive_offset;
    const size_t count = (size_t)info->route->program->archive_bytes;
    on->weights = (const uint8_t *)info->weights;
    ALLOCATE(on->archive, uint8_t, count);
    return tosaspv_unpack(on->weights + start, info->weights_bytes - start, on->archive, count);
}

void tosaspv_drop_weights(context *on) {
    free(on->archive);
    on->weights = on->archive = NULL;
}

tosaspv_status tosaspv_open_context(const tosaspv_create_info *info, context *on) {
    on->gpu = info->gpu;
    on->device = info->device;
    on->pipeline_cache = info->pipeline_cache;
    on->allocator = info->allocator;
    on->buffer_usage = info->route->buffer_usage;
    on->controls = tosaspv_float_controls(info->route, &info->gpu);
    INSTANCE_FUNCTION(&on->gpu, vkGetPhysicalDeviceMemoryProperties)
    (on->gpu.physical_device, &on->memory_types);

    const PFN_vkGetDeviceProcAddr find = INSTANCE_FUNCTION(&on->gpu, vkGetDeviceProcAddr);
    const char *missing = NULL;
#define LOAD(name)                                                                                 \
    on->vk.name = (PFN_vk##name)find(on->device, "vk" #name);                                      \
    missing = on->vk.name ? missing : "vk" #name;
    CORE_FUNCTIONS(LOAD)
    if (uses_addresses(on)) {
        const bool is_core = info->route->api_version >= VK_API_VERSION_1_2;
        const char *name = is_core ? "vkGetBufferDeviceAddress" : "vkGetBufferDeviceAddressKHR";
        on->vk.GetBufferDeviceAddress = (PFN_vkGetBufferDeviceAddress)find(on->device, name);
        missing = on->vk.GetBufferDeviceAddress ? missing : name;
    }
    if (info->route->program->graph_count) {
        GRAPH_FUNCTIONS(LOAD)
    }
#undef LOAD
    if (missing) {
        return lacking("the device was created without what the route needs", missing);
    }
    return take_weights(info, on);
}
