/* What a session holds. Everything starts as zeros, so one that is half made can be destroyed. */

#ifndef TOSASPV_SESSION_H
#define TOSASPV_SESSION_H

#include "compute.h"
#include "graph.h"

struct tosaspv_session {
    const tosaspv_model *model;
    const tosaspv_program *program;
    context on;
    memory held;
    compute_work compute; /* Only one of these two is used. */
    graph_work graph;
    VkDeviceSize binding_alignment;
    const tosaspv_plan **plans; /* For each frame: its variant's, or NULL until it is bound. */
    char *first_states;         /* The blobs of the states, one after another. */
    bool is_uploaded;
};

#endif
