#include "graph_pipelines.h"

#include <inttypes.h>
#include <time.h>

#include "layer_facts.h"
#include "lending.h"
#include "programs.h"

enum { HEADER_WORDS = 5, OP_CAPABILITY = 0x20011, CAPABILITY_GRAPH = 4191 };

typedef struct graph_module {
    keyed key; /* Its own address, unless Arm's graph layer has the module too. */
    size_t size;
    uint32_t code[];
} graph_module;

static bool is_graph(const VkShaderModuleCreateInfo *info) {
    const size_t count = info->codeSize / sizeof(uint32_t);
    for (size_t i = HEADER_WORDS; i + 1 < count && info->pCode[i] == OP_CAPABILITY; i += 2) {
        if (info->pCode[i + 1] == CAPABILITY_GRAPH) {
            return true;
        }
    }
    return false;
}

VkResult layer_CreateShaderModule(VkDevice handle, const VkShaderModuleCreateInfo *info,
                                  const VkAllocationCallbacks *allocator, VkShaderModule *made) {
    layer_device *device = device_of(handle);
    if (!is_graph(info)) {
        return device->next.CreateShaderModule(handle, info, allocator, made);
    }
    graph_module *module = malloc(sizeof *module + info->codeSize);
    if (!module) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    module->size = info->codeSize;
    memcpy(module->code, info->pCode, info->codeSize);
    if (!device->has_graphs_beneath ||
        device->next.CreateShaderModule(handle, info, allocator, made) != VK_SUCCESS) {
        *made = (VkShaderModule)module;
    }
    keep(device, &device->modules, *made, &module->key);
    return VK_SUCCESS;
}

void layer_DestroyShaderModule(VkDevice handle, VkShaderModule destroyed,
                               const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    graph_module *module = forget(device, &device->modules, destroyed);
    if ((VkShaderModule)module != destroyed) {
        device->next.DestroyShaderModule(handle, destroyed, allocator);
    }
    free(module);
}

static tosaspv_status gather(layer_device *device, graph_request *request) {
    const void *chain = request->info->pNext;
    request->source = CHAINED(chain, DATA_GRAPH_PIPELINE_SHADER_MODULE_CREATE_INFO_ARM);
    if (!request->source) {
        return lacking("it has no module of TOSA, as optical flow has none", "");
    }
    const graph_module *module = look_up(device, &device->modules, request->source->module);
    const VkShaderModuleCreateInfo *given = CHAINED(chain, SHADER_MODULE_CREATE_INFO);
    if (!module && (request->source->module || !given)) {
        return failure(TOSASPV_MISUSE, "its module does not declare the capability GraphARM", "");
    }
    request->code = module ? module->code : given->pCode;
    request->code_bytes = module ? module->size : given->codeSize;
    return success();
}

/* The compiler names each tensor for where it is bound. */
static tosaspv_status find_ports(const VkDataGraphPipelineCreateInfoARM *info,
                                 graph_pipeline *graph) {
    const tosaspv_model *model = &graph->file.model;
    graph->input_count = model->input_count;
    graph->port_count = model->input_count + model->output_count;
    ALLOCATE(graph->ports, graph_port, graph->port_count);
    for (uint32_t i = 0; i < graph->port_count; i++) {
        const tosaspv_tensor *tensor =
            i < model->input_count ? &model->inputs[i] : &model->outputs[i - model->input_count];
        for (uint32_t r = 0; r < info->resourceInfoCount; r++) {
            const VkDataGraphPipelineResourceInfoARM *at = &info->pResourceInfos[r];
            char name[128];
            snprintf(name, sizeof name, PORT_NAME, i, at->descriptorSet, at->binding,
                     at->arrayElement);
            if (strcmp(name, tensor->name) == 0) {
                graph->ports[i] =
                    (graph_port){tensor, at->descriptorSet, at->binding, at->arrayElement};
            }
        }
        if (!graph->ports[i].tensor) {
            return lacking("the program has a tensor that the pipeline lacks", tensor->name);
        }
    }
    return success();
}

static tosaspv_status start(const layer_device *device, VkPipelineCache cache,
                            const VkDataGraphPipelineCreateInfoARM *info,
                            const tosaspv_route *route, graph_pipeline *graph) {
    TRY(find_ports(info, graph));
    const tosaspv_create_info create = {.model = &graph->file.model,
                                        .route = route,
                                        .gpu = device->gpu,
                                        .device = device->handle,
                                        .pipeline_cache = cache,
                                        .weights = graph->file.weights,
                                        .weights_bytes = graph->file.weights_bytes,
                                        .frame_count = 1};
    TRY(tosaspv_create(&create, &graph->lender));
    graph->program = graph->lender->program;
    if (!graph->program->compute->preparation_count) {
        release_scratch(graph->lender);
    }
    return success();
}

bool release_pipeline(void *entry, void *device) {
    graph_pipeline *graph = entry;
    if (--graph->holders == 0) {
        release_upload(device, &graph->upload);
        pthread_mutex_destroy(&graph->upload.lock);
        tosaspv_destroy(graph->lender);
        tosaspv_unload(&graph->file);
        free(graph->ports);
        free(graph);
    }
    return true;
}

static VkResult build(layer_device *device, VkPipelineCache cache, graph_request *request,
                      found_program *found, graph_pipeline **made) {
    VkResult result = explained(gather(device, request), found);
    result = result == VK_SUCCESS ? find_program(device, request, found) : result;
    graph_pipeline *graph = result == VK_SUCCESS ? calloc(1, sizeof *graph) : NULL;
    if (!graph) {
        return result == VK_SUCCESS ? VK_ERROR_OUT_OF_HOST_MEMORY : result;
    }
    graph->holders = 1;
    pthread_mutex_init(&graph->upload.lock, NULL);
    graph->file = found->file;
    found->file = (tosaspv_file){0};
    result = explained(start(device, cache, request->info, found->route, graph), found);
    if (result == VK_SUCCESS) {
        *made = graph;
    } else {
        release_pipeline(graph, device);
    }
    return result;
}

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((uint64_t)now.tv_sec * 1000000000U) + (uint64_t)now.tv_nsec;
}

