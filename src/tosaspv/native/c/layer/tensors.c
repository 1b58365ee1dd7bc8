#include "tensors.h"

#include "graph_sessions.h"
#include "layer_facts.h"

enum { COPIES_IN_A_COMMAND = 512 };

/* An image that is bound later can lengthen a tensor, while commands still use its first buffer. */
typedef struct tensor_buffer {
    VkBuffer handle;
    VkDeviceSize size;
    struct tensor_buffer *older;
} tensor_buffer;

typedef struct known_tensor {
    keyed key;
    placed_tensor placed;
    bool may_alias_images;
    tensor_buffer *buffers;
} known_tensor;

typedef struct known_view {
    keyed key;
    VkTensorARM tensor;
} known_view;

/* One whose rows a tensor could share. */
typedef struct known_image {
    keyed key;
    VkDeviceMemory memory;
    VkDeviceSize offset;
} known_image;

static uint32_t element_bytes_of(VkFormat format) {
    static const uint32_t known[][2] = {ELEMENT_BYTES_OF_FORMATS};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i][0] == (uint32_t)format) {
            return known[i][1];
        }
    }
    return 0;
}

bool read_layout(const VkTensorDescriptionARM *description, tensor_layout *layout) {
    *layout = (tensor_layout){.element_bytes = element_bytes_of(description->format)};
    if (!layout->element_bytes || description->dimensionCount > MOST_RANK) {
        return false;
    }
    int64_t packed = layout->element_bytes;
    for (uint32_t axis = description->dimensionCount; axis--;) {
        layout->shape[axis] = description->pDimensions[axis];
        layout->strides[axis] = description->pStrides ? description->pStrides[axis] : packed;
        if (layout->shape[axis] < 1 || layout->strides[axis] < 0 ||
            __builtin_mul_overflow(packed, layout->shape[axis], &packed)) {
            return false;
        }
    }
    layout->rank = description->dimensionCount;
    return true;
}

VkDeviceSize span_of(const tensor_layout *layout) {
    VkDeviceSize span = layout->element_bytes;
    for (uint32_t axis = 0; axis < layout->rank; axis++) {
        span += (VkDeviceSize)(layout->shape[axis] - 1) * (VkDeviceSize)layout->strides[axis];
    }
    return span;
}

VkDeviceSize bytes_of(const tensor_layout *layout) {
    VkDeviceSize bytes = layout->element_bytes;
    for (uint32_t axis = 0; axis < layout->rank; axis++) {
        bytes *= (VkDeviceSize)layout->shape[axis];
    }
    return bytes;
}

/* The bytes of the last axes that have no gaps, and how many axes come before those. */
static int64_t run_of(const tensor_layout *layout, uint32_t *outer_rank) {
    int64_t run = layout->element_bytes;
    uint32_t axis = layout->rank;
    while (axis && (layout->shape[axis - 1] == 1 || layout->strides[axis - 1] == run)) {
        run *= layout->shape[--axis];
    }
    *outer_rank = axis;
    return run;
}

bool is_packed(const tensor_layout *layout) {
    uint32_t outer_rank = 0;
    run_of(layout, &outer_rank);
    return outer_rank == 0;
}

tosaspv_status create_working_buffer(const layer_device *device, VkDeviceSize size,
                                     VkBuffer *buffer) {
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer made = VK_NULL_HANDLE;
    TRY(called(create_shared_buffer(device->handle, &info, NULL, &made), "vkCreateBuffer"));
    *buffer = made;
    return success();
}

/* Arm's buffer then has the usage of ours, so any memory that suits the tensor suits both. */
static VkTensorCreateInfoARM widened(const VkTensorCreateInfoARM *given,
                                     VkTensorDescriptionARM *description) {
    *description = *given->pDescription;
    description->usage |= VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM |
                          VK_TENSOR_USAGE_TRANSFER_SRC_BIT_ARM |
                          VK_TENSOR_USAGE_TRANSFER_DST_BIT_ARM;
    VkTensorCreateInfoARM info = *given;
    info.pDescription = description;
    return info;
}

void layer_GetDeviceTensorMemoryRequirementsARM(VkDevice handle,
                                                const VkDeviceTensorMemoryRequirementsARM *given,
                                                VkMemoryRequirements2 *needs) {
    VkTensorDescriptionARM description;
    const VkTensorCreateInfoARM info = widened(given->pCreateInfo, &description);
    VkDeviceTensorMemoryRequirementsARM question = *given;
    question.pCreateInfo = &info;
    device_of(handle)->next.GetDeviceTensorMemoryRequirementsARM(handle, &question, needs);
}

