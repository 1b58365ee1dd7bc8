#include "compute.h"

static tosaspv_status create_kernel(const context *on, const tosaspv_kernel *kernel,
                                    pipeline *made) {
    TRY(tosaspv_create_layouts(on, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kernel->binding_count, made));
    STRUCTURE(VkComputePipelineCreateInfo, info, COMPUTE_PIPELINE_CREATE_INFO);
    info.layout = made->layout;
    info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    info.stage.pName = "main";
    if (kernel->full_subgroups) {
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    TRY(tosaspv_create_module(on, kernel->code, &info.stage.module));
    const VkResult result = on->vk.CreateComputePipelines(on->device, on->pipeline_cache, 1, &info,
                                                          on->allocator, &made->handle);
    RELEASE(on, DestroyShaderModule, info.stage.module);
    return tosaspv_compiled(result, "vkCreateComputePipelines", kernel->name, made);
}

static VkDescriptorSet *set_of(const compute_work *work, uint32_t frame, uint32_t dispatch) {
    return &work->sets[((size_t)frame * work->tables->dispatch_count) + dispatch];
}

tosaspv_status tosaspv_create_sets(const context *on, compute_work *work, uint32_t frames) {
    const tosaspv_compute *compute = work->tables;
    uint32_t bindings = 0;
    for (uint32_t i = 0; i < compute->dispatch_count; i++) {
        bindings += compute->kernels[compute->dispatches[i].kernel].binding_count;
    }
    ALLOCATE(work->sets, VkDescriptorSet, (size_t)frames * compute->dispatch_count);
    TRY(tosaspv_create_pool(on, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, frames * compute->dispatch_count,
                            frames * bindings, &work->pool));
    for (uint32_t frame = 0; frame < frames; frame++) {
        for (uint32_t i = 0; i < compute->dispatch_count; i++) {
            const pipeline *user = &work->pipelines[compute->dispatches[i].kernel];
            TRY(tosaspv_allocate_set(on, work->pool, user, set_of(work, frame, i)));
        }
    }
    return success();
}

tosaspv_status tosaspv_create_compute(const context *on, memory *held, compute_work *work) {
    const tosaspv_compute *compute = work->tables = held->program->compute;
    for (uint32_t kind = 0; kind < TOSASPV_INPUT; kind++) {
        for (uint32_t i = 0; i < count_of_kind(held, kind); i++) {
            TRY(tosaspv_create_buffer(on, held, kind, i, NULL));
        }
    }
    ALLOCATE(work->pipelines, pipeline, compute->kernel_count);
    for (uint32_t i = 0; i < compute->kernel_count; i++) {
        TRY(create_kernel(on, &compute->kernels[i], &work->pipelines[i]));
    }
    TRY(tosaspv_create_sets(on, work, held->frame_count));
    const dispatch_range preparations = {0, 0, compute->preparation_count};
    tosaspv_write_sets(on, held, work, preparations);
    return success();
}

void tosaspv_release_compute(const context *on, compute_work *work) {
    RELEASE(on, DestroyDescriptorPool, work->pool);
    for (uint32_t i = 0; work->pipelines && i < work->tables->kernel_count; i++) {
        tosaspv_release_pipeline(on, &work->pipelines[i]);
    }
    free((void *)work->sets);
    free(work->pipelines);
}

void tosaspv_write_sets(const context *on, const memory *held, const compute_work *work,
                        dispatch_range range) {
    const tosaspv_compute *compute = work->tables;
    for (uint32_t number = range.first; number < range.end; number++) {
        const tosaspv_dispatch *dispatch = &compute->dispatches[number];
        VkDescriptorBufferInfo bound[TOSASPV_MOST_BINDINGS];
        STRUCTURE(VkWriteDescriptorSet, write, WRITE_DESCRIPTOR_SET);
        write.dstSet = *set_of(work, range.frame, number);
        write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
        write.descriptorCount = compute->kernels[dispatch->kernel].binding_count;
        write.pBufferInfo = bound;
        for (uint32_t i = 0; i < write.descriptorCount; i++) {
            const tosaspv_region *region = &compute->arguments[dispatch->first_argument + i];
            const place found = place_of_region(held, range.frame, region);
            bound[i].buffer = found.buffer;
            bound[i].offset = found.offset;
            bound[i].range = region->size;
        }
        if (write.descriptorCount) { /* One write runs on through the consecutive bindings. */
            on->vk.UpdateDescriptorSets(on->device, 1, &write, 0, NULL);
        }
    }
}

static void fill_push_constants(const memory *held, uint32_t frame,
                                const tosaspv_dispatch *dispatch, VkDeviceAddress *constants) {
    const tosaspv_compute *compute = held->program->compute;
    const uint32_t first =
        dispatch->first_argument + compute->kernels[dispatch->kernel].binding_count;
    for (uint32_t i = 0; i < dispatch->address_count; i++) {
        constants[i] = place_of_region(held, frame, &compute->arguments[first + i]).address;
    }
    if (dispatch->scalar_count) {
        memcpy(constants + dispatch->address_count, compute->scalars + dispatch->first_scalar,
               dispatch->scalar_count * sizeof(uint32_t));
    }
}

void tosaspv_record_dispatches(const context *on, const memory *held, const compute_work *work,
                               dispatch_range range, VkCommandBuffer commands) {
    const device_functions *vk = &on->vk;
    const VkPipelineStageFlags shaders = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    STRUCTURE(VkMemoryBarrier, barrier, MEMORY_BARRIER);
    barrier.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT;
    barrier.dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
    for (uint32_t number = range.first; number < range.end; number++) {
        const tosaspv_dispatch *dispatch = &work->tables->dispatches[number];
        const pipeline *kernel = &work->pipelines[dispatch->kernel];
        if (dispatch->waits) {
            vk->CmdPipelineBarrier(commands, shaders, shaders, 0, 1, &barrier, 0, NULL, 0, NULL);
        }
        vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->handle);
        vk->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0, 1,
                                  set_of(work, range.frame, number), 0, NULL);
        if (dispatch->address_count || dispatch->scalar_count) {
            VkDeviceAddress constants[TOSASPV_PUSH_CONSTANT_BYTES / sizeof(VkDeviceAddress)] = {0};
            fill_push_constants(held, range.frame, dispatch, constants);
            vk->CmdPushConstants(commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 sizeof constants, constants);
        }
        vk->CmdDispatch(commands, dispatch->x, dispatch->y, dispatch->z);
    }
}
