/* Binding the application's buffers, and recording into its command buffers. */

#include "session.h"

enum { VECTOR_BYTES = 16 };         /* Kernels load this much at once. */
enum { MOST_UPDATE_BYTES = 65536 }; /* Of one vkCmdUpdateBuffer. */

static tosaspv_status misuse(const char *message) { return failure(TOSASPV_MISUSE, message, ""); }

/* The library cannot know what the application does before and after, the host included. */
static void full_barrier(const tosaspv_session *session, VkCommandBuffer commands) {
    const VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    STRUCTURE(VkMemoryBarrier, barrier, MEMORY_BARRIER);
    barrier.srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT;
    barrier.dstAccessMask =
        VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT;
    session->vk.CmdPipelineBarrier(commands, all, all | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier,
                                   0, NULL, 0, NULL);
}

static tosaspv_range range_of(const tosaspv_session *session, uint32_t frame,
                              const tosaspv_region *region) {
    const place *start = &places_of(session, frame)[region->buffer];
    const tosaspv_range range = {start->buffer, start->offset + region->offset};
    return range;
}

static void copy(const tosaspv_session *session, tosaspv_range from, tosaspv_range to,
                 VkDeviceSize size, VkCommandBuffer commands) {
    const VkBufferCopy extent = {from.offset, to.offset, size};
    session->vk.CmdCopyBuffer(commands, from.buffer, to.buffer, 1, &extent);
}

static void record_copies(const tosaspv_session *session, uint32_t frame, uint32_t first,
                          uint32_t end, VkCommandBuffer commands) {
    for (uint32_t i = first; i < end; i++) {
        const tosaspv_copy *each = &session->plan->copies[i];
        copy(session, range_of(session, frame, &each->from), range_of(session, frame, &each->to),
             each->from.size, commands);
    }
    if (first < end) {
        full_barrier(session, commands);
    }
}

void tosaspv_record_reset_states(tosaspv_session *session, VkCommandBuffer commands) {
    full_barrier(session, commands);
    const char *first = session->first_states;
    for (uint32_t i = 0; i < session->info.model->state_count; i++) {
        const tosaspv_state *state = &session->plan->states[i];
        const tosaspv_range to = range_of(session, 0, &state->region);
        if (!state->first.size) {
            session->vk.CmdFillBuffer(commands, to.buffer, to.offset, state->region.size,
                                      state->word);
        }
        for (VkDeviceSize done = 0; done < state->first.size; done += MOST_UPDATE_BYTES) {
            const VkDeviceSize left = state->first.size - done;
            const VkDeviceSize size = left < MOST_UPDATE_BYTES ? left : (size_t)MOST_UPDATE_BYTES;
            session->vk.CmdUpdateBuffer(commands, to.buffer, to.offset + done, size, first + done);
        }
        first += state->first.size;
    }
    full_barrier(session, commands);
}

tosaspv_status tosaspv_record_upload(tosaspv_session *session, VkCommandBuffer commands) {
    if (!session->stages) {
        return misuse("the upload is already finished");
    }
    tosaspv_copy_uploads(session, commands);
    tosaspv_record_reset_states(session, commands);
    if (session->plan->compute) {
        tosaspv_record_dispatches(session, 0, 0, session->plan->compute->preparation_count,
                                  commands);
    }
    session->is_uploaded = true;
    return success();
}

tosaspv_status tosaspv_bind(tosaspv_session *session, uint32_t frame, const tosaspv_range *inputs,
                            const tosaspv_range *outputs) {
    if (frame >= session->info.frame_count) {
        return misuse("the session has no such frame");
    }
    session->is_bound[frame] = false;
    const uint32_t input_count = session->info.model->input_count;
    for (uint32_t i = 0; i < session->port_count; i++) {
        const tosaspv_range range = i < input_count ? inputs[i] : outputs[i - input_count];
        if (!range.buffer) {
            return misuse("every input and output needs a buffer");
        }
        if (range.offset % session->binding_alignment || range.offset % VECTOR_BYTES) {
            return misuse("an offset is not a multiple of 16 and of the device's alignment");
        }
        places_of(session, frame)[i] = tosaspv_place_of(session, range);
    }
    const tosaspv_compute *compute = session->plan->compute;
    if (compute) {
        tosaspv_write_sets(session, frame, compute->preparation_count, compute->dispatch_count);
    }
    session->is_bound[frame] = true;
    return success();
}

uint32_t tosaspv_part_count(const tosaspv_session *session) {
    return session->plan->compute ? session->plan->compute->part_count : 1;
}

tosaspv_status tosaspv_record_part(tosaspv_session *session, uint32_t frame, uint32_t part,
                                   VkCommandBuffer commands) {
    const tosaspv_plan *plan = session->plan;
    if (frame >= session->info.frame_count || !session->is_bound[frame]) {
        return misuse("the frame has no buffers bound");
    }
    if (!session->is_uploaded) {
        return misuse("the upload must be recorded first");
    }
    if (part >= tosaspv_part_count(session)) {
        return misuse("the model has no such part");
    }
    full_barrier(session, commands);
    if (part == 0) {
        record_copies(session, frame, 0, plan->copies_before, commands);
    }
    if (plan->compute) {
        const uint32_t *starts = plan->compute->part_starts;
        tosaspv_record_dispatches(session, frame, starts[part], starts[part + 1], commands);
    } else {
        tosaspv_record_graph(session, commands);
    }
    full_barrier(session, commands);
    if (part + 1 == tosaspv_part_count(session)) {
        record_copies(session, frame, plan->copies_before, plan->copy_count, commands);
    }
    return success();
}

tosaspv_status tosaspv_record(tosaspv_session *session, uint32_t frame, VkCommandBuffer commands) {
    for (uint32_t part = 0; part < tosaspv_part_count(session); part++) {
        TRY(tosaspv_record_part(session, frame, part, commands));
    }
    return success();
}

static tosaspv_status copy_state(tosaspv_session *session, uint32_t state, tosaspv_range outside,
                                 bool is_read, VkCommandBuffer commands) {
    if (state >= session->info.model->state_count) {
        return misuse("the model has no such state");
    }
    const tosaspv_range inside = range_of(session, 0, &session->plan->states[state].region);
    full_barrier(session, commands);
    copy(session, is_read ? inside : outside, is_read ? outside : inside,
         session->info.model->states[state].bytes, commands);
    full_barrier(session, commands);
    return success();
}

tosaspv_status tosaspv_record_read_state(tosaspv_session *session, uint32_t state, tosaspv_range to,
                                         VkCommandBuffer commands) {
    return copy_state(session, state, to, true, commands);
}

tosaspv_status tosaspv_record_write_state(tosaspv_session *session, uint32_t state,
                                          tosaspv_range from, VkCommandBuffer commands) {
    return copy_state(session, state, from, false, commands);
}
