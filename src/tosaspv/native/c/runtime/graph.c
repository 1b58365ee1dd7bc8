#include "graph.h"

#include "support.h"

enum { MOST_BIND_POINTS = 16 };

static VkTensorDescriptionARM describe(const context *on, const tosaspv_graph_tensor *tensor) {
    STRUCTURE(VkTensorDescriptionARM, description, TENSOR_DESCRIPTION_ARM);
    description.tiling = VK_TENSOR_TILING_LINEAR_ARM;
    description.format = tosaspv_graph_format(tensor, &on->gpu);
    description.dimensionCount = tensor->rank;
    description.pDimensions = tensor->shape;
    description.usage = VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM;
    return description;
}

/* What it needs of its memory is added to `all`. */
static tosaspv_status create_tensor(const context *on, graph_work *work, uint32_t binding,
                                    VkMemoryRequirements *all) {
    const tosaspv_graph_binding *wanted = &work->tables->bindings[binding];
    bound_tensor *bound = &work->tensors[binding];
    bound->description = describe(on, &wanted->tensor);
    STRUCTURE(VkTensorCreateInfoARM, info, TENSOR_CREATE_INFO_ARM);
    info.pDescription = &bound->description;
    CREATE(on, TensorARM, &info, bound->tensor);

    STRUCTURE(VkTensorMemoryRequirementsInfoARM, question, TENSOR_MEMORY_REQUIREMENTS_INFO_ARM);
    question.tensor = bound->tensor;
    STRUCTURE(VkMemoryRequirements2, needs, MEMORY_REQUIREMENTS_2);
    on->vk.GetTensorMemoryRequirementsARM(on->device, &question, &needs);
    const VkDeviceSize size = needs.memoryRequirements.size;
    all->size = size > all->size ? size : all->size;
    all->memoryTypeBits &= needs.memoryRequirements.memoryTypeBits;
    return success();
}

static tosaspv_status bind_tensor(const context *on, const memory *held, graph_work *work,
                                  uint32_t binding) {
    const tosaspv_graph_binding *wanted = &work->tables->bindings[binding];
    bound_tensor *bound = &work->tensors[binding];
    STRUCTURE(VkBindTensorMemoryInfoARM, shared, BIND_TENSOR_MEMORY_INFO_ARM);
    shared.tensor = bound->tensor;
    shared.memory = held->own[held->first_of_kind[wanted->kind] + wanted->buffer].memory;
    CALL(on, BindTensorMemoryARM, 1, &shared);

    STRUCTURE(VkTensorViewCreateInfoARM, view, TENSOR_VIEW_CREATE_INFO_ARM);
    view.tensor = bound->tensor;
    view.format = bound->description.format;
    CREATE(on, TensorViewARM, &view, bound->view);
    STRUCTURE(VkWriteDescriptorSetTensorARM, views, WRITE_DESCRIPTOR_SET_TENSOR_ARM);
    views.tensorViewCount = 1;
    views.pTensorViews = &bound->view;
    STRUCTURE(VkWriteDescriptorSet, write, WRITE_DESCRIPTOR_SET);
    write.pNext = &views;
    write.dstSet = work->set;
    write.dstBinding = binding;
    write.descriptorCount = 1;
    write.descriptorType = VK_DESCRIPTOR_TYPE_TENSOR_ARM;
    on->vk.UpdateDescriptorSets(on->device, 1, &write, 0, NULL);
    return success();
}

/* The arrays that describing a pipeline takes. */
typedef struct pipeline_parts {
    VkDataGraphPipelineResourceInfoARM *resources;
    VkDataGraphPipelineConstantARM *constants;
    VkTensorDescriptionARM *descriptions;
    VkShaderModule module;
} pipeline_parts;