static uint64_t sum_of(const uint64_t *sizes, uint32_t count) {
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        sum += sizes[i];
    }
    return sum;
}

static void describe(graph_pipeline *graph, const graph_request *request, bool was_stored,
                     uint64_t duration) {
    const tosaspv_route *route = tosaspv_route_of(graph->lender, NULL);
    const tosaspv_program *program = graph->program;
    const uint32_t kernels = program->compute->dispatch_count - program->compute->preparation_count;
    const uint64_t constants = sum_of(program->constant_sizes, program->constant_buffer_count);
    const char *origin = was_stored ? "stored" : "compiled";
    snprintf(graph->log, sizeof graph->log,
             "tosaspv runs this graph on its %s kernels. The program was %s.", route->name, origin);
    report((VkPipeline)graph, "made\t%s\t%" PRIu64 "\t%u\t%" PRIu64 "\t%s", origin, duration,
           kernels, constants, request->source->pName ? request->source->pName : "");
    const VkPipelineCreationFeedbackCreateInfo *feedback =
        CHAINED(request->info->pNext, PIPELINE_CREATION_FEEDBACK_CREATE_INFO);
    if (feedback) {
        *feedback->pPipelineCreationFeedback =
            (VkPipelineCreationFeedback){VK_PIPELINE_CREATION_FEEDBACK_VALID_BIT, duration};
    }
}

static bool can_hand_down(layer_device *device, const graph_request *request, VkResult result) {
    const char *lenient = getenv(LENIENT_VARIABLE);
    const bool is_excused = result == TOSASPV_MISUSE && lenient && strcmp(lenient, "1") == 0;
    VkShaderModule module = request->source ? request->source->module : VK_NULL_HANDLE;
    const bool is_only_ours = module && look_up(device, &device->modules, module) == (void *)module;
    const bool is_beyond_us = result == TOSASPV_UNSUPPORTED || result == TOSASPV_BAD_KERNEL;
    return (is_beyond_us || is_excused) && device->has_graphs_beneath && !is_only_ours;
}

static VkResult create_one(layer_device *device, VkPipelineCache cache,
                           const VkDataGraphPipelineCreateInfoARM *info,
                           const VkAllocationCallbacks *allocator, VkPipeline *made) {
    const uint64_t started = nanoseconds();
    graph_request request = {.info = info};
    found_program found = {0};
    graph_pipeline *graph = NULL;
    VkResult result = build(device, cache, &request, &found, &graph);
    release_program(&found);
    if (result == TOSASPV_BAD_KERNEL) { /* Lower plans are compiled only for a driver that fails. */
        say(device, WARNING_MESSAGE, "%s; lower plans are tried", found.problem);
        request.wants_ladder = true;
        found.was_stored = false;
        result = build(device, cache, &request, &found, &graph);
        release_program(&found);
    }
    if (graph) {
        describe(graph, &request, found.was_stored, nanoseconds() - started);
        *made = (VkPipeline)graph;
        keep(device, &device->pipelines, graph, &graph->key);
    } else if (can_hand_down(device, &request, result)) {
        say(device, WARNING_MESSAGE, "a pipeline goes to Arm's graph layer: %s", found.problem);
        result = device->next.CreateDataGraphPipelinesARM(device->handle, VK_NULL_HANDLE, cache, 1,
                                                          info, allocator, made);
        report(*made, "%s\t%" PRIu64 "\t%s", result == VK_SUCCESS ? "passed" : "refused",
               nanoseconds() - started, found.problem);
    } else if (result != VK_PIPELINE_COMPILE_REQUIRED) {
        lock(device);
        memcpy(device->last_failure, found.problem, MESSAGE_BYTES);
        unlock(device);
        say(device, ERROR_MESSAGE, "a pipeline cannot be made: %s", found.problem);
        report(NULL, "refused\t%" PRIu64 "\t%s", nanoseconds() - started, found.problem);
    }
    *made = result == VK_SUCCESS ? *made : VK_NULL_HANDLE;
    return result;
}

VkResult layer_CreateDataGraphPipelinesARM(VkDevice handle, VkDeferredOperationKHR deferred,
                                           VkPipelineCache cache, uint32_t count,
                                           const VkDataGraphPipelineCreateInfoARM *infos,
                                           const VkAllocationCallbacks *allocator,
                                           VkPipeline *made) {
    (void)deferred; /* VK_ARM_data_graph allows none yet. */
    layer_device *device = device_of(handle);
    VkResult worst = VK_SUCCESS;
    memset((void *)made, 0, count * sizeof(VkPipeline));
    for (uint32_t i = 0; i < count; i++) {
        const VkResult result = create_one(device, cache, &infos[i], allocator, &made[i]);
        if (result != VK_SUCCESS) {
            worst = worst < 0 ? worst : result;
            if (infos[i].flags & VK_PIPELINE_CREATE_2_EARLY_RETURN_ON_FAILURE_BIT) {
                break;
            }
        }
    }
    return worst;
}

void layer_DestroyPipeline(VkDevice handle, VkPipeline destroyed,
                           const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    report(destroyed, "destroyed");
    lock(device);
    graph_pipeline *graph = map_take(&device->pipelines, destroyed);
    const bool was_ours = graph && release_pipeline(graph, device);
    unlock(device);
    if (!was_ours) {
        device->next.DestroyPipeline(handle, destroyed, allocator);
    }
}
