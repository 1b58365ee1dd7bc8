/* Runs an exported model inside a Vulkan application.

   The library is a guest: it makes no instance, device, queue or command buffer, and submits
   nothing. It has no global state, and allocates nothing after `tosaspv_create`. A session serves
   one thread at a time. */

#ifndef TOSASPV_H
#define TOSASPV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `result` is VK_SUCCESS, the error of a Vulkan call, or one of the six below. `message` says
   what failed, and `subject` names the call, feature, limit or kernel, or is "". Both are
   constants. */
typedef struct tosaspv_status {
    VkResult result;
    const char *message;
    const char *subject;
} tosaspv_status;

#define TOSASPV_UNSUPPORTED VK_ERROR_FEATURE_NOT_PRESENT
#define TOSASPV_BAD_WEIGHTS VK_ERROR_INITIALIZATION_FAILED
#define TOSASPV_BAD_FILE VK_ERROR_FORMAT_NOT_SUPPORTED
#define TOSASPV_BAD_DATA VK_ERROR_UNKNOWN
#define TOSASPV_BAD_KERNEL VK_ERROR_INVALID_SHADER_NV
#define TOSASPV_MISUSE VK_ERROR_VALIDATION_FAILED_EXT

/* An input, an output or a state: elements in C order, with no gaps. */
typedef struct tosaspv_tensor {
    const char *name; /* UTF-8 */
    /* The element type in numpy's notation, such as "<f4", in a buffer and in the source model.
       They differ where the source has 64 bits, which a buffer holds as 32. */
    const char *element;
    const char *source_element;
    uint32_t rank;
    const int64_t *shape;
    VkDeviceSize bytes;
    VkDeviceSize padded_bytes; /* What a bound buffer must have room for. */
    /* An element q stands for (q - zero_point) * scale. The scale is 0 unless it is quantized. */
    double scale;
    int32_t zero_point;
    /* The source model's shape. A buffer may hold the same elements at a lower rank. */
    uint32_t source_rank;
    const int64_t *source_shape;
    uint32_t bits;        /* Of an element's value: 4 for an int4, which a buffer holds in a byte. */
    const char *accepted; /* The types of the `.npy` arrays that `run` takes, such as "i8 i4". */
    uint32_t is_decisive; /* Doubles that are compared or rounded, which `run` narrows with care. */
} tosaspv_tensor;

/* The inputs and outputs at one set of shapes. Variants share their weights and their state. */
typedef struct tosaspv_variant {
    uint32_t input_count;
    const tosaspv_tensor *inputs;
    uint32_t output_count;
    const tosaspv_tensor *outputs;
} tosaspv_variant;

/* A feature to enable: a VkBool32 in the structure that `structure` is the sType of. */
typedef struct tosaspv_feature {
    const char *name;
    uint32_t structure;
    uint32_t index; /* Among the members after pNext. */
} tosaspv_feature;

/* One way to run a model, and what the device must be created with for it. */
typedef struct tosaspv_route {
    const char *name; /* "graph", a GPU family such as "mali", or "generic". */
    uint32_t api_version;
    uint32_t extension_count;
    const char *const *extensions;
    uint32_t feature_count;
    const tosaspv_feature *features;
    VkBufferUsageFlags buffer_usage; /* Of the buffers given to `tosaspv_bind`. */
    const struct tosaspv_program *program;
    /* A family's plans are numbered from 0, best first. Routes with one name and one rung run the
       same plan, on different versions of Vulkan. */
    uint32_t rung;
    const char *uses; /* Such as "dot products, f16 arithmetic", or "". */
} tosaspv_route;

/* What an inference may find wrong with its data, such as an index out of range. */
typedef struct tosaspv_fault {
    const char *message; /* The operator, what must hold, and the rule's name. */
    const char *place;   /* In the source model. */
    bool has_value;      /* Whether a report of it has the value at fault. */
} tosaspv_fault;

