/* A program's own buffers, the staging that fills its constants, and where each region lies. */

#ifndef TOSASPV_MEMORY_H
#define TOSASPV_MEMORY_H

#include "context.h"

typedef struct owned_buffer {
    VkBuffer buffer;
    VkDeviceMemory memory;
} owned_buffer;

/* Where one of a program's numbered buffers is. */
typedef struct place {
    VkBuffer buffer;
    VkDeviceSize offset;
    VkDeviceAddress address;
} place;

/* Buffers are in the order of their kinds. The program owns those before the inputs. */
typedef struct memory {
    const tosaspv_program *program;
    uint32_t first_of_kind[TOSASPV_KIND_COUNT + 1];
    uint32_t frame_count;
    owned_buffer *own;
    owned_buffer *stages; /* The uploads of each constant buffer, until the upload is finished. */
    place *places;        /* For each frame, one for each buffer. */
} memory;

/* This makes no buffer yet. */
tosaspv_status tosaspv_open_memory(const tosaspv_create_info *info, memory *held);
void tosaspv_release_memory(const context *on, memory *held);

tosaspv_status tosaspv_allocate(const context *on, VkMemoryRequirements needs, bool is_for_host,
                                VkDeviceMemory *allocation);
/* `tensor` is what a tensor needs of the memory that it will share, or NULL. */
tosaspv_status tosaspv_create_buffer(const context *on, memory *held, uint32_t kind,
                                     uint32_t number, const VkMemoryRequirements *tensor);
place tosaspv_place_of(const context *on, tosaspv_range range);

tosaspv_status tosaspv_stage_uploads(const context *on, memory *held);
void tosaspv_copy_uploads(const context *on, const memory *held, VkCommandBuffer commands);
void tosaspv_release_stages(const context *on, memory *held);
/* The constants that only preparations use, such as weights before they are packed. */
void tosaspv_release_sources(const context *on, memory *held);

static inline uint32_t count_of_kind(const memory *held, uint32_t kind) {
    return held->first_of_kind[kind + 1] - held->first_of_kind[kind];
}

static inline place *place_of_buffer(const memory *held, uint32_t frame, uint32_t kind,
                                     uint32_t number) {
    const size_t first = (size_t)frame * held->first_of_kind[TOSASPV_KIND_COUNT];
    return &held->places[first + held->first_of_kind[kind] + number];
}

static inline place place_of_region(const memory *held, uint32_t frame,
                                    const tosaspv_region *region) {
    place found = *place_of_buffer(held, frame, region->kind, region->buffer);
    found.offset += region->offset;
    found.address += region->offset;
    return found;
}

#endif
