/* Data graph pipelines: a program's kernels and constants. */

#ifndef TOSASPV_GRAPH_PIPELINES_H
#define TOSASPV_GRAPH_PIPELINES_H

#include "messages.h"

/* An input or an output, and where the application binds it. */
typedef struct graph_port {
    const tosaspv_tensor *tensor;
    uint32_t set, binding, element;
} graph_port;

/* The constants go to the device just ahead of the first submission that needs them. */
typedef struct graph_upload {
    pthread_mutex_t lock; /* For these, and for the lender. It is taken after the device's. */
    VkQueue queue;        /* NULL until it is submitted. */
    VkCommandPool pool;
    VkFence fence;
    bool is_finished;
} graph_upload;

/* Its address is its handle. */
typedef struct graph_pipeline {
    keyed key;
    uint32_t holders; /* The application, and each session. */
    tosaspv_file file;
    tosaspv_session *lender;
    const tosaspv_program *program;
    graph_upload upload;
    uint32_t input_count, port_count;
    graph_port *ports; /* The inputs, and then the outputs. */
    char log[256];
} graph_pipeline;

/* With the device locked. This takes one holder away, and frees it with the last. */
bool release_pipeline(void *entry, void *device);

/* submissions.c */
void release_upload(const layer_device *device, graph_upload *upload);

#endif
