#include "commands.h"

typedef struct known_pool {
    keyed key;
    uint32_t family;
} known_pool;

recording *recording_of(layer_device *device, VkCommandBuffer commands) {
    return look_up(device, &device->recordings, commands);
}

void add_use(recording *state, tensor_use use) {
    if (state->use_count == state->use_room) {
        const size_t room = (2 * state->use_room) + 8;
        tensor_use *uses = realloc(state->uses, room * sizeof *uses);
        if (!uses) {
            state->failure = VK_ERROR_OUT_OF_HOST_MEMORY;
            return;
        }
        state->uses = uses;
        state->use_room = room;
    }
    state->uses[state->use_count++] = use;
}

bool release_recording(void *entry, void *unused) {
    (void)unused;
    recording *state = entry;
    if (state) {
        forget_compute_state(state);
        free(state->uses);
        free(state);
    }
    return true;
}

VkResult layer_CreateCommandPool(VkDevice handle, const VkCommandPoolCreateInfo *info,
                                 const VkAllocationCallbacks *allocator, VkCommandPool *made) {
    layer_device *device = device_of(handle);
    known_pool *pool = calloc(1, sizeof *pool);
    const VkResult result = pool ? device->next.CreateCommandPool(handle, info, allocator, made)
                                 : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result == VK_SUCCESS) {
        pool->family = info->queueFamilyIndex;
        keep(device, &device->command_pools, *made, &pool->key);
    } else {
        free(pool);
    }
    return result;
}

static bool release_if_from(void *state, void *pool) {
    return ((recording *)state)->pool == pool && release_recording(state, NULL);
}

void layer_DestroyCommandPool(VkDevice handle, VkCommandPool pool,
                              const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    lock(device);
    free(map_take(&device->command_pools, pool));
    map_visit(&device->recordings, release_if_from, pool);
    unlock(device);
    device->next.DestroyCommandPool(handle, pool, allocator);
}

VkResult layer_AllocateCommandBuffers(VkDevice handle, const VkCommandBufferAllocateInfo *info,
                                      VkCommandBuffer *made) {
    layer_device *device = device_of(handle);
    const known_pool *pool = look_up(device, &device->command_pools, info->commandPool);
    const VkResult result = device->next.AllocateCommandBuffers(handle, info, made);
    for (uint32_t i = 0; result == VK_SUCCESS && i < info->commandBufferCount; i++) {
        recording *state = calloc(1, sizeof *state);
        if (!state) {
            layer_FreeCommandBuffers(handle, info->commandPool, info->commandBufferCount, made);
            memset((void *)made, 0, info->commandBufferCount * sizeof(VkCommandBuffer));
            return VK_ERROR_OUT_OF_HOST_MEMORY;
        }
        state->pool = info->commandPool;
        state->family = pool->family;
        keep(device, &device->recordings, made[i], &state->key);
    }
    return result;
}

void layer_FreeCommandBuffers(VkDevice handle, VkCommandPool pool, uint32_t count,
                              const VkCommandBuffer *freed) {
    layer_device *device = device_of(handle);
    for (uint32_t i = 0; i < count; i++) {
        release_recording(forget(device, &device->recordings, freed[i]), NULL);
    }
    device->next.FreeCommandBuffers(handle, pool, count, freed);
}

VkResult layer_BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
    layer_device *device = device_of(commands);
    recording *state = recording_of(device, commands);
    forget_compute_state(state);
    memset((void *)state->graph_sets, 0, sizeof state->graph_sets);
    state->failure = VK_SUCCESS;
    state->use_count = 0;
    return device->next.BeginCommandBuffer(commands, info);
}

VkResult layer_EndCommandBuffer(VkCommandBuffer commands) {
    layer_device *device = device_of(commands);
    const VkResult result = device->next.EndCommandBuffer(commands);
    return result == VK_SUCCESS ? recording_of(device, commands)->failure : result;
}

void layer_CmdExecuteCommands(VkCommandBuffer commands, uint32_t count,
                              const VkCommandBuffer *secondaries) {
    layer_device *device = device_of(commands);
    recording *state = recording_of(device, commands);
    for (uint32_t i = 0; i < count; i++) {
        const recording *secondary = recording_of(device, secondaries[i]);
        for (size_t use = 0; use < secondary->use_count; use++) {
            add_use(state, secondary->uses[use]);
        }
    }
    forget_compute_state(state); /* Vulkan leaves it undefined. */
    device->next.CmdExecuteCommands(commands, count, secondaries);
}
