/* A plan's own buffers, and the staging that brings the weights to them. */

#include "session.h"

static bool uses_addresses(const tosaspv_session *session) {
    return (session->info.route->buffer_usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) != 0;
}

/* UINT32_MAX if there is none. Other flags mark types that are lazy, or in need of a feature. */
static uint32_t memory_type(const tosaspv_session *session, uint32_t allowed,
                            VkMemoryPropertyFlags wanted) {
    const VkMemoryPropertyFlags ordinary =
        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
        VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    for (uint32_t i = 0; i < session->memory_types.memoryTypeCount; i++) {
        const VkMemoryPropertyFlags flags = session->memory_types.memoryTypes[i].propertyFlags;
        if ((allowed >> i) & 1 && (flags & wanted) == wanted && !(flags & ~ordinary)) {
            return i;
        }
    }
    return UINT32_MAX;
}

tosaspv_status tosaspv_allocate(tosaspv_session *session, VkMemoryRequirements needs,
                                bool is_for_host, VkDeviceMemory *memory) {
    const VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    uint32_t type = memory_type(session, needs.memoryTypeBits, is_for_host ? mappable : local);
    if (type == UINT32_MAX && !is_for_host) {
        type = memory_type(session, needs.memoryTypeBits, 0);
    }
    if (type == UINT32_MAX) {
        return lacking("the device has no suitable type of memory", "");
    }
    const uint32_t heap = session->memory_types.memoryTypes[type].heapIndex;
    if (needs.size > session->memory_types.memoryHeaps[heap].size) {
        return failure(VK_ERROR_OUT_OF_DEVICE_MEMORY, "the device has too little memory", "");
    }
    STRUCTURE(VkMemoryAllocateFlagsInfo, addressable, MEMORY_ALLOCATE_FLAGS_INFO);
    addressable.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
    STRUCTURE(VkMemoryAllocateInfo, info, MEMORY_ALLOCATE_INFO);
    info.pNext = uses_addresses(session) && !is_for_host ? &addressable : NULL;
    info.allocationSize = needs.size ? needs.size : 1;
    info.memoryTypeIndex = type;
    VkDeviceMemory made = VK_NULL_HANDLE;
    CALL(session, AllocateMemory, &info, session->info.allocator, &made);
    *memory = made;
    return success();
}

static tosaspv_status create_owned(tosaspv_session *session, VkDeviceSize size, bool is_stage,
                                   const VkMemoryRequirements *tensor, owned_buffer *owned) {
    STRUCTURE(VkBufferCreateInfo, info, BUFFER_CREATE_INFO);
    info.size = size;
    info.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
    if (!is_stage) {
        info.usage |= VK_BUFFER_USAGE_TRANSFER_DST_BIT | session->info.route->buffer_usage;
    }
    CREATE(session, Buffer, &info, owned->buffer);
    VkMemoryRequirements needs;
    session->vk.GetBufferMemoryRequirements(session->info.device, owned->buffer, &needs);
    if (tensor) {
        needs.size = needs.size > tensor->size ? needs.size : tensor->size;
        needs.memoryTypeBits &= tensor->memoryTypeBits;
    }
    TRY(tosaspv_allocate(session, needs, is_stage, &owned->memory));
    CALL(session, BindBufferMemory, owned->buffer, owned->memory, 0);
    return success();
}

place tosaspv_place_of(const tosaspv_session *session, tosaspv_range range) {
    place found = {range.buffer, range.offset, 0};
    if (uses_addresses(session)) {
        STRUCTURE(VkBufferDeviceAddressInfo, info, BUFFER_DEVICE_ADDRESS_INFO);
        info.buffer = range.buffer;
        found.address = session->vk.GetBufferDeviceAddress(session->info.device, &info);
        found.address += range.offset;
    }
    return found;
}

tosaspv_status tosaspv_create_buffer(tosaspv_session *session, uint32_t number,
                                     const VkMemoryRequirements *tensor) {
    owned_buffer *owned = &session->own[number];
    TRY(create_owned(session, session->plan->buffer_sizes[number], false, tensor, owned));
    const tosaspv_range whole = {owned->buffer, 0};
    for (uint32_t frame = 0; frame < session->info.frame_count; frame++) {
        places_of(session, frame)[session->port_count + number] = tosaspv_place_of(session, whole);
    }
    return success();
}

/* The uploads come in the order of their buffers. This is the end of the run that `first` is in. */
static uint32_t end_of_run(const tosaspv_plan *plan, uint32_t first) {
    uint32_t end = first;
    while (end < plan->upload_count && plan->uploads[end].buffer == plan->uploads[first].buffer) {
        end++;
    }
    return end;
}

tosaspv_status tosaspv_stage_uploads(tosaspv_session *session) {
    const tosaspv_plan *plan = session->plan;
    for (uint32_t first = 0, end = 0; first < plan->upload_count; first = end) {
        end = end_of_run(plan, first);
        VkDeviceSize size = 0;
        for (uint32_t i = first; i < end; i++) {
            size += plan->uploads[i].data.size;
        }
        owned_buffer *stage = &session->stages[plan->uploads[first].buffer];
        TRY(create_owned(session, size, true, NULL, stage));
        void *mapped = NULL;
        CALL(session, MapMemory, stage->memory, 0, VK_WHOLE_SIZE, 0, &mapped);
        for (uint32_t i = first; i < end; i++) {
            const tosaspv_blob data = plan->uploads[i].data;
            memcpy(mapped, data_of(session, data), (size_t)data.size);
            mapped = (char *)mapped + data.size;
        }
    }
    return success();
}

void tosaspv_copy_uploads(const tosaspv_session *session, VkCommandBuffer commands) {
    const tosaspv_plan *plan = session->plan;
    VkDeviceSize staged_at = 0;
    for (uint32_t i = 0; i < plan->upload_count; i++) {
        const tosaspv_upload *upload = &plan->uploads[i];
        if (i && upload->buffer != plan->uploads[i - 1].buffer) {
            staged_at = 0;
        }
        const VkBufferCopy extent = {staged_at, upload->offset, upload->data.size};
        session->vk.CmdCopyBuffer(commands, session->stages[upload->buffer].buffer,
                                  session->own[upload->buffer].buffer, 1, &extent);
        staged_at += upload->data.size;
    }
}
