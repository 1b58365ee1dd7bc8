/* The layouts, modules and descriptor sets that kernels and graphs both need. */

#ifndef TOSASPV_PIPELINES_H
#define TOSASPV_PIPELINES_H

#include "context.h"

typedef struct pipeline {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline handle;
} pipeline;

tosaspv_status tosaspv_create_layouts(const context *on, VkDescriptorType type,
                                      uint32_t binding_count, pipeline *layouts);
void tosaspv_release_pipeline(const context *on, pipeline *made);
tosaspv_status tosaspv_create_module(const context *on, tosaspv_blob code, VkShaderModule *module);
/* The outcome of creating a pipeline. Some drivers fail with a null one and no error. */
tosaspv_status tosaspv_compiled(VkResult result, const char *function, const char *kernel,
                                pipeline *made);
tosaspv_status tosaspv_create_pool(const context *on, VkDescriptorType type, uint32_t set_count,
                                   uint32_t descriptor_count, VkDescriptorPool *pool);
tosaspv_status tosaspv_allocate_set(const context *on, VkDescriptorPool pool, const pipeline *user,
                                    VkDescriptorSet *set);

#endif