/* NAME_model.h declares one of these as NAME_model. Its inputs and outputs are those of its first
   variant. */
typedef struct tosaspv_model {
    uint32_t input_count;
    const tosaspv_tensor *inputs;
    uint32_t output_count;
    const tosaspv_tensor *outputs;
    uint32_t state_count;
    const tosaspv_tensor *states;
    uint32_t route_count;
    const tosaspv_route *routes; /* Best first. */
    uint64_t weights_bytes;
    uint32_t weights_checksum;
    uint32_t variant_count;
    const tosaspv_variant *variants;
    uint32_t fault_count; /* 0 for a model that no data can make fail. */
    const tosaspv_fault *faults;
    uint64_t archive_offset; /* Where the compressed part of the weights starts. */
} tosaspv_model;

/* A model that is read when the application runs, and the weights to create its sessions with. */
typedef struct tosaspv_file {
    tosaspv_model model;
    const void *weights; /* They lie within the file's bytes. */
    size_t weights_bytes;
    void *allocations;
} tosaspv_file;

/* Checks all of a program file, and reads its tables. One that is damaged, or of another version,
   gives TOSASPV_BAD_FILE and leaves nothing behind. The subject is then the table at fault, or the
   file's version, which lies in `bytes`. */
tosaspv_status tosaspv_load(const void *bytes, size_t size, tosaspv_file *file);

/* The model's sessions, routes and statuses must not be used afterwards. */
void tosaspv_unload(tosaspv_file *file);

/* Where a model is to run. */
typedef struct tosaspv_gpu {
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    VkInstance instance;
    uint32_t api_version; /* The instance's: 1.1 at least, and 1.3 for every route. */
    VkPhysicalDevice physical_device;
    uint32_t queue_family; /* Of the command buffers that will be recorded into. */
} tosaspv_gpu;

/* The native graph if the device supports this one, else the best compute plan. Given `name`, the
   best route of that name, on any device that can run it. "compute" names the best compute
   plan. */
tosaspv_status tosaspv_choose(const tosaspv_model *model, const tosaspv_gpu *gpu, const char *name,
                              const tosaspv_route **route);

/* What the device lacks for a route, if anything. This tells why a route was not chosen. */
tosaspv_status tosaspv_check(const tosaspv_route *route, const tosaspv_gpu *gpu);

/* The name of the routes that are tuned for the device, whether or not the model has them. */
const char *tosaspv_family_of(const tosaspv_model *model, const tosaspv_gpu *gpu);

bool tosaspv_has_extension(const tosaspv_gpu *gpu, const char *name);

enum { TOSASPV_MOST_EXTENSIONS = 128, TOSASPV_MOST_STRUCTURES = 12, TOSASPV_MOST_FEATURES = 56 };

typedef struct tosaspv_features {
    VkBaseOutStructure base;
    VkBool32 enabled[TOSASPV_MOST_FEATURES];
} tosaspv_features;

/* What `tosaspv_enable` adds. It must last until the device is created. */
typedef struct tosaspv_additions {
    const char *extensions[TOSASPV_MOST_EXTENSIONS];
    tosaspv_features structures[TOSASPV_MOST_STRUCTURES];
    VkPhysicalDeviceFeatures basic;
} tosaspv_additions;

/* Adds a route's extensions and features to `info`. Structures already in its chain are written to.
   Core features are set in VkPhysicalDeviceVulkan1xFeatures, which Vulkan forbids beside the
   structures that they replace: with those in your chain, enable `route->features` by name. */
tosaspv_status tosaspv_enable(const tosaspv_route *route, VkDeviceCreateInfo *info,
                              tosaspv_additions *additions);

typedef struct tosaspv_create_info {
    const tosaspv_model *model;
    const tosaspv_route *route;
    tosaspv_gpu gpu;
    VkDevice device;
    VkPipelineCache pipeline_cache;         /* May be VK_NULL_HANDLE. */
    const VkAllocationCallbacks *allocator; /* May be NULL. */
    const void *weights;                    /* The bytes of NAME.weights, needed for this call. */
    size_t weights_bytes;
    uint32_t frame_count; /* How many sets of buffers can be bound, and in flight, at once. */
} tosaspv_create_info;

