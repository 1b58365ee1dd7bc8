/* Recording one run of a graph on the tensors that are bound. */

#include "commands.h"
#include "graph_sessions.h"
#include "session.h"
#include "tensors.h"

enum { DIRECT_ALIGNMENT = 32 }; /* What the compiler assumes of any buffer. */

typedef struct graph_run {
    graph_session *session;
    placed_tensor *tensors; /* These two have an element for each port. */
    tosaspv_range *ranges;
    tosaspv_session *runner;
} graph_run;

static bool overlap(const placed_tensor *a, const placed_tensor *b) {
    return a->memory == b->memory && a->offset < b->offset + span_of(&b->layout) &&
           b->offset < a->offset + span_of(&a->layout);
}

/* Kernels take elements with no gaps, and may touch the padding after them. They also read
   inputs after they have begun to write outputs. */
static bool can_use_directly(const graph_run *run, uint32_t port) {
    const graph_pipeline *graph = run->session->graph;
    const placed_tensor *tensor = &run->tensors[port];
    const VkDeviceSize padded_bytes = graph->ports[port].tensor->padded_bytes;
    if (!is_packed(&tensor->layout) || bytes_of(&tensor->layout) != padded_bytes ||
        tensor->offset % DIRECT_ALIGNMENT) {
        return false;
    }
    for (uint32_t other = 0; port >= graph->input_count && other < graph->port_count; other++) {
        if (other != port && overlap(tensor, &run->tensors[other])) {
            return false;
        }
    }
    return true;
}

/* With the device locked. */
static tosaspv_status prepare(layer_device *device, recording *state, graph_run *run) {
    graph_pipeline *graph = run->session->graph;
    if (!run->session->has_memory) {
        return failure(TOSASPV_MISUSE, "its session has no memory bound", "");
    }
    if (!run->tensors || !run->ranges) {
        return called(VK_ERROR_OUT_OF_HOST_MEMORY, "vkCmdDispatchDataGraphARM");
    }
    for (uint32_t i = 0; i < graph->port_count; i++) {
        const graph_port *port = &graph->ports[i];
        VkDescriptorSet set = port->set < MOST_SETS ? state->graph_sets[port->set] : NULL;
        tensor_use use = {graph, {set, port->binding, port->element}, NULL};
        use.view = view_in(device, use.from);
        const tosaspv_status status = place_tensor(device, use.view, &run->tensors[i]);
        if (status.result != VK_SUCCESS) {
            return failure(status.result, status.message, port->tensor->name);
        }
        if (bytes_of(&run->tensors[i].layout) != port->tensor->bytes) {
            return failure(TOSASPV_MISUSE,
                           "a tensor is not of the size that the pipeline describes",
                           port->tensor->name);
        }
        add_use(state, use);
    }
    for (uint32_t i = 0; i < graph->port_count; i++) {
        run->ranges[i].buffer =
            can_use_directly(run, i) ? run->tensors[i].buffer : run->session->buffers[i];
    }
    return runner_for(run->session, run->ranges, &run->runner);
}

static bool has_stand_in(const graph_run *run, uint32_t port) {
    return run->ranges[port].buffer != run->tensors[port].buffer;
}

/* The application's barriers name the compute stage, so the copies need their own. */
static tosaspv_status record(const layer_device *device, const graph_run *run,
                             VkCommandBuffer commands) {
    const graph_pipeline *graph = run->session->graph;
    for (uint32_t i = 0, copied = 0; i < graph->input_count; i++) {
        if (has_stand_in(run, i)) {
            if (!copied++) {
                full_barrier(run->runner, commands);
            }
            record_tensor_copy(device, &run->tensors[i], run->ranges[i].buffer, false, commands);
        }
    }
    TRY(tosaspv_record(run->runner, 0, commands));
    bool has_copies = false;
    for (uint32_t i = graph->input_count; i < graph->port_count; i++) {
        if (has_stand_in(run, i)) {
            record_tensor_copy(device, &run->tensors[i], run->ranges[i].buffer, true, commands);
            has_copies = true;
        }
    }
    if (has_copies) {
        full_barrier(run->runner, commands);
    }
    return success();
}

static tosaspv_status dispatch(layer_device *device, recording *state, graph_session *session,
                               VkCommandBuffer commands) {
    placed_tensor *tensors = calloc(session->graph->port_count, sizeof *tensors);
    tosaspv_range *ranges = calloc(session->graph->port_count, sizeof *ranges);
    graph_run run = {session, tensors, ranges, NULL};
    lock(device);
    tosaspv_status status = prepare(device, state, &run);
    unlock(device);
    status = status.result == VK_SUCCESS ? record(device, &run, commands) : status;
    free(tensors);
    free(ranges);
    return status;
}

void layer_CmdDispatchDataGraphARM(VkCommandBuffer commands, VkDataGraphPipelineSessionARM handle,
                                   const VkDataGraphPipelineDispatchInfoARM *info) {
    layer_device *device = device_of(commands);
    recording *state = recording_of(device, commands);
    graph_session *session = look_up(device, &device->sessions, handle);
    if (session) {
        const tosaspv_status status = dispatch(device, state, session, commands);
        if (status.result != VK_SUCCESS) {
            state->failure = status.result;
            say(device, ERROR_MESSAGE, "a graph cannot be dispatched: %s%s%s", status.message,
                *status.subject ? ": " : "", status.subject);
            return;
        }
    } else {
        device->next.CmdDispatchDataGraphARM(commands, handle, info);
    }
    restore_compute_state(device, state, commands);
    report(session ? (VkPipeline)session->graph : state->graph_pipeline, "dispatched");
}
