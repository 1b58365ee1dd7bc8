/* What a session holds. Everything starts as zeros, so one that is half made can be destroyed. */

#ifndef TOSASPV_SESSION_H
#define TOSASPV_SESSION_H

#include "compute.h"
#include "graph.h"

struct tosaspv_session {
    const tosaspv_model *model;
    const tosaspv_route *route;
    tosaspv_status refusal; /* Of the route that was asked for, if this is another. */
    const tosaspv_program *program;
    context on;
    memory held;
    compute_work compute; /* Only one of these two is used. */
    graph_work *graphs;   /* One for each variant. */
    VkDeviceSize binding_alignment;
    uint64_t submission_work; /* The most in one part, on this device. */
    uint32_t part_count;      /* Of the variant that has the most. */
    const tosaspv_plan **plans; /* For each frame: its variant's, or NULL until it is bound. */
    char *first_states;         /* The blobs of the states, one after another. */
    bool is_uploaded;
};

/* Where the part stops that starts at dispatch `first`. It has one at least, if any is left. */
static inline uint32_t end_of_part(const tosaspv_session *session, const tosaspv_plan *plan,
                                   uint32_t first) {
    uint32_t end = first;
    for (uint64_t work = 0; end < plan->end_dispatch; end++) {
        const uint64_t more = session->program->compute->dispatches[end].work;
        if (work && work + more > session->submission_work) {
            break;
        }
        work += more;
    }
    return end;
}

/* The library cannot know what the application does before and after, the host included. */
static inline void full_barrier(const tosaspv_session *session, VkCommandBuffer commands) {
    const VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    STRUCTURE(VkMemoryBarrier, barrier, MEMORY_BARRIER);
    barrier.srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT;
    barrier.dstAccessMask =
        VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT;
    session->on.vk.CmdPipelineBarrier(commands, all, all | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                                      &barrier, 0, NULL, 0, NULL);
}

#endif
