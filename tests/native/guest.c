/* An application with two models: guest ROUTE first.weights second.weights

   `first` gives twice its input plus one. `second` keeps a running total as a state. The program
   makes each Vulkan call of creation fail in turn, and then runs both models, two frames at once. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "first_model.h"
#include "host.h"
#include "second_model.h"

enum { FRAMES = 2, COUNT = 6, SLOT = 256 };

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)
#define SUCCEEDS(call) EXPECT(host_succeeded(call))
#define IS_MISUSE(call) EXPECT((call).result == TOSASPV_MISUSE)

static int calls;
static int failing_call;

/* Every call that can fail takes at most seven integers or pointers, which the 64-bit calling
   conventions pass alike. So one signature serves, and each function needs only a slot. */
typedef VkResult(VKAPI_PTR *fallible)(void *, void *, void *, void *, void *, void *, void *);
enum { SLOTS = 20 };
static fallible originals[SLOTS];
static const char *names[SLOTS];

#define WRAP(slot)                                                                                 \
    static VkResult VKAPI_CALL wrap_##slot(void *a, void *b, void *c, void *d, void *e, void *f,   \
                                           void *g) {                                              \
        return ++calls == failing_call ? VK_ERROR_OUT_OF_HOST_MEMORY                               \
                                       : originals[slot](a, b, c, d, e, f, g);                     \
    }
#define EACH_SLOT(X)                                                                               \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)    \
    X(17) X(18) X(19)
#define LIST(slot) wrap_##slot,
EACH_SLOT(WRAP)
static const fallible wrappers[] = {EACH_SLOT(LIST)};

static bool can_fail(const char *name) {
    const char *starts[] = {"vkCreate", "vkAllocate", "vkBind", "vkMap",
                            "vkGetDataGraphPipelineSessionBindPoint"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        if (strncmp(name, starts[i], strlen(starts[i])) == 0) {
            return true;
        }
    }
    return false;
}

static PFN_vkVoidFunction VKAPI_CALL device_function(VkDevice device, const char *name) {
    const PFN_vkVoidFunction original = vkGetDeviceProcAddr(device, name);
    if (!original || !can_fail(name)) {
        return original;
    }
    int slot = 0;
    while (names[slot] && strcmp(names[slot], name) != 0) {
        EXPECT(++slot < SLOTS);
    }
    names[slot] = name;
    originals[slot] = (fallible)original;
    return (PFN_vkVoidFunction)wrappers[slot];
}

static PFN_vkVoidFunction VKAPI_CALL instance_function(VkInstance instance, const char *name) {
    return strcmp(name, "vkGetDeviceProcAddr") == 0 ? (PFN_vkVoidFunction)device_function
                                                    : vkGetInstanceProcAddr(instance, name);
}

static tosaspv_session *create_after_each_failure(host *app, const tosaspv_model *model,
                                                  const char *weights, VkPipelineCache cache) {
    tosaspv_create_info info;
    memset(&info, 0, sizeof info);
    info.model = model;
    info.gpu = app->gpu;
    info.gpu.get_instance_proc_addr = instance_function;
    info.device = app->device;
    info.pipeline_cache = cache;
    info.frame_count = FRAMES;
    char *bytes = host_read_file(weights, &info.weights_bytes);
    info.weights = bytes;
    SUCCEEDS(tosaspv_choose(model, &app->gpu, app->route->name, &info.route));
    tosaspv_session *session = NULL;
    for (failing_call = 1; !session; failing_call++) {
        calls = 0;
        const tosaspv_status status = tosaspv_create(&info, &session);
        EXPECT(session ? calls < failing_call : status.result == VK_ERROR_OUT_OF_HOST_MEMORY);
        EXPECT(session || strncmp(status.subject, "vk", 2) == 0);
    }
    printf("%d calls failed in turn\n", calls);
    failing_call = 0;
    free(bytes);
    return session;
}

static void enable_beside_the_applications_own(const tosaspv_route *route) {
    VkPhysicalDeviceVulkan12Features own;
    memset(&own, 0, sizeof own);
    own.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    own.timelineSemaphore = VK_TRUE;
    const char *swapchain = "VK_KHR_swapchain";
    VkDeviceCreateInfo info;
    memset(&info, 0, sizeof info);
    info.pNext = &own;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &swapchain;
    tosaspv_additions additions[2];
    SUCCEEDS(tosaspv_enable(route, &info, &additions[0]));
    SUCCEEDS(tosaspv_enable(route, &info, &additions[1]));
    EXPECT(info.enabledExtensionCount == 1 + route->extension_count);
    EXPECT(strcmp(info.ppEnabledExtensionNames[0], swapchain) == 0 && own.timelineSemaphore);
    EXPECT(own.vulkanMemoryModel || strcmp(route->name, "graph") != 0);
    for (const VkBaseInStructure *each = (const VkBaseInStructure *)info.pNext; each;
         each = each->pNext) {
        EXPECT(each->sType != own.sType || (const void *)each == &own);
    }
}

