#include "descriptors.h"

typedef struct slot {
    uint32_t binding, element;
    VkTensorViewARM view;
} slot;

/* The tensor descriptors of a set, or of a layout, in order. A write that runs past the end of a
   binding goes on in the next, which is the next slot. Sets with no tensors are not kept. */
typedef struct tensor_set {
    keyed key;
    VkDescriptorPool pool;
    size_t count;
    slot slots[];
} tensor_set;

static size_t size_for(size_t count) { return sizeof(tensor_set) + (count * sizeof(slot)); }

static int compare_slots(const void *left, const void *right) {
    const slot *a = left;
    const slot *b = right;
    if (a->binding != b->binding) {
        return a->binding < b->binding ? -1 : 1;
    }
    return (a->element > b->element) - (a->element < b->element);
}

static uint32_t tensors_in(const VkDescriptorSetLayoutBinding *binding) {
    return binding->descriptorType == VK_DESCRIPTOR_TYPE_TENSOR_ARM ? binding->descriptorCount : 0;
}

VkResult layer_CreateDescriptorSetLayout(VkDevice handle,
                                         const VkDescriptorSetLayoutCreateInfo *info,
                                         const VkAllocationCallbacks *allocator,
                                         VkDescriptorSetLayout *made) {
    layer_device *device = device_of(handle);
    size_t count = 0;
    for (uint32_t i = 0; i < info->bindingCount; i++) {
        count += tensors_in(&info->pBindings[i]);
    }
    tensor_set *layout = calloc(1, size_for(count));
    const VkResult result =
        layout ? device->next.CreateDescriptorSetLayout(handle, info, allocator, made)
               : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result != VK_SUCCESS || !count) {
        free(layout);
        return result;
    }
    for (uint32_t i = 0; i < info->bindingCount; i++) {
        for (uint32_t element = 0; element < tensors_in(&info->pBindings[i]); element++) {
            layout->slots[layout->count++] = (slot){info->pBindings[i].binding, element, NULL};
        }
    }
    qsort(layout->slots, count, sizeof(slot), compare_slots);
    keep(device, &device->set_layouts, *made, &layout->key);
    return VK_SUCCESS;
}

void layer_DestroyDescriptorSetLayout(VkDevice handle, VkDescriptorSetLayout layout,
                                      const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    free(forget(device, &device->set_layouts, layout));
    device->next.DestroyDescriptorSetLayout(handle, layout, allocator);
}

/* A set that cannot be kept for want of memory is reported by the dispatch that uses it. */
VkResult layer_AllocateDescriptorSets(VkDevice handle, const VkDescriptorSetAllocateInfo *info,
                                      VkDescriptorSet *made) {
    layer_device *device = device_of(handle);
    const VkResult result = device->next.AllocateDescriptorSets(handle, info, made);
    lock(device);
    for (uint32_t i = 0; result == VK_SUCCESS && i < info->descriptorSetCount; i++) {
        const tensor_set *layout = map_find(&device->set_layouts, info->pSetLayouts[i]);
        tensor_set *set = layout ? malloc(size_for(layout->count)) : NULL;
        if (set) {
            memcpy(set, layout, size_for(layout->count));
            set->pool = info->descriptorPool;
            map_add(&device->sets, made[i], &set->key);
        }
    }
    unlock(device);
    return result;
}

VkResult layer_FreeDescriptorSets(VkDevice handle, VkDescriptorPool pool, uint32_t count,
                                  const VkDescriptorSet *sets) {
    layer_device *device = device_of(handle);
    for (uint32_t i = 0; i < count; i++) {
        free(forget(device, &device->sets, sets[i]));
    }
    return device->next.FreeDescriptorSets(handle, pool, count, sets);
}

static bool free_if_from(void *set, void *pool) {
    const bool is_from_it = ((tensor_set *)set)->pool == pool;
    free(is_from_it ? set : NULL);
    return is_from_it;
}

static void empty_pool(layer_device *device, VkDescriptorPool pool) {
    lock(device);
    map_visit(&device->sets, free_if_from, pool);
    unlock(device);
}

VkResult layer_ResetDescriptorPool(VkDevice handle, VkDescriptorPool pool,
                                   VkDescriptorPoolResetFlags flags) {
    layer_device *device = device_of(handle);
    empty_pool(device, pool);
    return device->next.ResetDescriptorPool(handle, pool, flags);
}

void layer_DestroyDescriptorPool(VkDevice handle, VkDescriptorPool pool,
                                 const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    empty_pool(device, pool);
    device->next.DestroyDescriptorPool(handle, pool, allocator);
}

/* NULL unless the set has `count` tensor descriptors from there on. */
static slot *slots_at(layer_device *device, descriptor first, uint32_t count) {
    tensor_set *set = map_find(&device->sets, first.set);
    const slot start = {first.binding, 0, NULL};
    slot *found = set ? bsearch(&start, set->slots, set->count, sizeof(slot), compare_slots) : NULL;
    const bool fits = found && (size_t)(found - set->slots) + first.element + count <= set->count;
    return fits ? found + first.element : NULL;
}

VkTensorViewARM view_in(layer_device *device, descriptor wanted) {
    const slot *found = slots_at(device, wanted, 1);
    return found && found->binding == wanted.binding ? found->view : VK_NULL_HANDLE;
}

static void note_write(layer_device *device, const VkWriteDescriptorSet *write) {
    const VkWriteDescriptorSetTensorARM *views =
        CHAINED(write->pNext, WRITE_DESCRIPTOR_SET_TENSOR_ARM);
    if (views && write->descriptorType == VK_DESCRIPTOR_TYPE_TENSOR_ARM) {
        const descriptor first = {write->dstSet, write->dstBinding, write->dstArrayElement};
        slot *to = slots_at(device, first, views->tensorViewCount);
        for (uint32_t i = 0; to && i < views->tensorViewCount; i++) {
            to[i].view = views->pTensorViews[i];
        }
    }
}

static void note_copy(layer_device *device, const VkCopyDescriptorSet *copy) {
    const descriptor source = {copy->srcSet, copy->srcBinding, copy->srcArrayElement};
    const descriptor destination = {copy->dstSet, copy->dstBinding, copy->dstArrayElement};
    const slot *from = slots_at(device, source, copy->descriptorCount);
    slot *to = slots_at(device, destination, copy->descriptorCount);
    for (uint32_t i = 0; from && to && i < copy->descriptorCount; i++) {
        to[i].view = from[i].view;
    }
}

void layer_UpdateDescriptorSets(VkDevice handle, uint32_t write_count,
                                const VkWriteDescriptorSet *writes, uint32_t copy_count,
                                const VkCopyDescriptorSet *copies) {
    layer_device *device = device_of(handle);
    device->next.UpdateDescriptorSets(handle, write_count, writes, copy_count, copies);
    lock(device);
    for (uint32_t i = 0; i < write_count; i++) {
        note_write(device, &writes[i]);
    }
    for (uint32_t i = 0; i < copy_count; i++) {
        note_copy(device, &copies[i]);
    }
    unlock(device);
}