static tosaspv_status create_pipeline(const context *on, graph_work *work, pipeline_parts *parts) {
    const tosaspv_graph *graph = work->tables;
    ALLOCATE(parts->resources, VkDataGraphPipelineResourceInfoARM, graph->binding_count);
    ALLOCATE(parts->constants, VkDataGraphPipelineConstantARM, graph->constant_count);
    ALLOCATE(parts->descriptions, VkTensorDescriptionARM, graph->constant_count);
    TRY(tosaspv_create_module(on, graph->code, &parts->module));
    for (uint32_t i = 0; i < graph->binding_count; i++) {
        parts->resources[i].sType = VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_RESOURCE_INFO_ARM;
        parts->resources[i].pNext = &work->tensors[i].description;
        parts->resources[i].binding = i;
    }
    for (uint32_t i = 0; i < graph->constant_count; i++) {
        parts->descriptions[i] = describe(on, &graph->constants[i].tensor);
        parts->constants[i].sType = VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_CONSTANT_ARM;
        parts->constants[i].pNext = &parts->descriptions[i];
        parts->constants[i].id = graph->constants[i].id;
        parts->constants[i].pConstantData = data_of(on, graph->constants[i].data);
    }
    STRUCTURE(VkDataGraphPipelineShaderModuleCreateInfoARM, source,
              DATA_GRAPH_PIPELINE_SHADER_MODULE_CREATE_INFO_ARM);
    source.module = parts->module;
    source.pName = graph->entry_point;
    source.constantCount = graph->constant_count;
    source.pConstants = parts->constants;
    STRUCTURE(VkDataGraphPipelineCreateInfoARM, info, DATA_GRAPH_PIPELINE_CREATE_INFO_ARM);
    info.pNext = &source;
    info.layout = work->compiled.layout;
    info.resourceInfoCount = graph->binding_count;
    info.pResourceInfos = parts->resources;
    const VkResult result =
        on->vk.CreateDataGraphPipelinesARM(on->device, VK_NULL_HANDLE, on->pipeline_cache, 1, &info,
                                           on->allocator, &work->compiled.handle);
    return tosaspv_compiled(result, "vkCreateDataGraphPipelinesARM", "the graph", &work->compiled);
}

static tosaspv_status bind_memory(const context *on, graph_work *work,
                                  const VkDataGraphPipelineSessionBindPointRequirementARM *point,
                                  uint32_t object) {
    if (point->bindPointType != VK_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_TYPE_MEMORY_ARM) {
        return lacking("the driver asks for a bind point that is not memory", "");
    }
    STRUCTURE(VkDataGraphPipelineSessionMemoryRequirementsInfoARM, question,
              DATA_GRAPH_PIPELINE_SESSION_MEMORY_REQUIREMENTS_INFO_ARM);
    question.session = work->session;
    question.bindPoint = point->bindPoint;
    question.objectIndex = object;
    STRUCTURE(VkMemoryRequirements2, needs, MEMORY_REQUIREMENTS_2);
    on->vk.GetDataGraphPipelineSessionMemoryRequirementsARM(on->device, &question, &needs);
    VkDeviceMemory *allocation = &work->allocations[work->allocation_count++];
    TRY(tosaspv_allocate(on, needs.memoryRequirements, false, allocation));
    STRUCTURE(VkBindDataGraphPipelineSessionMemoryInfoARM, binding,
              BIND_DATA_GRAPH_PIPELINE_SESSION_MEMORY_INFO_ARM);
    binding.session = work->session;
    binding.bindPoint = point->bindPoint;
    binding.objectIndex = object;
    binding.memory = *allocation;
    CALL(on, BindDataGraphPipelineSessionMemoryARM, 1, &binding);
    return success();
}

static tosaspv_status create_session(const context *on, graph_work *work) {
    STRUCTURE(VkDataGraphPipelineSessionCreateInfoARM, info,
              DATA_GRAPH_PIPELINE_SESSION_CREATE_INFO_ARM);
    info.dataGraphPipeline = work->compiled.handle;
    CREATE(on, DataGraphPipelineSessionARM, &info, work->session);

    STRUCTURE(VkDataGraphPipelineSessionBindPointRequirementsInfoARM, question,
              DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENTS_INFO_ARM);
    question.session = work->session;
    VkDataGraphPipelineSessionBindPointRequirementARM points[MOST_BIND_POINTS];
    uint32_t count = 0;
    CALL(on, GetDataGraphPipelineSessionBindPointRequirementsARM, &question, &count, NULL);
    if (count > MOST_BIND_POINTS) {
        return lacking("the driver asks for too many bind points", "");
    }
    memset(points, 0, sizeof points);
    for (uint32_t i = 0; i < count; i++) {
        points[i].sType = VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENT_ARM;
    }
    CALL(on, GetDataGraphPipelineSessionBindPointRequirementsARM, &question, &count, points);
    uint32_t objects = 0;
    for (uint32_t i = 0; i < count; i++) {
        objects += points[i].numObjects;
    }
    ALLOCATE(work->allocations, VkDeviceMemory, objects);
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t object = 0; object < points[i].numObjects; object++) {
            TRY(bind_memory(on, work, &points[i], object));
        }
    }
    return success();
}

