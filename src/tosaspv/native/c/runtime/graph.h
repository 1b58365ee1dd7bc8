/* Running the TOSA module through VK_ARM_data_graph. A graph binds tensors, and no command copies a
   buffer to one. So each tensor is linear, and shares its memory with a buffer. */

#ifndef TOSASPV_GRAPH_H
#define TOSASPV_GRAPH_H

#include "memory.h"
#include "pipelines.h"

typedef struct bound_tensor {
    VkTensorDescriptionARM description;
    VkTensorARM tensor;
    VkTensorViewARM view;
} bound_tensor;

typedef struct graph_work {
    const tosaspv_graph *tables;
    pipeline compiled;
    VkDescriptorPool pool;
    VkDescriptorSet set;
    bound_tensor *tensors;
    VkDataGraphPipelineSessionARM session;
    uint32_t allocation_count;
    VkDeviceMemory *allocations; /* The session's. */
} graph_work;

/* One for each variant. Their tensors share the program's buffers. */
tosaspv_status tosaspv_create_graphs(const context *on, memory *held, graph_work **works);
void tosaspv_release_graphs(const context *on, const tosaspv_program *program, graph_work *works);
void tosaspv_record_graph(const context *on, const graph_work *work, VkCommandBuffer commands);

#endif
