/* The least that an application does for a model: a device, a session, buffers and commands.
   Each function prints why it failed. */

#ifndef HOST_H
#define HOST_H

#include <stdbool.h>

#include <vulkan/vulkan.h>

#include "tosaspv.h"

typedef struct host_buffer {
    VkBuffer buffer;
    VkDeviceMemory memory;
    void *mapped;
    struct host_buffer *next;
} host_buffer;

/* Starts as zeros. */
typedef struct host {
    tosaspv_gpu gpu;
    const tosaspv_route *route;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    tosaspv_session *session;
    host_buffer *buffers;
} host;

bool host_fail(const char *subject, const char *problem);
bool host_succeeded(tosaspv_status status);

/* A whole file, to be freed. */
char *host_read_file(const char *path, size_t *size);

/* `device` is a number or a part of a name, and `route` is as for `tosaspv_choose`. Either may be
   NULL. It prints the device and the route that it takes. */
bool host_open(host *self, const tosaspv_model *model, const char *device, const char *route);

/* Creates `self->session`, and uploads its weights. */
bool host_load(host *self, const tosaspv_model *model, const char *weights, uint32_t frame_count);

/* A buffer that a model can bind, in memory that is the device's own or else mapped. */
host_buffer *host_create_buffer(host *self, VkDeviceSize size, bool is_mapped);

/* VK_NULL_HANDLE on failure. */
VkCommandBuffer host_begin(host *self);
bool host_end(VkCommandBuffer commands);

/* Submits each on its own, and waits for them all. */
bool host_run(host *self, const VkCommandBuffer *commands, uint32_t count);

void host_close(host *self);

#endif