static tosaspv_status create_set(const context *on, graph_work *work) {
    const uint32_t bindings = work->tables->binding_count;
    ALLOCATE(work->tensors, bound_tensor, bindings);
    TRY(tosaspv_create_layouts(on, VK_DESCRIPTOR_TYPE_TENSOR_ARM, bindings, &work->compiled));
    TRY(tosaspv_create_pool(on, VK_DESCRIPTOR_TYPE_TENSOR_ARM, 1, bindings, &work->pool));
    return tosaspv_allocate_set(on, work->pool, &work->compiled, &work->set);
}

/* One binding's buffer, and the tensor in it of each variant. */
static tosaspv_status share_buffer(const context *on, memory *held, graph_work *works,
                                   uint32_t count, uint32_t binding) {
    const tosaspv_graph_binding *wanted = &held->program->graphs->bindings[binding];
    VkMemoryRequirements needs = {0, 0, UINT32_MAX};
    for (uint32_t i = 0; i < count; i++) {
        TRY(create_tensor(on, &works[i], binding, &needs));
    }
    TRY(tosaspv_create_buffer(on, held, wanted->kind, wanted->buffer, &needs));
    for (uint32_t i = 0; i < count; i++) {
        TRY(bind_tensor(on, held, &works[i], binding));
    }
    return success();
}

static tosaspv_status compile(const context *on, graph_work *work) {
    pipeline_parts parts = {NULL, NULL, NULL, VK_NULL_HANDLE};
    const tosaspv_status status = create_pipeline(on, work, &parts);
    RELEASE(on, DestroyShaderModule, parts.module);
    free(parts.descriptions);
    free(parts.constants);
    free(parts.resources);
    TRY(status);
    return create_session(on, work);
}

tosaspv_status tosaspv_create_graphs(const context *on, memory *held, graph_work **works) {
    const tosaspv_program *program = held->program;
    const uint32_t count = program->graph_count;
    ALLOCATE(*works, graph_work, count);
    for (uint32_t i = 0; i < count; i++) {
        (*works)[i].tables = &program->graphs[i];
        TRY(create_set(on, &(*works)[i]));
    }
    for (uint32_t binding = 0; binding < program->graphs->binding_count; binding++) {
        TRY(share_buffer(on, held, *works, count, binding));
    }
    for (uint32_t i = 0; i < count; i++) {
        TRY(compile(on, &(*works)[i]));
    }
    return success();
}

static void release_graph(const context *on, graph_work *work) {
    RELEASE(on, DestroyDataGraphPipelineSessionARM, work->session);
    for (uint32_t i = 0; i < work->allocation_count; i++) {
        RELEASE(on, FreeMemory, work->allocations[i]);
    }
    RELEASE(on, DestroyDescriptorPool, work->pool);
    tosaspv_release_pipeline(on, &work->compiled);
    for (uint32_t i = 0; work->tensors && i < work->tables->binding_count; i++) {
        RELEASE(on, DestroyTensorViewARM, work->tensors[i].view);
        RELEASE(on, DestroyTensorARM, work->tensors[i].tensor);
    }
    free((void *)work->allocations);
    free(work->tensors);
}

void tosaspv_release_graphs(const context *on, const tosaspv_program *program, graph_work *works) {
    for (uint32_t i = 0; works && i < program->graph_count; i++) {
        release_graph(on, &works[i]);
    }
    free(works);
}

void tosaspv_record_graph(const context *on, const graph_work *work, VkCommandBuffer commands) {
    const VkPipelineBindPoint point = VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM;
    on->vk.CmdBindPipeline(commands, point, work->compiled.handle);
    on->vk.CmdBindDescriptorSets(commands, point, work->compiled.layout, 0, 1, &work->set, 0, NULL);
    on->vk.CmdDispatchDataGraphARM(commands, work->session, NULL);
}
