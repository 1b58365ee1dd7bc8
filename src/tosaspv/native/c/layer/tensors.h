/* Where each tensor lies. Kernels reach it through a buffer that is bound to the same memory. */

#ifndef TOSASPV_TENSORS_H
#define TOSASPV_TENSORS_H

#include "layer.h"

enum { MOST_RANK = 8 };

typedef struct tensor_layout {
    uint32_t rank, element_bytes;
    int64_t shape[MOST_RANK], strides[MOST_RANK]; /* Strides are in bytes. */
} tensor_layout;

/* False for a format that is no type of TOSA's, or for sizes that no tensor has. */
bool read_layout(const VkTensorDescriptionARM *description, tensor_layout *layout);
/* From its first byte to its last, with any gaps. */
VkDeviceSize span_of(const tensor_layout *layout);
VkDeviceSize bytes_of(const tensor_layout *layout);
bool is_packed(const tensor_layout *layout);

typedef struct placed_tensor {
    tensor_layout layout;
    VkDeviceMemory memory;
    VkDeviceSize offset;
    VkBuffer buffer;
} placed_tensor;

/* With the device locked. */
tosaspv_status place_tensor(layer_device *device, VkTensorViewARM handle, placed_tensor *placed);

/* For all that a kernel or a copy does. */
tosaspv_status create_working_buffer(const layer_device *device, VkDeviceSize size,
                                     VkBuffer *buffer);

/* Copies between a tensor and a buffer that holds its elements with no gaps. */
void record_tensor_copy(const layer_device *device, const placed_tensor *tensor, VkBuffer packed,
                        bool is_to_tensor, VkCommandBuffer commands);

bool release_tensor(void *entry, void *device);

#endif