VkResult layer_CreateTensorARM(VkDevice handle, const VkTensorCreateInfoARM *given,
                               const VkAllocationCallbacks *allocator, VkTensorARM *made) {
    layer_device *device = device_of(handle);
    known_tensor *tensor = calloc(1, sizeof *tensor);
    VkTensorDescriptionARM description;
    const VkTensorCreateInfoARM info = widened(given, &description);
    const VkResult result = tensor ? device->next.CreateTensorARM(handle, &info, allocator, made)
                                   : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result == VK_SUCCESS && read_layout(&description, &tensor->placed.layout)) {
        tensor->may_alias_images = description.usage & VK_TENSOR_USAGE_IMAGE_ALIASING_BIT_ARM;
        keep(device, &device->tensors, *made, &tensor->key);
    } else {
        free(tensor);
    }
    return result;
}

bool release_tensor(void *entry, void *owner) {
    layer_device *device = owner;
    for (tensor_buffer *buffer = ((known_tensor *)entry)->buffers, *older; buffer; buffer = older) {
        older = buffer->older;
        drop_bindings_of(device, buffer->handle);
        device->next.DestroyBuffer(device->handle, buffer->handle, NULL);
        free(buffer);
    }
    free(entry);
    return true;
}

void layer_DestroyTensorARM(VkDevice handle, VkTensorARM destroyed,
                            const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    lock(device);
    known_tensor *tensor = map_take(&device->tensors, destroyed);
    if (tensor) {
        release_tensor(tensor, device);
    }
    unlock(device);
    device->next.DestroyTensorARM(handle, destroyed, allocator);
}

VkResult layer_CreateTensorViewARM(VkDevice handle, const VkTensorViewCreateInfoARM *info,
                                   const VkAllocationCallbacks *allocator, VkTensorViewARM *made) {
    layer_device *device = device_of(handle);
    known_view *view = calloc(1, sizeof *view);
    const VkResult result = view ? device->next.CreateTensorViewARM(handle, info, allocator, made)
                                 : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result == VK_SUCCESS) {
        view->tensor = info->tensor;
        keep(device, &device->views, *made, &view->key);
    } else {
        free(view);
    }
    return result;
}

void layer_DestroyTensorViewARM(VkDevice handle, VkTensorViewARM view,
                                const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    free(forget(device, &device->views, view));
    device->next.DestroyTensorViewARM(handle, view, allocator);
}

VkResult layer_CreateImage(VkDevice handle, const VkImageCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkImage *made) {
    layer_device *device = device_of(handle);
    if (!(info->usage & VK_IMAGE_USAGE_TENSOR_ALIASING_BIT_ARM) &&
        info->tiling != VK_IMAGE_TILING_LINEAR) {
        return device->next.CreateImage(handle, info, allocator, made);
    }
    known_image *image = calloc(1, sizeof *image);
    const VkResult result = image ? device->next.CreateImage(handle, info, allocator, made)
                                  : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result == VK_SUCCESS) {
        keep(device, &device->images, *made, &image->key);
    } else {
        free(image);
    }
    return result;
}

void layer_DestroyImage(VkDevice handle, VkImage image, const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    free(forget(device, &device->images, image));
    device->next.DestroyImage(handle, image, allocator);
}

/* Arm's tensor layer gives a tensor the pitches of an image that starts where it does, whichever
   is bound first. Its shaders then use those strides, so the kernels must too. */
static void follow(const layer_device *device, known_tensor *tensor, const known_image *image) {
    tensor_layout *layout = &tensor->placed.layout;
    if (!tensor->may_alias_images || !image->memory || image->memory != tensor->placed.memory ||
        image->offset != tensor->placed.offset || layout->rank < 3 || layout->rank > 4) {
        return;
    }
    const VkImageSubresource first = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0};
    VkSubresourceLayout pitches = {0};
    device->next.GetImageSubresourceLayout(device->handle, (VkImage)image->key.handle, &first,
                                           &pitches);
    layout->strides[0] = (int64_t)pitches.depthPitch;
    layout->strides[layout->rank - 3] = (int64_t)pitches.rowPitch;
}

typedef struct newly_bound {
    const layer_device *device;
    known_tensor *tensor; /* One of these two is NULL, and stands for each in turn. */
    const known_image *image;
} newly_bound;

static bool pair_with(void *other, void *argument) {
    const newly_bound *bound = argument;
    follow(bound->device, bound->tensor ? bound->tensor : other,
           bound->image ? bound->image : other);
    return false;
}

VkResult layer_BindTensorMemoryARM(VkDevice handle, uint32_t count,
                                   const VkBindTensorMemoryInfoARM *infos) {
    layer_device *device = device_of(handle);
    const VkResult result = device->next.BindTensorMemoryARM(handle, count, infos);
    lock(device);
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) {
        known_tensor *tensor = map_find(&device->tensors, infos[i].tensor);
        if (tensor) {
            tensor->placed.memory = infos[i].memory;
            tensor->placed.offset = infos[i].memoryOffset;
            map_visit(&device->images, pair_with, &(newly_bound){device, tensor, NULL});
        }
    }
    unlock(device);
    return result;
}

