/* Which tensor each descriptor holds. */

#ifndef TOSASPV_DESCRIPTORS_H
#define TOSASPV_DESCRIPTORS_H

#include "layer.h"

typedef struct descriptor {
    VkDescriptorSet set;
    uint32_t binding, element;
} descriptor;

/* With the device locked. VK_NULL_HANDLE if it holds none. */
VkTensorViewARM view_in(layer_device *device, descriptor wanted);

#endif
