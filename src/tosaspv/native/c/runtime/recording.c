/* Binding the application's buffers, and recording into its command buffers. */

#include "session.h"

enum { VECTOR_BYTES = 16 };         /* Kernels load this much at once. */
enum { MOST_UPDATE_BYTES = 65536 }; /* Of one vkCmdUpdateBuffer. */

static tosaspv_status misuse(const char *message) { return failure(TOSASPV_MISUSE, message, ""); }

static tosaspv_range range_of(const tosaspv_session *session, uint32_t frame,
                              const tosaspv_region *region) {
    const place found = place_of_region(&session->held, frame, region);
    const tosaspv_range range = {found.buffer, found.offset};
    return range;
}

static void copy(const tosaspv_session *session, tosaspv_range from, tosaspv_range to,
                 VkDeviceSize size, VkCommandBuffer commands) {
    const VkBufferCopy extent = {from.offset, to.offset, size};
    session->on.vk.CmdCopyBuffer(commands, from.buffer, to.buffer, 1, &extent);
}

static void record_copies(const tosaspv_session *session, uint32_t frame,
                          const tosaspv_copy *copies, uint32_t count, VkCommandBuffer commands) {
    for (uint32_t i = 0; i < count; i++) {
        copy(session, range_of(session, frame, &copies[i].source),
             range_of(session, frame, &copies[i].destination), copies[i].source.size, commands);
    }
    if (count) {
        full_barrier(session, commands);
    }
}

void tosaspv_record_reset_states(tosaspv_session *session, VkCommandBuffer commands) {
    full_barrier(session, commands);
    const char *first = session->first_states;
    for (uint32_t i = 0; i < session->program->state_count; i++) {
        const tosaspv_state *state = &session->program->states[i];
        const tosaspv_range to = range_of(session, 0, &state->region);
        if (!state->first.size) {
            session->on.vk.CmdFillBuffer(commands, to.buffer, to.offset, state->region.size,
                                         state->word);
        }
        for (VkDeviceSize done = 0; done < state->first.size; done += MOST_UPDATE_BYTES) {
            const VkDeviceSize left = state->first.size - done;
            const VkDeviceSize size = left < MOST_UPDATE_BYTES ? left : (size_t)MOST_UPDATE_BYTES;
            session->on.vk.CmdUpdateBuffer(commands, to.buffer, to.offset + done, size,
                                           first + done);
        }
        first += state->first.size;
    }
    full_barrier(session, commands);
}

tosaspv_status tosaspv_record_upload(tosaspv_session *session, VkCommandBuffer commands) {
    if (!session->held.stages) {
        return misuse("the upload is already finished");
    }
    tosaspv_copy_uploads(&session->on, &session->held, commands);
    tosaspv_record_reset_states(session, commands);
    if (session->program->compute) {
        const dispatch_range once = {0, 0, session->program->compute->preparation_count};
        tosaspv_record_dispatches(&session->on, &session->held, &session->compute, once, commands);
    }
    session->is_uploaded = true;
    return success();
}

static tosaspv_status bind_ports(tosaspv_session *session, uint32_t frame, uint32_t kind,
                                 const tosaspv_range *ranges) {
    for (uint32_t i = 0; i < count_of_kind(&session->held, kind); i++) {
        if (!ranges[i].buffer) {
            return misuse("every input and output needs a buffer");
        }
        if (ranges[i].offset % session->binding_alignment || ranges[i].offset % VECTOR_BYTES) {
            return misuse("an offset is not a multiple of 16 and of the device's alignment");
        }
        const place found = tosaspv_place_of(&session->on, ranges[i]);
        *place_of_buffer(&session->held, frame, kind, i) = found;
    }
    return success();
}

tosaspv_status tosaspv_bind_variant(tosaspv_session *session, uint32_t frame, uint32_t variant,
                                    const tosaspv_range *inputs, const tosaspv_range *outputs) {
    if (frame >= session->held.frame_count) {
        return misuse("the session has no such frame");
    }
    session->plans[frame] = NULL;
    if (variant >= session->program->plan_count) {
        return misuse("the model has no such variant");
    }
    TRY(bind_ports(session, frame, TOSASPV_INPUT, inputs));
    TRY(bind_ports(session, frame, TOSASPV_OUTPUT, outputs));
    const tosaspv_plan *plan = &session->program->plans[variant];
    if (session->program->compute) {
        const dispatch_range all = {frame, plan->first_dispatch, plan->end_dispatch};
        tosaspv_write_sets(&session->on, &session->held, &session->compute, all);
    }
    session->plans[frame] = plan;
    return success();
}

tosaspv_status tosaspv_bind(tosaspv_session *session, uint32_t frame, const tosaspv_range *inputs,
                            const tosaspv_range *outputs) {
    return tosaspv_bind_variant(session, frame, 0, inputs, outputs);
}

uint32_t tosaspv_part_count(const tosaspv_session *session) { return session->part_count; }

tosaspv_status tosaspv_record_part(tosaspv_session *session, uint32_t frame, uint32_t part,
                                   VkCommandBuffer commands) {
    const tosaspv_plan *plan = frame < session->held.frame_count ? session->plans[frame] : NULL;
    if (!plan) {
        return misuse("the frame has no buffers bound");
    }
    if (!session->is_uploaded) {
        return misuse("the upload must be recorded first");
    }
    if (part >= tosaspv_part_count(session)) {
        return misuse("the model has no such part");
    }
    dispatch_range range = {frame, plan->first_dispatch, plan->first_dispatch};
    for (uint32_t i = 0; i <= part; i++) {
        range.first = range.end;
        range.end = end_of_part(session, plan, range.first);
    }
    if (part && range.first == range.end) {
        return success();
    }
    full_barrier(session, commands);
    if (part == 0) {
        record_copies(session, frame, plan->first_copies, plan->first_copy_count, commands);
    }
    if (session->program->compute) {
        tosaspv_record_dispatches(&session->on, &session->held, &session->compute, range, commands);
    } else {
        tosaspv_record_graph(&session->on, &session->graphs[plan - session->program->plans],
                             commands);
    }
    full_barrier(session, commands);
    if (range.end == plan->end_dispatch) {
        record_copies(session, frame, plan->last_copies, plan->last_copy_count, commands);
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
    if (state >= session->model->state_count) {
        return misuse("the model has no such state");
    }
    const tosaspv_range inside = range_of(session, 0, &session->program->states[state].region);
    full_barrier(session, commands);
    copy(session, is_read ? inside : outside, is_read ? outside : inside,
         session->model->states[state].bytes, commands);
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

/* The report is the program's last state, after the model's own. */
void tosaspv_record_read_report(tosaspv_session *session, tosaspv_range to,
                                VkCommandBuffer commands) {
    const tosaspv_model *model = session->model;
    full_barrier(session, commands);
    if (model->fault_count) {
        const tosaspv_region *kept = &session->program->states[model->state_count].region;
        copy(session, range_of(session, 0, kept), to, sizeof(tosaspv_report), commands);
    } else {
        session->on.vk.CmdFillBuffer(commands, to.buffer, to.offset, sizeof(tosaspv_report), 0);
    }
    full_barrier(session, commands);
}

tosaspv_status tosaspv_reported(const tosaspv_model *model, tosaspv_report report) {
    if (!report.fault) {
        return success();
    }
    if (report.fault > model->fault_count) {
        return misuse("this is not a report of this model");
    }
    const tosaspv_fault *fault = &model->faults[report.fault - 1];
    return failure(TOSASPV_BAD_DATA, fault->message, fault->place);
}
