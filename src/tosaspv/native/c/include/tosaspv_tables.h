/* The tables of a model. Applications need only tosaspv.h. tools/generate_program_tables.py writes
   this from program/tables.py. */

#ifndef TOSASPV_TABLES_H
#define TOSASPV_TABLES_H

#include "tosaspv.h"

/* Models that are linked together share a runtime, and so must share its version. */
#define TOSASPV_TABLES_VERSION 0x5372c2c69
#define TOSASPV_TABLES_VERSION_NAME "5.372c2c69"
#define TOSASPV_FILE_MAGIC "tosaspv program"

enum { TOSASPV_PUSH_CONSTANT_BYTES = 128, TOSASPV_MOST_BINDINGS = 64 };

typedef enum tosaspv_kind {
    TOSASPV_CONSTANT = 0,
    TOSASPV_STATE = 1,
    TOSASPV_SCRATCH = 2,
    TOSASPV_INPUT = 3,
    TOSASPV_OUTPUT = 4,
    TOSASPV_KIND_COUNT = 5
} tosaspv_kind;

#define TOSASPV_DEVICE_VALUES(X) \
    X(basics, driverVersion) \
    X(driver, driverID) \
    X(limits, maxComputeWorkGroupCount[0]) \
    X(limits, maxComputeWorkGroupCount[1]) \
    X(limits, maxComputeWorkGroupCount[2]) \
    X(limits, maxComputeWorkGroupInvocations) \
    X(limits, maxComputeWorkGroupSize[0]) \
    X(limits, maxComputeSharedMemorySize) \
    X(limits, maxPerStageDescriptorStorageBuffers) \
    X(limits, maxDescriptorSetStorageBuffers) \
    X(limits, maxPerStageResources) \
    X(limits, maxStorageBufferRange) \
    X(limits, minStorageBufferOffsetAlignment) \
    X(subgroups, subgroupSize) \
    X(floats, shaderSignedZeroInfNanPreserveFloat16) \
    X(floats, shaderRoundingModeRTEFloat16) \
    X(floats, shaderDenormPreserveFloat16) \
    X(floats, denormBehaviorIndependence) \
    X(dots, integerDotProduct4x8BitPackedSignedAccelerated) \
    X(dots, integerDotProduct4x8BitPackedMixedSignednessAccelerated)

/* Bytes of the weights, or of their archive once it is unpacked. */
typedef struct tosaspv_blob {
    uint64_t offset;
    uint64_t size;
    bool is_archived;
} tosaspv_blob;

/* Bytes of a buffer. Each `tosaspv_kind` numbers its own buffers. */
typedef struct tosaspv_region {
    uint32_t kind;
    uint32_t buffer;
    uint64_t offset;
    uint64_t size;
} tosaspv_region;

/* Goes into a constant buffer. Uploads come in the order of their buffers. */
typedef struct tosaspv_upload {
    tosaspv_blob data;
    uint32_t buffer;
    uint64_t offset;
} tosaspv_upload;

/* The two regions are of one size. */
typedef struct tosaspv_copy {
    tosaspv_region source;
    tosaspv_region destination;
} tosaspv_copy;

/* It starts as the bytes of `first`, or if there are none, as `word` repeated. */
typedef struct tosaspv_state {
    tosaspv_region region;
    uint32_t word;
    tosaspv_blob first;
} tosaspv_state;

/* A compute shader whose entry point is `main`, in compact form. The runtime leaves out those of
   its float controls for f32 that the device lacks. */
typedef struct tosaspv_kernel {
    const char *name;
    tosaspv_blob code;
    uint32_t binding_count;
    bool full_subgroups;
} tosaspv_kernel;

/* Its arguments are the kernel's bindings, and then the regions that it takes by address. The push
   constants are those addresses, and then the scalars. It `waits` for those before it. */
typedef struct tosaspv_dispatch {
    uint32_t kernel;
    uint32_t first_argument;
    uint32_t address_count;
    uint32_t first_scalar;
    uint32_t scalar_count;
    uint32_t x;
    uint32_t y;
    uint32_t z;
    bool waits;
    uint64_t work;
} tosaspv_dispatch;

/* One of TOSASPV_DEVICE_VALUES, the range that it must lie in, and what to say if not. */
typedef struct tosaspv_bound {
    const char *name;
    uint64_t least;
    uint64_t most;
    const char *complaint;
    uint32_t only_for_driver;
} tosaspv_bound;

/* A product of cooperative matrices. The types are `VkComponentTypeKHR`. */
typedef struct tosaspv_matrix_shape {
    uint32_t rows;
    uint32_t columns;
    uint32_t depth;
    int32_t factors;
    int32_t sums;
} tosaspv_matrix_shape;

/* What kernels need of a device, besides their route's extensions and features. Without `for_speed`
   they run, but on a device of their own family a later plan is faster. */
