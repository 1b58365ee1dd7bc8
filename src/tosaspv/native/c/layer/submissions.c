/* Submitting. Only here does the layer have a queue to itself, so this is when it uploads. */

#include "barriers.h"
#include "commands.h"
#include "lending.h"

#define CHECK(name, ...) TRY(called(device->next.name(__VA_ARGS__), "vk" #name))

void release_upload(const layer_device *device, graph_upload *upload) {
    if (upload->queue && !upload->is_finished) { /* What followed it may have failed to submit. */
        device->next.WaitForFences(device->handle, 1, &upload->fence, VK_TRUE, UINT64_MAX);
    }
    if (upload->pool) {
        device->next.DestroyCommandPool(device->handle, upload->pool, NULL);
    }
    device->next.DestroyFence(device->handle, upload->fence, NULL);
    upload->pool = VK_NULL_HANDLE;
    upload->fence = VK_NULL_HANDLE;
}

static tosaspv_status submit_upload(const layer_device *device, graph_pipeline *graph,
                                    VkQueue queue, uint32_t family) {
    graph_upload *upload = &graph->upload;
    release_upload(device, upload); /* Of an attempt that failed. */
    STRUCTURE(VkCommandPoolCreateInfo, of_pool, COMMAND_POOL_CREATE_INFO);
    of_pool.queueFamilyIndex = family;
    STRUCTURE(VkCommandBufferAllocateInfo, wanted, COMMAND_BUFFER_ALLOCATE_INFO);
    wanted.commandBufferCount = 1;
    CHECK(CreateCommandPool, device->handle, &of_pool, NULL, &wanted.commandPool);
    upload->pool = wanted.commandPool;
    STRUCTURE(VkFenceCreateInfo, of_fence, FENCE_CREATE_INFO);
    VkFence fence = VK_NULL_HANDLE;
    CHECK(CreateFence, device->handle, &of_fence, NULL, &fence);
    upload->fence = fence;

    VkCommandBuffer commands = VK_NULL_HANDLE;
    CHECK(AllocateCommandBuffers, device->handle, &wanted, &commands);
    device->set_loader_data(device->handle, commands);
    STRUCTURE(VkCommandBufferBeginInfo, begin, COMMAND_BUFFER_BEGIN_INFO);
    CHECK(BeginCommandBuffer, commands, &begin);
    TRY(tosaspv_record_upload(graph->lender, commands));
    CHECK(EndCommandBuffer, commands);
    STRUCTURE(VkSubmitInfo, submission, SUBMIT_INFO);
    submission.commandBufferCount = 1;
    submission.pCommandBuffers = &commands;
    CHECK(QueueSubmit, queue, 1, &submission, fence);
    upload->queue = queue;
    return success();
}

/* On its own queue a barrier orders a run after the upload. Another queue has to wait for it. */
static VkResult ensure_upload(const layer_device *device, graph_pipeline *graph, VkQueue queue,
                              uint32_t family) {
    graph_upload *upload = &graph->upload;
    VkResult result = VK_SUCCESS;
    pthread_mutex_lock(&upload->lock);
    if (!upload->queue) {
        result = submit_upload(device, graph, queue, family).result;
    } else if (!upload->is_finished) {
        result = upload->queue == queue
                     ? device->next.GetFenceStatus(device->handle, upload->fence)
                     : device->next.WaitForFences(device->handle, 1, &upload->fence, VK_TRUE,
                                                  UINT64_MAX);
        upload->is_finished = result == VK_SUCCESS;
        if (upload->is_finished) {
            release_upload(device, upload);
            tosaspv_finish_upload(graph->lender);
            release_scratch(graph->lender);
        }
    }
    pthread_mutex_unlock(&upload->lock);
    return result < 0 ? result : VK_SUCCESS;
}

static VkResult make_ready(layer_device *device, VkQueue queue, VkCommandBuffer commands) {
    const recording *state = recording_of(device, commands);
    VkResult result = VK_SUCCESS;
    for (size_t i = 0; i < state->use_count && result == VK_SUCCESS; i++) {
        const tensor_use *use = &state->uses[i];
        lock(device);
        const bool has_changed = view_in(device, use->from) != use->view;
        unlock(device);
        if (has_changed) {
            say(device, ERROR_MESSAGE,
                "binding %u of a graph was updated after its dispatch was recorded, which needs "
                "dataGraphUpdateAfterBind",
                use->from.binding);
            return TOSASPV_MISUSE;
        }
        if (i == 0 || use->graph != state->uses[i - 1].graph) {
            result = ensure_upload(device, use->graph, queue, state->family);
        }
    }
    return result;
}

VkResult layer_QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches,
                           VkFence fence) {
    layer_device *device = device_of(queue);
    VkResult result = VK_SUCCESS;
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t j = 0; j < batches[i].commandBufferCount && result == VK_SUCCESS; j++) {
            result = make_ready(device, queue, batches[i].pCommandBuffers[j]);
        }
    }
    return result == VK_SUCCESS ? device->next.QueueSubmit(queue, count, batches, fence) : result;
}

static const VkSemaphoreSubmitInfo *translated(const VkSemaphoreSubmitInfo *semaphores,
                                               uint32_t count, VkSemaphoreSubmitInfo **room) {
    VkSemaphoreSubmitInfo *copies = *room;
    for (uint32_t i = 0; i < count; i++) {
        copies[i] = semaphores[i];
        copies[i].stageMask = translated_stages(copies[i].stageMask);
    }
    *room += count;
    return copies;
}

VkResult layer_QueueSubmit2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *batches,
                            VkFence fence) {
    layer_device *device = device_of(queue);
    size_t semaphore_count = 1;
    for (uint32_t i = 0; i < count; i++) {
        semaphore_count += batches[i].waitSemaphoreInfoCount + batches[i].signalSemaphoreInfoCount;
    }
    VkSubmitInfo2 *copies =
        malloc((count * sizeof *copies) + (semaphore_count * sizeof(VkSemaphoreSubmitInfo)));
    if (!copies) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    VkSemaphoreSubmitInfo *room = (VkSemaphoreSubmitInfo *)(copies + count);
    VkResult result = VK_SUCCESS;
    for (uint32_t i = 0; i < count; i++) {
        VkSubmitInfo2 *batch = &copies[i];
        *batch = batches[i];
        batch->pWaitSemaphoreInfos =
            translated(batch->pWaitSemaphoreInfos, batch->waitSemaphoreInfoCount, &room);
        batch->pSignalSemaphoreInfos =
            translated(batch->pSignalSemaphoreInfos, batch->signalSemaphoreInfoCount, &room);
        for (uint32_t j = 0; j < batch->commandBufferInfoCount && result == VK_SUCCESS; j++) {
            result = make_ready(device, queue, batch->pCommandBufferInfos[j].commandBuffer);
        }
    }
    result = result == VK_SUCCESS ? device->next.QueueSubmit2(queue, count, copies, fence) : result;
    free(copies);
    return result;
}
