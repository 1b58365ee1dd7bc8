/* Data graph sessions: a program's working buffers, in the memory that the application binds. */

#ifndef TOSASPV_GRAPH_SESSIONS_H
#define TOSASPV_GRAPH_SESSIONS_H

#include "graph_pipelines.h"

/* Its address is its handle. */
typedef struct graph_session {
    keyed key;
    graph_pipeline *graph;
    VkMemoryRequirements needs;
    bool has_memory;
    uint32_t buffer_count;
    VkBuffer *buffers; /* A stand-in for each port, and then the program's scratch. */
    VkDeviceSize *offsets;
    struct session_binding *bindings;
} graph_session;

/* These three need the device locked. */

/* What runs the graph with a range for each port. It is made once, and lasts as those do. */
tosaspv_status runner_for(graph_session *session, const tosaspv_range *ranges,
                          tosaspv_session **runner);
void drop_bindings_of(layer_device *device, VkBuffer buffer);
bool release_session(void *entry, void *device);

#endif
