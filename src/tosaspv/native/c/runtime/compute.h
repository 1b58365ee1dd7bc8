/* Running a program as compute shaders. */

#ifndef TOSASPV_COMPUTE_H
#define TOSASPV_COMPUTE_H

#include "memory.h"
#include "pipelines.h"

typedef struct compute_work {
    const tosaspv_compute *tables;
    pipeline *pipelines; /* One for each kernel. */
    VkDescriptorPool pool;
    VkDescriptorSet *sets; /* For each frame, one a dispatch. */
} compute_work;

/* The dispatches from `first` up to `end`, with one frame's buffers. */
typedef struct dispatch_range {
    uint32_t frame, first, end;
} dispatch_range;

tosaspv_status tosaspv_create_compute(const context *on, memory *held, compute_work *work);
tosaspv_status tosaspv_create_sets(const context *on, compute_work *work, uint32_t frames);
void tosaspv_release_compute(const context *on, compute_work *work);
void tosaspv_write_sets(const context *on, const memory *held, const compute_work *work,
                        dispatch_range range);
void tosaspv_record_dispatches(const context *on, const memory *held, const compute_work *work,
                               dispatch_range range, VkCommandBuffer commands);

#endif