typedef struct tosaspv_session tosaspv_session;

/* If the driver fails on a kernel, this tries each later plan that needs no more than the route
   does, and then gives TOSASPV_BAD_KERNEL. On failure nothing is left behind, and `*session` is
   NULL. */
tosaspv_status tosaspv_create(const tosaspv_create_info *info, tosaspv_session **session);

/* The route that a session runs. If that is a later one than it was created with, `*refusal` names
   the kernel that the driver failed on, and is otherwise a success. It may be NULL. */
const tosaspv_route *tosaspv_route_of(const tosaspv_session *session, tosaspv_status *refusal);

/* None of the session's commands may be pending. NULL is ignored. */
void tosaspv_destroy(tosaspv_session *session);

/* Puts the weights in place, and resets the states. These commands must run before any others. */
tosaspv_status tosaspv_record_upload(tosaspv_session *session, VkCommandBuffer commands);

/* Frees the upload's staging memory, once its commands have completed. */
void tosaspv_finish_upload(tosaspv_session *session);

typedef struct tosaspv_range {
    VkBuffer buffer;
    VkDeviceSize offset; /* A multiple of minStorageBufferOffsetAlignment, and of 16. */
} tosaspv_range;

/* Gives a frame a range for each input and output. An output may overlap no other range. As with a
   descriptor set, the frame's commands must not be pending, and must be recorded again. */
tosaspv_status tosaspv_bind(tosaspv_session *session, uint32_t frame, const tosaspv_range *inputs,
                            const tosaspv_range *outputs);

/* The same for any of the model's variants, which the frame then runs. `tosaspv_bind` takes the
   first. */
tosaspv_status tosaspv_bind_variant(tosaspv_session *session, uint32_t frame, uint32_t variant,
                                    const tosaspv_range *inputs, const tosaspv_range *outputs);

/* Records one inference, outside any render pass, between two full barriers. It changes the bound
   compute pipeline, descriptor set 0 and the push constants. Frames share their working memory, so
   submit them to one queue. */
tosaspv_status tosaspv_record(tosaspv_session *session, uint32_t frame, VkCommandBuffer commands);

/* The same inference in parts, to be submitted apart and in order: drivers end a submission that
   takes too long. Most models have one part. A variant that needs fewer leaves the last empty. */
uint32_t tosaspv_part_count(const tosaspv_session *session);
tosaspv_status tosaspv_record_part(tosaspv_session *session, uint32_t frame, uint32_t part,
                                   VkCommandBuffer commands);

/* Copy a state to or from a buffer that allows transfers, or give every state its first value. */
tosaspv_status tosaspv_record_read_state(tosaspv_session *session, uint32_t state, tosaspv_range to,
                                         VkCommandBuffer commands);
tosaspv_status tosaspv_record_write_state(tosaspv_session *session, uint32_t state,
                                          tosaspv_range from, VkCommandBuffer commands);
void tosaspv_record_reset_states(tosaspv_session *session, VkCommandBuffer commands);

typedef struct tosaspv_report {
    uint32_t fault; /* 0, or one more than its position in the model's `faults`. */
    int32_t value;
} tosaspv_report;

/* Copies the report of the last inference to a buffer that allows transfers. If it has a fault,
   the outputs and the states mean nothing. A model with states then keeps that report until
   `tosaspv_record_reset_states`. */
void tosaspv_record_read_report(tosaspv_session *session, tosaspv_range to,
                                VkCommandBuffer commands);

/* Success, or TOSASPV_BAD_DATA with the fault's message, and its place as the subject. */
tosaspv_status tosaspv_reported(const tosaspv_model *model, tosaspv_report report);

#ifdef __cplusplus
}
#endif

#endif
