/* What an application does to use VK_ARM_data_graph. Any failure ends the program. */

#ifndef CLIENT_H
#define CLIENT_H

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);                        \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)
#define OK(call) REQUIRE((call) == VK_SUCCESS)
#define TYPE(NAME) .sType = VK_STRUCTURE_TYPE_##NAME
#define CALL(on, name, ...)                                                                        \
    ((PFN_vk##name)vkGetDeviceProcAddr((on)->device, "vk" #name))(__VA_ARGS__)

enum { ARENA_BYTES = 1 << 16, UNTOUCHED = 0x5A };

/* A device, and one mapped allocation that all tensors and sessions lie in. */
typedef struct host {
    VkInstance instance;
    VkDebugUtilsMessengerEXT messenger;
    VkDevice device;
    VkQueue queue;
    pthread_mutex_t queue_lock;
    VkDeviceMemory arena;
    unsigned char *mapped;
    VkDescriptorSetLayout set_layout; /* Two tensors. */
    VkPipelineLayout layout;
} host;

void open_host(host *on);
void close_host(host *on);

/* A graph from a matrix of int32 to another, with a constant of that shape. */
typedef struct graph_source {
    const char *file;
    int64_t shape[2];
    const int32_t *constant;
    const VkSpecializationInfo *specialization;
    VkPipelineCreateFlags2 flags;
} graph_source;

VkShaderModule load_module(const host *on, const char *file);
VkResult create_pipeline(const host *on, graph_source source, VkPipeline *pipeline);
void print_log(const host *on, VkPipeline pipeline);
VkDataGraphPipelineSessionARM create_session(const host *on, VkPipeline pipeline, size_t offset);

typedef struct matrix {
    VkTensorARM tensor;
    VkTensorViewARM view;
    int32_t *elements;
    int64_t rows, columns, row_stride; /* The stride is in elements. */
} matrix;

matrix create_matrix(const host *on, const int64_t shape[2], int64_t row_stride, size_t offset);
void destroy_matrix(const host *on, matrix tensor);

/* A thread's own pools, and a command buffer that is recording. */
typedef struct work {
    VkDescriptorPool sets;
    VkCommandPool pool;
    VkCommandBuffer commands;
} work;

work begin_work(const host *on);
VkDescriptorSet create_set(const host *on, const work *job, VkDescriptorSetLayout layout);
void write_set(const host *on, VkDescriptorSet set, matrix input, matrix output);
void dispatch(const host *on, VkCommandBuffer commands, VkPipeline pipeline,
              VkDataGraphPipelineSessionARM session, VkDescriptorSet set);
/* It ends the commands, submits them, waits and frees the pools. It gives the first failure. */
VkResult finish_work(host *on, work job);

#endif
