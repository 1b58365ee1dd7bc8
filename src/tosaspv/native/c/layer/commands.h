/* What the application has recorded in each command buffer, so far as graphs bear on it. */

#ifndef TOSASPV_COMMANDS_H
#define TOSASPV_COMMANDS_H

#include "descriptors.h"
#include "graph_pipelines.h"

enum { MOST_SETS = 32 };

/* A tensor that a dispatch took from a descriptor. */
typedef struct tensor_use {
    graph_pipeline *graph;
    descriptor from;
    VkTensorViewARM view;
} tensor_use;

/* One thread at a time uses a command buffer, so this needs no lock. */
typedef struct recording {
    keyed key;
    VkCommandPool pool;
    uint32_t family;
    VkResult failure; /* A command returns nothing, so vkEndCommandBuffer gives it. */
    VkPipeline graph_pipeline;
    VkDescriptorSet graph_sets[MOST_SETS];
    VkPipeline compute_pipeline;
    struct setting *settings; /* compute_state.c */
    size_t use_count, use_room;
    tensor_use *uses;
} recording;

recording *recording_of(layer_device *device, VkCommandBuffer commands);
void add_use(recording *state, tensor_use use);
bool release_recording(void *entry, void *unused);

/* compute_state.c */
void restore_compute_state(const layer_device *device, const recording *state,
                           VkCommandBuffer commands);
void forget_compute_state(recording *state);

#endif
