/* The tables that NAME_model.c fills in. Applications need only tosaspv.h. */

#ifndef TOSASPV_TABLES_H
#define TOSASPV_TABLES_H

#include "tosaspv.h"

/* Models that are linked into one program share a runtime, so their tables must be of its form. */
#define TOSASPV_TABLES_VERSION 2

enum { TOSASPV_PUSH_CONSTANT_BYTES = 128, TOSASPV_MOST_BINDINGS = 64 };

/* Bytes of the weights file. */
typedef struct tosaspv_blob {
    uint64_t offset, size;
} tosaspv_blob;

/* Buffers are numbered: the caller's inputs, the caller's outputs, and then the plan's own. */
typedef struct tosaspv_region {
    uint32_t buffer;
    VkDeviceSize offset, size;
} tosaspv_region;

typedef struct tosaspv_upload {
    tosaspv_blob data;
    uint32_t buffer; /* Among the plan's own. */
    VkDeviceSize offset;
} tosaspv_upload;

typedef struct tosaspv_copy {
    tosaspv_region from, to;
} tosaspv_copy;

/* It starts as the bytes of `first`, or if there are none, as `word` repeated. */
typedef struct tosaspv_state {
    tosaspv_region region;
    uint32_t word;
    tosaspv_blob first;
} tosaspv_state;

typedef struct tosaspv_kernel {
    tosaspv_blob code;
    uint32_t binding_count;
    bool full_subgroups;
} tosaspv_kernel;

/* Its arguments are the kernel's bindings, and then the regions that it takes by address. The push
   constants are those addresses, and then the scalars. */
typedef struct tosaspv_dispatch {
    uint32_t kernel;
    uint32_t first_argument, address_count;
    uint32_t first_scalar, scalar_count;
    uint32_t workgroups[3];
    bool waits; /* For the dispatches before it. */
} tosaspv_dispatch;

/* A 32-bit member of one of Vulkan's structures, and the least that it may be. */
typedef struct tosaspv_minimum {
    const char *name;
    size_t offset;
    uint32_t least;
} tosaspv_minimum;

#define TOSASPV_LIMIT(name, least) {#name, offsetof(VkPhysicalDeviceLimits, name), least}
#define TOSASPV_PROPERTY(name) {#name, offsetof(VkPhysicalDeviceVulkan12Properties, name), VK_TRUE}

typedef struct tosaspv_matrix_shape {
    uint32_t rows, columns, depth;
    int32_t factors, sums; /* VkComponentTypeKHR */
} tosaspv_matrix_shape;

/* What kernels need of a device, besides their route's extensions and features. */
typedef struct tosaspv_needs {
    uint32_t limit_count;
    const tosaspv_minimum *limits;
    uint32_t property_count;
    const tosaspv_minimum *properties;
    uint32_t matrix_shape_count;
    const tosaspv_matrix_shape *matrix_shapes;
    VkDeviceSize binding_alignment;
    VkSubgroupFeatureFlags subgroup_operations;
    uint32_t subgroup_size; /* 0 for any. */
} tosaspv_needs;

typedef struct tosaspv_compute {
    uint32_t vendor_count; /* It is tuned for these vendors' GPUs, for CPUs, or else for all. */
    const uint32_t *vendors;
    bool is_for_cpus;
    tosaspv_needs needs;
    uint32_t kernel_count;
    const tosaspv_kernel *kernels;
    uint32_t preparation_count; /* The first dispatches run once, after the upload. */
    uint32_t dispatch_count;
    const tosaspv_dispatch *dispatches;
    uint32_t part_count;
    const uint32_t *part_starts; /* And then `dispatch_count`. */
    const tosaspv_region *arguments;
    const uint32_t *scalars;
} tosaspv_compute;

/* A module's integers have no sign, and devices differ in the format that they take for them. */
typedef struct tosaspv_graph_tensor {
    int32_t formats[2]; /* VkFormat, the preferred one first. */
    uint32_t rank;
    const int64_t *shape;
} tosaspv_graph_tensor;

typedef struct tosaspv_graph_constant {
    uint32_t id;
    tosaspv_graph_tensor tensor;
    tosaspv_blob data;
} tosaspv_graph_constant;

/* Binding n is a tensor that shares its memory with the plan's own buffer n. */
typedef struct tosaspv_graph {
    tosaspv_blob code;
    const char *entry_point;
    const tosaspv_graph_tensor *bindings;
    uint32_t constant_count;
    const tosaspv_graph_constant *constants;
    uint32_t name_count;
    const char *const *names; /* The profiles and extensions of TOSA that it needs. */
    bool fits_level_8k;
    uint32_t most_rank;
    uint64_t most_dimension, most_elements, most_bytes;
} tosaspv_graph;

/* An inference makes the first copies, runs the kernels or the graph, and makes the later ones. */
typedef struct tosaspv_plan {
    uint32_t buffer_count;
    const VkDeviceSize *buffer_sizes;
    uint32_t upload_count;
    const tosaspv_upload *uploads;
    uint32_t copies_before, copy_count;
    const tosaspv_copy *copies;
    const tosaspv_state *states;
    const tosaspv_compute *compute; /* One of these two is NULL. */
    const tosaspv_graph *graph;
} tosaspv_plan;

#endif
