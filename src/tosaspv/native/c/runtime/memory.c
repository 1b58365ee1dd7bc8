#include "memory.h"

tosaspv_status tosaspv_open_memory(const tosaspv_create_info *info, memory *held) {
    const tosaspv_program *program = info->route->program;
    const uint32_t counts[TOSASPV_KIND_COUNT] = {
        program->constant_buffer_count, program->state_buffer_count, program->scratch_buffer_count,
        info->model->input_count,       info->model->output_count,
    };
    uint32_t *firsts = held->first_of_kind;
    for (int kind = 0; kind < TOSASPV_KIND_COUNT; kind++) {
        firsts[kind + 1] = firsts[kind] + counts[kind];
    }
    held->program = program;
    held->frame_count = info->frame_count;
    ALLOCATE(held->own, owned_buffer, firsts[TOSASPV_INPUT]);
    ALLOCATE(held->stages, owned_buffer, counts[TOSASPV_CONSTANT]);
    ALLOCATE(held->places, place, (size_t)info->frame_count * firsts[TOSASPV_KIND_COUNT]);
    return success();
}

static void release_buffers(const context *on, owned_buffer *buffers, uint32_t count) {
    for (uint32_t i = 0; buffers && i < count; i++) {
        RELEASE(on, DestroyBuffer, buffers[i].buffer);
        RELEASE(on, FreeMemory, buffers[i].memory);
    }
    free(buffers);
}

void tosaspv_release_stages(const context *on, memory *held) {
    release_buffers(on, held->stages, count_of_kind(held, TOSASPV_CONSTANT));
    held->stages = NULL;
}

void tosaspv_release_sources(const context *on, memory *held) {
    const tosaspv_program *program = held->program;
    for (uint32_t i = program->lasting_buffer_count; i < program->constant_buffer_count; i++) {
        RELEASE(on, DestroyBuffer, held->own[i].buffer);
        RELEASE(on, FreeMemory, held->own[i].memory);
        memset(&held->own[i], 0, sizeof *held->own);
    }
}

void tosaspv_release_memory(const context *on, memory *held) {
    tosaspv_release_stages(on, held);
    release_buffers(on, held->own, held->first_of_kind[TOSASPV_INPUT]);
    free(held->places);
}

/* UINT32_MAX if there is none. Other flags mark types that are lazy, or in need of a feature. */
static uint32_t memory_type(const context *on, uint32_t allowed,
                            VkMemoryPropertyFlags wanted) {
    const VkMemoryPropertyFlags ordinary =
        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
        VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    for (uint32_t i = 0; i < on->memory_types.memoryTypeCount; i++) {
        const VkMemoryPropertyFlags flags = on->memory_types.memoryTypes[i].propertyFlags;
        if ((allowed >> i) & 1 && (flags & wanted) == wanted && !(flags & ~ordinary)) {
            return i;
        }
    }
    return UINT32_MAX;
}

static tosaspv_status allocate_from(const context *on, uint32_t type, VkMemoryRequirements needs,
                                    bool is_for_host, VkDeviceMemory *allocation) {
    const uint32_t heap = on->memory_types.memoryTypes[type].heapIndex;
    if (needs.size > on->memory_types.memoryHeaps[heap].size) {
        return failure(VK_ERROR_OUT_OF_DEVICE_MEMORY, "the device has too little memory", "");
    }
    STRUCTURE(VkMemoryAllocateFlagsInfo, addressable, MEMORY_ALLOCATE_FLAGS_INFO);
    addressable.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
    STRUCTURE(VkMemoryAllocateInfo, info, MEMORY_ALLOCATE_INFO);
    info.pNext = uses_addresses(on) && !is_for_host ? &addressable : NULL;
    info.allocationSize = needs.size ? needs.size : 1;
    info.memoryTypeIndex = type;
    VkDeviceMemory made = VK_NULL_HANDLE;
    CALL(on, AllocateMemory, &info, on->allocator, &made);
    *allocation = made;
    return success();
}

/* From the best type that has room. An integrated GPU's own heap may be a small carve-out. */
tosaspv_status tosaspv_allocate(const context *on, VkMemoryRequirements needs, bool is_for_host,
                                VkDeviceMemory *allocation) {
    const VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    tosaspv_status status = lacking("the device has no suitable type of memory", "");
    for (;;) {
        uint32_t type = memory_type(on, needs.memoryTypeBits, is_for_host ? mappable : local);
        if (type == UINT32_MAX && !is_for_host) {
            type = memory_type(on, needs.memoryTypeBits, 0);
        }
        if (type == UINT32_MAX) {
            return status;
        }
        status = allocate_from(on, type, needs, is_for_host, allocation);
        if (status.result != VK_ERROR_OUT_OF_DEVICE_MEMORY) {
            return status;
        }
        needs.memoryTypeBits &= ~(1U << type);
    }
}

