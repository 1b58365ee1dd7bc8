/* What a session holds. Everything starts as zeros, so one that is half made can be destroyed. */

#ifndef TOSASPV_SESSION_H
#define TOSASPV_SESSION_H

#include <stdlib.h>

#include "calls.h"

/* clang-format off */
#define CORE_FUNCTIONS(X)                                                                          \
    X(AllocateDescriptorSets) X(AllocateMemory) X(BindBufferMemory) X(CmdBindDescriptorSets)       \
    X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdFillBuffer) X(CmdPipelineBarrier)      \
    X(CmdPushConstants) X(CreateBuffer) X(CreateComputePipelines) X(CreateDescriptorPool)          \
    X(CreateDescriptorSetLayout) X(CreatePipelineLayout) X(CreateShaderModule) X(DestroyBuffer)    \
    X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) X(DestroyPipeline)                      \
    X(DestroyPipelineLayout) X(DestroyShaderModule) X(FreeMemory) X(GetBufferMemoryRequirements)   \
    X(CmdUpdateBuffer) X(MapMemory) X(UpdateDescriptorSets)
#define ADDRESS_FUNCTIONS(X) X(GetBufferDeviceAddress)
#define GRAPH_FUNCTIONS(X)                                                                         \
    X(BindDataGraphPipelineSessionMemoryARM) X(BindTensorMemoryARM) X(CmdDispatchDataGraphARM)     \
    X(CreateDataGraphPipelineSessionARM) X(CreateDataGraphPipelinesARM) X(CreateTensorARM)         \
    X(CreateTensorViewARM) X(DestroyDataGraphPipelineSessionARM) X(DestroyTensorARM)               \
    X(DestroyTensorViewARM) X(GetDataGraphPipelineSessionBindPointRequirementsARM)                 \
    X(GetDataGraphPipelineSessionMemoryRequirementsARM) X(GetTensorMemoryRequirementsARM)
/* clang-format on */

#define DECLARE_FUNCTION(name) PFN_vk##name name;
typedef struct device_functions {
    CORE_FUNCTIONS(DECLARE_FUNCTION)
    ADDRESS_FUNCTIONS(DECLARE_FUNCTION)
    GRAPH_FUNCTIONS(DECLARE_FUNCTION)
} device_functions;

typedef struct owned_buffer {
    VkBuffer buffer;
    VkDeviceMemory memory;
} owned_buffer;

/* Where one of a plan's numbered buffers is. */
typedef struct place {
    VkBuffer buffer;
    VkDeviceSize offset;
    VkDeviceAddress address;
} place;

typedef struct program {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} program;

typedef struct bound_tensor {
    VkTensorDescriptionARM description;
    VkTensorARM tensor;
    VkTensorViewARM view;
} bound_tensor;

struct tosaspv_session {
    tosaspv_create_info info; /* Its weights are NULL once the session is made. */
    const tosaspv_plan *plan;
    device_functions vk;
    VkPhysicalDeviceMemoryProperties memory_types;
    VkDeviceSize binding_alignment;
    uint32_t port_count;  /* The caller's inputs and outputs. */
    owned_buffer *own;    /* One for each of the plan's buffers. */
    owned_buffer *stages; /* The uploads of each of them, until the upload is finished. */
    place *places;        /* For each frame, its ports and then the plan's buffers. */
    bool *is_bound;       /* For each frame. */
    char *first_states;   /* The blobs of the states, one after another. */
    bool is_uploaded;
    uint32_t program_count;
    program *programs; /* One for each kernel, or the graph's. */
    VkDescriptorPool pool;
    VkDescriptorSet *sets; /* For each frame, one a dispatch; or the graph's one. */
    bound_tensor *tensors;
    VkDataGraphPipelineSessionARM graph_session;
    uint32_t graph_memory_count;
    VkDeviceMemory *graph_memory;
};

/* These return from the function on failure. A failed call leaves its handle undefined. */
#define ALLOCATE(pointer, Type, count)                                                             \
    do {                                                                                           \
        (pointer) = (Type *)calloc((size_t)(count) + 1, sizeof(Type));                             \
        if (!(pointer)) {                                                                          \
            return failure(VK_ERROR_OUT_OF_HOST_MEMORY, "the host is out of memory", "");          \
        }                                                                                          \
    } while (0)

#define CALL(session, name, ...)                                                                   \
    TRY(called((session)->vk.name((session)->info.device, __VA_ARGS__), "vk" #name))

#define CREATE(session, Kind, create_info, handle)                                                 \
    do {                                                                                           \
        Vk##Kind made = VK_NULL_HANDLE;                                                            \
        CALL(session, Create##Kind, create_info, (session)->info.allocator, &made);                \
        (handle) = made;                                                                           \
    } while (0)

#define RELEASE(session, function, handle)                                                         \
    do {                                                                                           \
        if (handle) {                                                                              \
            (session)->vk.function((session)->info.device, handle, (session)->info.allocator);     \
            (handle) = VK_NULL_HANDLE;                                                             \
        }                                                                                          \
    } while (0)

static inline place *places_of(const tosaspv_session *session, uint32_t frame) {
    return session->places + ((size_t)frame * (session->port_count + session->plan->buffer_count));
}

static inline const void *data_of(const tosaspv_session *session, tosaspv_blob blob) {
    return (const char *)session->info.weights + blob.offset;
}

/* weights.c */
tosaspv_status tosaspv_check_weights(const tosaspv_create_info *info);

/* memory.c */
tosaspv_status tosaspv_allocate(tosaspv_session *session, VkMemoryRequirements needs,
                                bool is_for_host, VkDeviceMemory *memory);
/* `tensor` is what a tensor needs of the memory that it will share, or NULL. */
tosaspv_status tosaspv_create_buffer(tosaspv_session *session, uint32_t number,
                                     const VkMemoryRequirements *tensor);
tosaspv_status tosaspv_stage_uploads(tosaspv_session *session);
void tosaspv_copy_uploads(const tosaspv_session *session, VkCommandBuffer commands);
place tosaspv_place_of(const tosaspv_session *session, tosaspv_range range);

/* programs.c */
tosaspv_status tosaspv_create_layouts(tosaspv_session *session, VkDescriptorType type,
                                      uint32_t binding_count, program *layouts);
tosaspv_status tosaspv_create_module(tosaspv_session *session, tosaspv_blob code,
                                     VkShaderModule *module);
tosaspv_status tosaspv_create_pool(tosaspv_session *session, VkDescriptorType type,
                                   uint32_t set_count, uint32_t descriptor_count);
tosaspv_status tosaspv_allocate_set(tosaspv_session *session, const program *user,
                                    VkDescriptorSet *set);

/* compute.c */
tosaspv_status tosaspv_create_compute(tosaspv_session *session);
void tosaspv_write_sets(const tosaspv_session *session, uint32_t frame, uint32_t first,
                        uint32_t end);
void tosaspv_record_dispatches(const tosaspv_session *session, uint32_t frame, uint32_t first,
                               uint32_t end, VkCommandBuffer commands);

/* graph.c */
tosaspv_status tosaspv_create_graph(tosaspv_session *session);
void tosaspv_record_graph(const tosaspv_session *session, VkCommandBuffer commands);

#endif
