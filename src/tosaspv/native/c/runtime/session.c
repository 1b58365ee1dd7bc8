/* Creating and destroying a session. */

#include "session.h"

enum { MOST_FRAMES = 64 };

static tosaspv_status load_functions(tosaspv_session *session) {
    const PFN_vkGetDeviceProcAddr find = INSTANCE_FUNCTION(&session->info.gpu, vkGetDeviceProcAddr);
    const char *missing = NULL;
#define LOAD(name)                                                                                 \
    session->vk.name = (PFN_vk##name)find(session->info.device, "vk" #name);                       \
    missing = session->vk.name ? missing : "vk" #name;
    CORE_FUNCTIONS(LOAD)
    if (session->info.route->buffer_usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) {
        ADDRESS_FUNCTIONS(LOAD)
    }
    if (session->plan->graph) {
        GRAPH_FUNCTIONS(LOAD)
    }
#undef LOAD
    if (missing) {
        return lacking("the device was created without what the route needs", missing);
    }
    return success();
}

/* A reset needs them after the application has freed the weights. */
static tosaspv_status keep_first_states(tosaspv_session *session) {
    const tosaspv_state *states = session->plan->states;
    size_t size = 0;
    for (uint32_t i = 0; i < session->info.model->state_count; i++) {
        size += (size_t)states[i].first.size;
    }
    ALLOCATE(session->first_states, char, size);
    char *next = session->first_states;
    for (uint32_t i = 0; i < session->info.model->state_count; i++) {
        memcpy(next, data_of(session, states[i].first), (size_t)states[i].first.size);
        next += states[i].first.size;
    }
    return success();
}

static tosaspv_status fill(tosaspv_session *session) {
    const tosaspv_gpu *gpu = &session->info.gpu;
    const tosaspv_plan *plan = session->plan;
    const uint32_t frames = session->info.frame_count;
    TRY(load_functions(session));
    INSTANCE_FUNCTION(gpu, vkGetPhysicalDeviceMemoryProperties)
    (gpu->physical_device, &session->memory_types);
    session->binding_alignment = properties_of(gpu, NULL).limits.minStorageBufferOffsetAlignment;
    session->port_count = session->info.model->input_count + session->info.model->output_count;
    session->program_count = plan->compute ? plan->compute->kernel_count : 1;
    ALLOCATE(session->own, owned_buffer, plan->buffer_count);
    ALLOCATE(session->stages, owned_buffer, plan->buffer_count);
    ALLOCATE(session->places, place, (size_t)frames * (session->port_count + plan->buffer_count));
    ALLOCATE(session->is_bound, bool, frames);
    ALLOCATE(session->programs, program, session->program_count);
    TRY(keep_first_states(session));
    TRY(plan->compute ? tosaspv_create_compute(session) : tosaspv_create_graph(session));
    return tosaspv_stage_uploads(session);
}

static bool is_route_of(const tosaspv_model *model, const tosaspv_route *route) {
    for (uint32_t i = 0; i < model->route_count; i++) {
        if (route == &model->routes[i]) {
            return true;
        }
    }
    return false;
}

tosaspv_status tosaspv_create(const tosaspv_create_info *info, tosaspv_session **session) {
    *session = NULL;
    if (!info->model || !is_route_of(info->model, info->route)) {
        return failure(TOSASPV_MISUSE, "the route must be one of the model's", "");
    }
    if (info->frame_count < 1 || info->frame_count > MOST_FRAMES) {
        return failure(TOSASPV_MISUSE, "there must be from 1 to 64 frames", "frame_count");
    }
    TRY(tosaspv_check_weights(info));
    tosaspv_session *made = NULL;
    ALLOCATE(made, tosaspv_session, 1);
    made->info = *info;
    made->plan = info->route->plan;
    const tosaspv_status status = fill(made);
    made->info.weights = NULL;
    if (status.result == VK_SUCCESS) {
        *session = made;
    } else {
        tosaspv_destroy(made);
    }
    return status;
}

static void release_buffers(tosaspv_session *session, owned_buffer *buffers) {
    for (uint32_t i = 0; buffers && i < session->plan->buffer_count; i++) {
        RELEASE(session, DestroyBuffer, buffers[i].buffer);
        RELEASE(session, FreeMemory, buffers[i].memory);
    }
    free(buffers);
}

void tosaspv_finish_upload(tosaspv_session *session) {
    release_buffers(session, session->stages);
    session->stages = NULL;
}

void tosaspv_destroy(tosaspv_session *session) {
    if (!session) {
        return;
    }
    RELEASE(session, DestroyDataGraphPipelineSessionARM, session->graph_session);
    for (uint32_t i = 0; i < session->graph_memory_count; i++) {
        RELEASE(session, FreeMemory, session->graph_memory[i]);
    }
    RELEASE(session, DestroyDescriptorPool, session->pool);
    for (uint32_t i = 0; session->programs && i < session->program_count; i++) {
        RELEASE(session, DestroyPipeline, session->programs[i].pipeline);
        RELEASE(session, DestroyPipelineLayout, session->programs[i].layout);
        RELEASE(session, DestroyDescriptorSetLayout, session->programs[i].set_layout);
    }
    for (uint32_t i = 0; session->tensors && i < session->plan->buffer_count; i++) {
        RELEASE(session, DestroyTensorViewARM, session->tensors[i].view);
        RELEASE(session, DestroyTensorARM, session->tensors[i].tensor);
    }
    release_buffers(session, session->stages);
    release_buffers(session, session->own);
    free((void *)session->graph_memory);
    free(session->tensors);
    free((void *)session->sets);
    free(session->programs);
    free(session->first_states);
    free(session->is_bound);
    free(session->places);
    free(session);
}