static tosaspv_status create_owned(const context *on, VkDeviceSize size, bool is_stage,
                                   const VkMemoryRequirements *tensor, owned_buffer *owned) {
    STRUCTURE(VkBufferCreateInfo, info, BUFFER_CREATE_INFO);
    info.size = size;
    info.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
    if (!is_stage) {
        info.usage |= VK_BUFFER_USAGE_TRANSFER_DST_BIT | on->buffer_usage;
    }
    CREATE(on, Buffer, &info, owned->buffer);
    VkMemoryRequirements needs;
    on->vk.GetBufferMemoryRequirements(on->device, owned->buffer, &needs);
    if (tensor) {
        needs.size = needs.size > tensor->size ? needs.size : tensor->size;
        needs.memoryTypeBits &= tensor->memoryTypeBits;
    }
    TRY(tosaspv_allocate(on, needs, is_stage, &owned->memory));
    CALL(on, BindBufferMemory, owned->buffer, owned->memory, 0);
    return success();
}

place tosaspv_place_of(const context *on, tosaspv_range range) {
    place found = {range.buffer, range.offset, 0};
    if (uses_addresses(on)) {
        STRUCTURE(VkBufferDeviceAddressInfo, info, BUFFER_DEVICE_ADDRESS_INFO);
        info.buffer = range.buffer;
        found.address = on->vk.GetBufferDeviceAddress(on->device, &info);
        found.address += range.offset;
    }
    return found;
}

tosaspv_status tosaspv_create_buffer(const context *on, memory *held, uint32_t kind,
                                     uint32_t number, const VkMemoryRequirements *tensor) {
    const tosaspv_program *program = held->program;
    const uint64_t *sizes[] = {program->constant_sizes, program->state_sizes,
                               program->scratch_sizes};
    owned_buffer *owned = &held->own[held->first_of_kind[kind] + number];
    TRY(create_owned(on, sizes[kind][number], false, tensor, owned));
    const tosaspv_range whole = {owned->buffer, 0};
    for (uint32_t frame = 0; frame < held->frame_count; frame++) {
        *place_of_buffer(held, frame, kind, number) = tosaspv_place_of(on, whole);
    }
    return success();
}

/* The uploads come in the order of their buffers. This is the end of the run that `first` is in. */
static uint32_t end_of_run(const tosaspv_program *program, uint32_t first) {
    uint32_t end = first;
    while (end < program->upload_count &&
           program->uploads[end].buffer == program->uploads[first].buffer) {
        end++;
    }
    return end;
}

tosaspv_status tosaspv_stage_uploads(const context *on, memory *held) {
    const tosaspv_program *program = held->program;
    for (uint32_t first = 0, end = 0; first < program->upload_count; first = end) {
        end = end_of_run(program, first);
        VkDeviceSize size = 0;
        for (uint32_t i = first; i < end; i++) {
            size += program->uploads[i].data.size;
        }
        owned_buffer *stage = &held->stages[program->uploads[first].buffer];
        TRY(create_owned(on, size, true, NULL, stage));
        void *mapped = NULL;
        CALL(on, MapMemory, stage->memory, 0, VK_WHOLE_SIZE, 0, &mapped);
        for (uint32_t i = first; i < end; i++) {
            const tosaspv_blob data = program->uploads[i].data;
            memcpy(mapped, data_of(on, data), (size_t)data.size);
            mapped = (char *)mapped + data.size;
        }
    }
    return success();
}

void tosaspv_copy_uploads(const context *on, const memory *held, VkCommandBuffer commands) {
    const tosaspv_program *program = held->program;
    VkDeviceSize staged_at = 0;
    for (uint32_t i = 0; i < program->upload_count; i++) {
        const tosaspv_upload *upload = &program->uploads[i];
        if (i && upload->buffer != program->uploads[i - 1].buffer) {
            staged_at = 0;
        }
        const VkBufferCopy extent = {staged_at, upload->offset, upload->data.size};
        on->vk.CmdCopyBuffer(commands, held->stages[upload->buffer].buffer,
                             held->own[upload->buffer].buffer, 1, &extent);
        staged_at += upload->data.size;
    }
}