/* All the tensors are slots of one buffer. */
enum { INPUT = 0, MIDDLE = FRAMES, TOTAL = 2 * FRAMES, STATE = 3 * FRAMES, END = STATE + 1 };

static tosaspv_range range_at(const host_buffer *buffer, int slot) {
    const tosaspv_range range = {buffer->buffer, (VkDeviceSize)slot * SLOT};
    return range;
}

static int32_t *elements_at(const host_buffer *buffer, int slot) {
    return (int32_t *)((char *)buffer->mapped + ((size_t)slot * SLOT));
}

static void run_frames(host *app, tosaspv_session *first, tosaspv_session *second) {
    const host_buffer *buffer = host_create_buffer(app, (VkDeviceSize)END * SLOT, true);
    VkCommandBuffer commands[] = {host_begin(app), host_begin(app), host_begin(app)};
    EXPECT(buffer && commands[0] && commands[1] && commands[2]);
    IS_MISUSE(tosaspv_record(first, 0, commands[0]));
    SUCCEEDS(tosaspv_record_upload(first, commands[0]));
    SUCCEEDS(tosaspv_record_upload(second, commands[0]));
    const int calls_to_create = calls;
    for (int frame = 0; frame < FRAMES; frame++) {
        const tosaspv_range input = range_at(buffer, INPUT + frame);
        const tosaspv_range middle = range_at(buffer, MIDDLE + frame);
        const tosaspv_range total = range_at(buffer, TOTAL + frame);
        const tosaspv_range misaligned = {buffer->buffer, 4};
        IS_MISUSE(tosaspv_bind(first, FRAMES, &input, &middle));
        IS_MISUSE(tosaspv_bind(first, frame, &misaligned, &middle));
        SUCCEEDS(tosaspv_bind(first, frame, &input, &middle));
        SUCCEEDS(tosaspv_bind(second, frame, &middle, &total));
        SUCCEEDS(tosaspv_record(first, frame, commands[frame]));
        SUCCEEDS(tosaspv_record(second, frame, commands[frame]));
        for (int i = 0; i < COUNT; i++) {
            elements_at(buffer, INPUT + frame)[i] = (10 * frame) + i;
        }
    }
    IS_MISUSE(tosaspv_record_read_state(second, 1, range_at(buffer, STATE), commands[1]));
    SUCCEEDS(tosaspv_record_read_state(second, 0, range_at(buffer, STATE), commands[1]));
    EXPECT(host_end(commands[0]) && host_end(commands[1]) && host_run(app, commands, FRAMES));
    tosaspv_finish_upload(first);
    IS_MISUSE(tosaspv_record_upload(first, commands[2]));
    for (int i = 0; i < COUNT; i++) {
        EXPECT(elements_at(buffer, TOTAL)[i] == -((2 * i) + 1));
        EXPECT(elements_at(buffer, TOTAL + 1)[i] == -((4 * i) + 22));
        EXPECT(elements_at(buffer, STATE)[i] == (4 * i) + 22);
    }

    tosaspv_record_reset_states(second, commands[2]);
    SUCCEEDS(tosaspv_record(second, 1, commands[2]));
    SUCCEEDS(tosaspv_record_write_state(second, 0, range_at(buffer, INPUT), commands[2]));
    SUCCEEDS(tosaspv_record(second, 0, commands[2]));
    EXPECT(host_end(commands[2]) && host_run(app, &commands[2], 1));
    for (int i = 0; i < COUNT; i++) {
        EXPECT(elements_at(buffer, TOTAL + 1)[i] == -((2 * i) + 21));
        EXPECT(elements_at(buffer, TOTAL)[i] == -((3 * i) + 1));
    }
    EXPECT(calls == calls_to_create);
}

int main(int count, char **words) {
    host app;
    memset(&app, 0, sizeof app);
    EXPECT(count == 4 && host_open(&app, &first_model, NULL, words[1]));
    enable_beside_the_applications_own(app.route);
    const VkPipelineCacheCreateInfo empty = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, NULL, 0,
                                             0, NULL};
    VkPipelineCache cache = VK_NULL_HANDLE;
    EXPECT(vkCreatePipelineCache(app.device, &empty, NULL, &cache) == VK_SUCCESS);
    tosaspv_session *first = create_after_each_failure(&app, &first_model, words[2], cache);
    tosaspv_session *second = create_after_each_failure(&app, &second_model, words[3], cache);
    run_frames(&app, first, second);
    tosaspv_destroy(first);
    tosaspv_destroy(second);
    vkDestroyPipelineCache(app.device, cache, NULL);
    host_close(&app);
    return EXIT_SUCCESS;
}
