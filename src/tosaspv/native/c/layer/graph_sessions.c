#include "graph_sessions.h"

#include <inttypes.h>

#include "lending.h"
#include "tensors.h"

enum { LEAST_ALIGNMENT = 64 }; /* Kernels load whole vectors and matrices by address. */

/* Commands that are pending may use one while others are recorded, so none is ever rewritten. */
typedef struct session_binding {
    struct session_binding *next;
    tosaspv_session *runner;
    tosaspv_range ranges[];
} session_binding;

tosaspv_status runner_for(graph_session *session, const tosaspv_range *ranges,
                          tosaspv_session **runner) {
    graph_pipeline *graph = session->graph;
    const size_t size = graph->port_count * sizeof *ranges;
    for (const session_binding *each = session->bindings; each; each = each->next) {
        if (memcmp(each->ranges, ranges, size) == 0) {
            *runner = each->runner;
            return success();
        }
    }
    session_binding *made = calloc(1, sizeof *made + size);
    if (!made) {
        return called(VK_ERROR_OUT_OF_HOST_MEMORY, "vkCmdDispatchDataGraphARM");
    }
    pthread_mutex_lock(&graph->upload.lock);
    tosaspv_status status = borrow(graph->lender, session->buffers + graph->port_count, runner);
    pthread_mutex_unlock(&graph->upload.lock);
    if (status.result == VK_SUCCESS) {
        status = tosaspv_bind(*runner, 0, ranges, ranges + graph->input_count);
    }
    if (status.result != VK_SUCCESS) {
        give_back(*runner);
        free(made);
        return status;
    }
    memcpy(made->ranges, ranges, size);
    made->runner = *runner;
    made->next = session->bindings;
    session->bindings = made;
    return success();
}

/* Those that have the buffer, or all if that is NULL. */
static bool drop_bindings(void *entry, void *buffer) {
    graph_session *session = entry;
    for (session_binding **link = &session->bindings; *link;) {
        session_binding *binding = *link;
        bool has_it = !buffer;
        for (uint32_t i = 0; i < session->graph->port_count; i++) {
            has_it |= binding->ranges[i].buffer == buffer;
        }
        if (has_it) {
            *link = binding->next;
            give_back(binding->runner);
            free(binding);
        } else {
            link = &binding->next;
        }
    }
    return false;
}

void drop_bindings_of(layer_device *device, VkBuffer buffer) {
    if (buffer) {
        map_visit(&device->sessions, drop_bindings, buffer);
    }
}

bool release_session(void *entry, void *owner) {
    graph_session *session = entry;
    layer_device *device = owner;
    drop_bindings(session, NULL);
    for (uint32_t i = 0; i < session->buffer_count; i++) {
        device->next.DestroyBuffer(device->handle, session->buffers[i], NULL);
    }
    release_pipeline(session->graph, device);
    free((void *)session->buffers);
    free(session->offsets);
    free(session);
    return true;
}

/* Any port may need its stand-in, since the tensors that will be bound are not known yet. */
static tosaspv_status create_buffers(const layer_device *device, graph_session *session) {
    const graph_pipeline *graph = session->graph;
    const uint32_t count = graph->port_count + graph->program->scratch_buffer_count;
    ALLOCATE(session->buffers, VkBuffer, count);
    ALLOCATE(session->offsets, VkDeviceSize, count);
    VkMemoryRequirements *all = &session->needs;
    *all = (VkMemoryRequirements){0, LEAST_ALIGNMENT, UINT32_MAX};
    for (uint32_t i = 0; i < count; i++) {
        const VkDeviceSize size = i < graph->port_count
                                      ? graph->ports[i].tensor->padded_bytes
                                      : graph->program->scratch_sizes[i - graph->port_count];
        TRY(create_working_buffer(device, size, &session->buffers[i]));
        session->buffer_count++;
        VkMemoryRequirements own;
        device->next.GetBufferMemoryRequirements(device->handle, session->buffers[i], &own);
        all->alignment = own.alignment > all->alignment ? own.alignment : all->alignment;
        session->offsets[i] = all->size + (-all->size % all->alignment);
        all->size = session->offsets[i] + own.size;
        all->memoryTypeBits &= own.memoryTypeBits;
    }
    return success();
}