static void place_image(layer_device *device, VkImage handle, VkDeviceMemory allocation,
                        VkDeviceSize offset) {
    lock(device);
    known_image *image = map_find(&device->images, handle);
    if (image) {
        image->memory = allocation;
        image->offset = offset;
        map_visit(&device->tensors, pair_with, &(newly_bound){device, NULL, image});
    }
    unlock(device);
}

VkResult layer_BindImageMemory(VkDevice handle, VkImage image, VkDeviceMemory allocation,
                               VkDeviceSize offset) {
    layer_device *device = device_of(handle);
    const VkResult result = device->next.BindImageMemory(handle, image, allocation, offset);
    if (result == VK_SUCCESS) {
        place_image(device, image, allocation, offset);
    }
    return result;
}

VkResult layer_BindImageMemory2(VkDevice handle, uint32_t count,
                                const VkBindImageMemoryInfo *infos) {
    layer_device *device = device_of(handle);
    const VkResult result = device->next.BindImageMemory2(handle, count, infos);
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) {
        place_image(device, infos[i].image, infos[i].memory, infos[i].memoryOffset);
    }
    return result;
}

static bool unbind_image(void *entry, void *freed) {
    known_image *image = entry;
    image->memory = image->memory == freed ? VK_NULL_HANDLE : image->memory;
    return false;
}

static bool unbind_tensor(void *entry, void *freed) {
    placed_tensor *placed = &((known_tensor *)entry)->placed;
    placed->memory = placed->memory == freed ? VK_NULL_HANDLE : placed->memory;
    return false;
}

/* The next allocation may have the same handle. */
void layer_FreeMemory(VkDevice handle, VkDeviceMemory freed,
                      const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    lock(device);
    map_visit(&device->images, unbind_image, freed);
    map_visit(&device->tensors, unbind_tensor, freed);
    unlock(device);
    device->next.FreeMemory(handle, freed, allocator);
}

static tosaspv_status add_buffer(const layer_device *device, known_tensor *tensor) {
    tensor_buffer *buffer = NULL;
    ALLOCATE(buffer, tensor_buffer, 0);
    buffer->older = tensor->buffers;
    tensor->buffers = buffer;
    const placed_tensor *placed = &tensor->placed;
    TRY(create_working_buffer(device, span_of(&placed->layout), &buffer->handle));
    VkMemoryRequirements needs; /* Vulkan wants them asked for before a buffer is bound. */
    device->next.GetBufferMemoryRequirements(device->handle, buffer->handle, &needs);
    TRY(called(device->next.BindBufferMemory(device->handle, buffer->handle, placed->memory,
                                             placed->offset),
               "vkBindBufferMemory"));
    buffer->size = span_of(&placed->layout);
    return success();
}

tosaspv_status place_tensor(layer_device *device, VkTensorViewARM handle, placed_tensor *placed) {
    const known_view *view = map_find(&device->views, handle);
    known_tensor *tensor = view ? map_find(&device->tensors, view->tensor) : NULL;
    if (!tensor || !tensor->placed.memory) {
        return failure(TOSASPV_MISUSE, "no tensor of a TOSA type, with its memory, is bound", "");
    }
    if (!tensor->buffers || tensor->buffers->size < span_of(&tensor->placed.layout)) {
        TRY(add_buffer(device, tensor));
    }
    *placed = tensor->placed;
    placed->buffer = tensor->buffers->handle;
    return success();
}

void record_tensor_copy(const layer_device *device, const placed_tensor *tensor, VkBuffer packed,
                        bool is_to_tensor, VkCommandBuffer commands) {
    const tensor_layout *layout = &tensor->layout;
    uint32_t outer_rank = 0;
    const int64_t run = run_of(layout, &outer_rank);
    const int64_t run_count = (int64_t)bytes_of(layout) / run;
    VkBufferCopy copies[COPIES_IN_A_COMMAND];
    uint32_t count = 0;
    for (int64_t number = 0; number < run_count; number++) {
        int64_t strided = 0;
        int64_t rest = number;
        for (uint32_t axis = outer_rank; axis--; rest /= layout->shape[axis]) {
            strided += rest % layout->shape[axis] * layout->strides[axis];
        }
        const int64_t from = is_to_tensor ? number * run : strided;
        const int64_t to = is_to_tensor ? strided : number * run;
        copies[count++] = (VkBufferCopy){(VkDeviceSize)from, (VkDeviceSize)to, (VkDeviceSize)run};
        if (count == COPIES_IN_A_COMMAND || number + 1 == run_count) {
            device->next.CmdCopyBuffer(commands, is_to_tensor ? packed : tensor->buffer,
                                       is_to_tensor ? tensor->buffer : packed, count, copies);
            count = 0;
        }
    }
}
