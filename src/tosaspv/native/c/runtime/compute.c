/* Running a plan as compute shaders. */

#include "session.h"

static tosaspv_status create_kernel(tosaspv_session *session, const tosaspv_kernel *kernel,
                                    program *made) {
    TRY(tosaspv_create_layouts(session, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kernel->binding_count,
                               made));
    STRUCTURE(VkComputePipelineCreateInfo, info, COMPUTE_PIPELINE_CREATE_INFO);
    info.layout = made->layout;
    info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    info.stage.pName = "main";
    if (kernel->full_subgroups) {
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    TRY(tosaspv_create_module(session, kernel->code, &info.stage.module));
    const VkResult result =
        session->vk.CreateComputePipelines(session->info.device, session->info.pipeline_cache, 1,
                                           &info, session->info.allocator, &made->pipeline);
    RELEASE(session, DestroyShaderModule, info.stage.module);
    return called(result, "vkCreateComputePipelines");
}

static VkDescriptorSet *set_of(const tosaspv_session *session, uint32_t frame, uint32_t dispatch) {
    return &session->sets[((size_t)frame * session->plan->compute->dispatch_count) + dispatch];
}

static tosaspv_status create_sets(tosaspv_session *session) {
    const tosaspv_compute *compute = session->plan->compute;
    const uint32_t frames = session->info.frame_count;
    uint32_t bindings = 0;
    for (uint32_t i = 0; i < compute->dispatch_count; i++) {
        bindings += compute->kernels[compute->dispatches[i].kernel].binding_count;
    }
    TRY(tosaspv_create_pool(session, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                            frames * compute->dispatch_count, frames * bindings));
    for (uint32_t frame = 0; frame < frames; frame++) {
        for (uint32_t i = 0; i < compute->dispatch_count; i++) {
            const program *user = &session->programs[compute->dispatches[i].kernel];
            TRY(tosaspv_allocate_set(session, user, set_of(session, frame, i)));
        }
    }
    return success();
}

tosaspv_status tosaspv_create_compute(tosaspv_session *session) {
    const tosaspv_compute *compute = session->plan->compute;
    for (uint32_t i = 0; i < session->plan->buffer_count; i++) {
        TRY(tosaspv_create_buffer(session, i, NULL));
    }
    for (uint32_t i = 0; i < compute->kernel_count; i++) {
        TRY(create_kernel(session, &compute->kernels[i], &session->programs[i]));
    }
    TRY(create_sets(session));
    tosaspv_write_sets(session, 0, 0, compute->preparation_count);
    return success();
}

void tosaspv_write_sets(const tosaspv_session *session, uint32_t frame, uint32_t first,
                        uint32_t end) {
    const tosaspv_compute *compute = session->plan->compute;
    const place *places = places_of(session, frame);
    for (uint32_t number = first; number < end; number++) {
        const tosaspv_dispatch *dispatch = &compute->dispatches[number];
        VkDescriptorBufferInfo ranges[TOSASPV_MOST_BINDINGS];
        STRUCTURE(VkWriteDescriptorSet, write, WRITE_DESCRIPTOR_SET);
        write.dstSet = *set_of(session, frame, number);
        write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
        write.descriptorCount = compute->kernels[dispatch->kernel].binding_count;
        write.pBufferInfo = ranges;
        for (uint32_t i = 0; i < write.descriptorCount; i++) {
            const tosaspv_region *region = &compute->arguments[dispatch->first_argument + i];
            ranges[i].buffer = places[region->buffer].buffer;
            ranges[i].offset = places[region->buffer].offset + region->offset;
            ranges[i].range = region->size;
        }
        if (write.descriptorCount) { /* One write runs on through the consecutive bindings. */
            session->vk.UpdateDescriptorSets(session->info.device, 1, &write, 0, NULL);
        }
    }
}

static void push_constants(const tosaspv_session *session, uint32_t frame,
                           const tosaspv_dispatch *dispatch, VkCommandBuffer commands) {
    const tosaspv_compute *compute = session->plan->compute;
    const uint32_t first =
        dispatch->first_argument + compute->kernels[dispatch->kernel].binding_count;
    VkDeviceAddress constants[TOSASPV_PUSH_CONSTANT_BYTES / sizeof(VkDeviceAddress)] = {0};
    for (uint32_t i = 0; i < dispatch->address_count; i++) {
        const tosaspv_region *region = &compute->arguments[first + i];
        constants[i] = places_of(session, frame)[region->buffer].address + region->offset;
    }
    if (dispatch->scalar_count) {
        memcpy(constants + dispatch->address_count, compute->scalars + dispatch->first_scalar,
               dispatch->scalar_count * sizeof(uint32_t));
    }
    session->vk.CmdPushConstants(commands, session->programs[dispatch->kernel].layout,
                                 VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants, constants);
}

void tosaspv_record_dispatches(const tosaspv_session *session, uint32_t frame, uint32_t first,
                               uint32_t end, VkCommandBuffer commands) {
    const device_functions *vk = &session->vk;
    const VkPipelineStageFlags shaders = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    STRUCTURE(VkMemoryBarrier, barrier, MEMORY_BARRIER);
    barrier.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT;
    barrier.dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
    for (uint32_t number = first; number < end; number++) {
        const tosaspv_dispatch *dispatch = &session->plan->compute->dispatches[number];
        const program *kernel = &session->programs[dispatch->kernel];
        if (dispatch->waits) {
            vk->CmdPipelineBarrier(commands, shaders, shaders, 0, 1, &barrier, 0, NULL, 0, NULL);
        }
        vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
        vk->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0, 1,
                                  set_of(session, frame, number), 0, NULL);
        if (dispatch->address_count || dispatch->scalar_count) {
            push_constants(session, frame, dispatch, commands);
        }
        const uint32_t *counts = dispatch->workgroups;
        vk->CmdDispatch(commands, counts[0], counts[1], counts[2]);
    }
}