typedef struct tosaspv_needs {
    uint32_t bound_count;
    const tosaspv_bound *bounds;
    uint32_t for_speed_count;
    const tosaspv_bound *for_speed;
    uint32_t matrix_shape_count;
    const tosaspv_matrix_shape *matrix_shapes;
    uint64_t binding_alignment;
    uint32_t subgroup_operations;
} tosaspv_needs;

/* The first rule whose nonzero numbers are all a device's gives its family, and the work that one
   submission may hold. */
typedef struct tosaspv_family_rule {
    const char *family;
    uint64_t submission_work;
    uint32_t device_type;
    uint32_t driver;
    uint32_t vendor;
} tosaspv_family_rule;

/* Kernels for the devices of `family`, or for all if that is "". The preparations are the first
   dispatches, and run once, after the upload. */
typedef struct tosaspv_compute {
    const char *family;
    uint32_t family_rule_count;
    const tosaspv_family_rule *family_rules;
    tosaspv_needs needs;
    uint32_t kernel_count;
    const tosaspv_kernel *kernels;
    uint32_t preparation_count;
    uint32_t dispatch_count;
    const tosaspv_dispatch *dispatches;
    uint32_t argument_count;
    const tosaspv_region *arguments;
    uint32_t scalar_count;
    const uint32_t *scalars;
} tosaspv_compute;

/* A module's integers have no sign, and devices differ in the `VkFormat` that they take. */
typedef struct tosaspv_graph_tensor {
    int32_t preferred_format;
    int32_t other_format;
    uint32_t element_bytes;
    uint32_t rank;
    const int64_t *shape;
} tosaspv_graph_tensor;

/* A tensor that shares its memory with a state or scratch buffer. Each buffer has one. */
typedef struct tosaspv_graph_binding {
    uint32_t kind;
    uint32_t buffer;
    tosaspv_graph_tensor tensor;
} tosaspv_graph_binding;

/* The data for one GraphConstantID. */
typedef struct tosaspv_graph_constant {
    uint32_t id;
    tosaspv_graph_tensor tensor;
    tosaspv_blob data;
} tosaspv_graph_constant;

/* A profile or an extension. Devices spell it in several ways, which all end in `word`. */
typedef struct tosaspv_tosa_name {
    const char *name;
    const char *word;
} tosaspv_tosa_name;

/* How to read what a device says of TOSA. A device that lacks `query_extension`, or names none of
   `profiles`, is taken to have `assumed_profile`. One that names `emulation_profile` has
   everything. Anything else counts only with all the flags of `quality`. */
typedef struct tosaspv_tosa_rules {
    const char *instruction_set;
    const char *query_extension;
    uint32_t profile_count;
    const tosaspv_tosa_name *profiles;
    const char *assumed_profile;
    const char *emulation_profile;
    uint32_t quality;
} tosaspv_tosa_rules;

/* A TOSA module in compact form, and the profiles, extensions and limits that it needs. */
typedef struct tosaspv_graph {
    tosaspv_blob code;
    const char *entry_point;
    uint32_t binding_count;
    const tosaspv_graph_binding *bindings;
    uint32_t constant_count;
    const tosaspv_graph_constant *constants;
    tosaspv_tosa_rules rules;
    uint32_t name_count;
    const tosaspv_tosa_name *names;
    bool fits_level_8k;
    uint32_t most_rank;
    uint64_t most_dimension;
    uint64_t most_elements;
    uint64_t most_bytes;
} tosaspv_graph;

/* A variant makes its first copies, runs the graph or its dispatches, and makes the last ones. Its
   dispatches stop before `end_dispatch`. */
typedef struct tosaspv_plan {
    uint32_t first_copy_count;
    const tosaspv_copy *first_copies;
    uint32_t first_dispatch;
    uint32_t end_dispatch;
    uint32_t last_copy_count;
    const tosaspv_copy *last_copies;
} tosaspv_plan;

/* A plan for each of the model's variants, and the buffers that they share. It has `compute`, or
   else a graph for each plan. The constant buffers after the first `lasting_buffer_count` serve
   only preparations. Of the archive it uses only the first `archive_bytes`. */
typedef struct tosaspv_program {
    uint32_t constant_buffer_count;
    const uint64_t *constant_sizes;
    uint32_t lasting_buffer_count;
    uint32_t state_buffer_count;
    const uint64_t *state_sizes;
    uint32_t scratch_buffer_count;
    const uint64_t *scratch_sizes;
    uint32_t upload_count;
    const tosaspv_upload *uploads;
    uint32_t state_count;
    const tosaspv_state *states;
    uint32_t plan_count;
    const tosaspv_plan *plans;
    const tosaspv_compute *compute;
    uint32_t graph_count;
    const tosaspv_graph *graphs;
    uint64_t archive_bytes;
} tosaspv_program;

#endif
