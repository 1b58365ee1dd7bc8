/* Creating and destroying a session. */

#include "session.h"

#include "support.h"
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

static void count_parts(tosaspv_session *session) {
    const tosaspv_program *program = session->program;
    session->part_count = 1;
    if (!program->compute) {
        return;
    }
    const tosaspv_family_rule *rule = tosaspv_rule_for(program->compute, &session->on.gpu);
    session->submission_work = rule->submission_work;
    for (const tosaspv_plan *plan = program->plans; plan < program->plans + program->plan_count;
         plan++) {
        uint32_t count = 0;
        for (uint32_t first = plan->first_dispatch; first < plan->end_dispatch; count++) {
            first = end_of_part(session, plan, first);
        }
        session->part_count = count > session->part_count ? count : session->part_count;
    }
}

static tosaspv_status fill(tosaspv_session *session, const tosaspv_create_info *info) {
    const context *on = &session->on;
    session->model = info->model;
    session->route = info->route;
    session->program = info->route->program;
    TRY(tosaspv_open_context(info, &session->on));
    TRY(tosaspv_open_memory(info, &session->held));
    const VkPhysicalDeviceLimits limits = properties_of(&info->gpu, NULL).limits;
    session->binding_alignment = limits.minStorageBufferOffsetAlignment;
    ALLOCATE(session->plans, const tosaspv_plan *, info->frame_count);
    count_parts(session);
    TRY(keep_first_states(session));
    TRY(session->program->compute ? tosaspv_create_compute(on, &session->held, &session->compute)
                                  : tosaspv_create_graphs(on, &session->held, &session->graphs));
    return tosaspv_stage_uploads(on, &session->held);
}

static tosaspv_status create_for_route(const tosaspv_create_info *info, tosaspv_session **session) {
    tosaspv_session *made = NULL;
    ALLOCATE(made, tosaspv_session, 1);
    const tosaspv_status status = fill(made, info);
    tosaspv_drop_weights(&made->on);
    if (status.result == VK_SUCCESS) {
        *session = made;
    } else {
        tosaspv_destroy(made);
    }
    return status;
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
    const tosaspv_status first = create_for_route(info, session);
    tosaspv_status status = first;
    tosaspv_create_info lower = *info;
    while (status.result == TOSASPV_BAD_KERNEL) {
        lower.route = tosaspv_next_route(info->model, &info->gpu, info->route, lower.route);
        if (!lower.route) {
            return status;
        }
        status = create_for_route(&lower, session);
    }
    if (*session) {
        (*session)->refusal = first;
    }
    return status;
}

const tosaspv_route *tosaspv_route_of(const tosaspv_session *session, tosaspv_status *refusal) {
    if (refusal) {
        *refusal = session->refusal;
    }
    return session->route;
}

void tosaspv_finish_upload(tosaspv_session *session) {
    tosaspv_release_stages(&session->on, &session->held);
    tosaspv_release_sources(&session->on, &session->held);
}

void tosaspv_destroy(tosaspv_session *session) {
    if (!session) {
        return;
    }
    tosaspv_release_graphs(&session->on, session->program, session->graphs);
    tosaspv_release_compute(&session->on, &session->compute);
    tosaspv_release_memory(&session->on, &session->held);
    free(session->first_states);
    free((void *)session->plans);
    free(session);
}