VkResult layer_CreateDataGraphPipelineSessionARM(
    VkDevice handle, const VkDataGraphPipelineSessionCreateInfoARM *info,
    const VkAllocationCallbacks *allocator, VkDataGraphPipelineSessionARM *made) {
    layer_device *device = device_of(handle);
    graph_pipeline *graph = look_up(device, &device->pipelines, info->dataGraphPipeline);
    if (!graph) {
        return device->has_graphs_beneath
                   ? device->next.CreateDataGraphPipelineSessionARM(handle, info, allocator, made)
                   : TOSASPV_MISUSE;
    }
    graph_session *session = calloc(1, sizeof *session);
    if (!session) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    session->graph = graph;
    const VkResult result = create_buffers(device, session).result;
    lock(device);
    graph->holders++;
    if (result == VK_SUCCESS) {
        *made = (VkDataGraphPipelineSessionARM)session;
        map_add(&device->sessions, session, &session->key);
        report(info->dataGraphPipeline, "session\t%" PRIu64, session->needs.size);
    } else {
        release_session(session, device);
    }
    unlock(device);
    return result;
}

void layer_DestroyDataGraphPipelineSessionARM(VkDevice handle,
                                              VkDataGraphPipelineSessionARM destroyed,
                                              const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    lock(device);
    graph_session *session = map_take(&device->sessions, destroyed);
    const bool was_ours = session && release_session(session, device);
    unlock(device);
    if (!was_ours && destroyed && device->has_graphs_beneath) {
        device->next.DestroyDataGraphPipelineSessionARM(handle, destroyed, allocator);
    }
}

VkResult layer_GetDataGraphPipelineSessionBindPointRequirementsARM(
    VkDevice handle, const VkDataGraphPipelineSessionBindPointRequirementsInfoARM *info,
    uint32_t *count, VkDataGraphPipelineSessionBindPointRequirementARM *points) {
    layer_device *device = device_of(handle);
    if (!look_up(device, &device->sessions, info->session)) {
        return device->next.GetDataGraphPipelineSessionBindPointRequirementsARM(handle, info, count,
                                                                                points);
    }
    VkResult result = VK_SUCCESS;
    if (lists_one(count, points, &result)) {
        points->bindPoint = VK_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_TRANSIENT_ARM;
        points->bindPointType = VK_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_TYPE_MEMORY_ARM;
        points->numObjects = 1;
    }
    return result;
}

void layer_GetDataGraphPipelineSessionMemoryRequirementsARM(
    VkDevice handle, const VkDataGraphPipelineSessionMemoryRequirementsInfoARM *info,
    VkMemoryRequirements2 *needs) {
    layer_device *device = device_of(handle);
    const graph_session *session = look_up(device, &device->sessions, info->session);
    if (session) {
        needs->memoryRequirements = session->needs;
    } else {
        device->next.GetDataGraphPipelineSessionMemoryRequirementsARM(handle, info, needs);
    }
}

static VkResult bind_memory(const layer_device *device, graph_session *session,
                            const VkBindDataGraphPipelineSessionMemoryInfoARM *info) {
    VkResult result = VK_SUCCESS;
    for (uint32_t i = 0; i < session->buffer_count && result == VK_SUCCESS; i++) {
        result = device->next.BindBufferMemory(device->handle, session->buffers[i], info->memory,
                                               info->memoryOffset + session->offsets[i]);
    }
    session->has_memory = result == VK_SUCCESS;
    return result;
}

VkResult layer_BindDataGraphPipelineSessionMemoryARM(
    VkDevice handle, uint32_t count, const VkBindDataGraphPipelineSessionMemoryInfoARM *infos) {
    layer_device *device = device_of(handle);
    VkResult result = VK_SUCCESS;
    for (uint32_t i = 0; i < count && result == VK_SUCCESS; i++) {
        graph_session *session = look_up(device, &device->sessions, infos[i].session);
        result = session ? bind_memory(device, session, &infos[i])
                         : device->next.BindDataGraphPipelineSessionMemoryARM(handle, 1, &infos[i]);
    }
    return result;
}
