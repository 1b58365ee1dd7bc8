/* Creating and destroying a session. */

#include "session.h"

#include "weights.h"

enum { MOST_FRAMES = 64 };

/* A reset needs them after the application has freed the weights. */
static tosaspv_status keep_first_states(tosaspv_session *session) {
    const tosaspv_state *states = session->program->states;
    size_t size = 0;
    for (uint32_t i = 0; i < session->program->state_count; i++) {
        size += (size_t)states[i].first.size;
    }
    ALLOCATE(session->first_states, char, size);
    char *next = session->first_states;
    for (uint32_t i = 0; i < session->program->state_count; i++) {
        memcpy(next, data_of(&session->on, states[i].first), (size_t)states[i].first.size);
        next += states[i].first.size;
    }
    return success();
}

static tosaspv_status fill(tosaspv_session *session, const tosaspv_create_info *info) {
    const context *on = &session->on;
    session->model = info->model;
    session->program = info->route->program;
    TRY(tosaspv_open_context(info, &session->on));
    TRY(tosaspv_open_memory(info, &session->held));
    const VkPhysicalDeviceLimits limits = properties_of(&info->gpu, NULL).limits;
    session->binding_alignment = limits.minStorageBufferOffsetAlignment;
    ALLOCATE(session->plans, const tosaspv_plan *, info->frame_count);
    TRY(keep_first_states(session));
    TRY(session->program->compute ? tosaspv_create_compute(on, &session->held, &session->compute)
                                  : tosaspv_create_graph(on, &session->held, &session->graph));
    return tosaspv_stage_uploads(on, &session->held);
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
    TRY(tosaspv_check_weights(info->model, info->weights, info->weights_bytes));
    tosaspv_session *made = NULL;
    ALLOCATE(made, tosaspv_session, 1);
    const tosaspv_status status = fill(made, info);
    made->on.weights = NULL;
    if (status.result == VK_SUCCESS) {
        *session = made;
    } else {
        tosaspv_destroy(made);
    }
    return status;
}

void tosaspv_finish_upload(tosaspv_session *session) {
    tosaspv_release_stages(&session->on, &session->held);
}

void tosaspv_destroy(tosaspv_session *session) {
    if (!session) {
        return;
    }
    tosaspv_release_graph(&session->on, &session->graph);
    tosaspv_release_compute(&session->on, &session->compute);
    tosaspv_release_memory(&session->on, &session->held);
    free(session->first_states);
    free((void *)session->plans);
    free(session);
}
