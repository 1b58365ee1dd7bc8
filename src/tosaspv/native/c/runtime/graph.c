/* Running the TOSA module through VK_ARM_data_graph. A graph binds tensors, and no command copies a
   buffer to one. So each tensor is linear, and shares its memory with a buffer. */

#include "session.h"

enum { MOST_BIND_POINTS = 16 };

static VkTensorDescriptionARM describe(const tosaspv_session *session,
                                       const tosaspv_graph_tensor *tensor) {
    STRUCTURE(VkTensorDescriptionARM, description, TENSOR_DESCRIPTION_ARM);
    description.tiling = VK_TENSOR_TILING_LINEAR_ARM;
    description.format = tosaspv_graph_format(tensor, &session->info.gpu);
    description.dimensionCount = tensor->rank;
    description.pDimensions = tensor->shape;
    description.usage = VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM;
    return description;
}

static tosaspv_status create_tensor(tosaspv_session *session, uint32_t binding) {
    bound_tensor *bound = &session->tensors[binding];
    bound->description = describe(session, &session->plan->graph->bindings[binding]);
    STRUCTURE(VkTensorCreateInfoARM, info, TENSOR_CREATE_INFO_ARM);
    info.pDescription = &bound->description;
    CREATE(session, TensorARM, &info, bound->tensor);

    STRUCTURE(VkTensorMemoryRequirementsInfoARM, question, TENSOR_MEMORY_REQUIREMENTS_INFO_ARM);
    question.tensor = bound->tensor;
    STRUCTURE(VkMemoryRequirements2, needs, MEMORY_REQUIREMENTS_2);
    session->vk.GetTensorMemoryRequirementsARM(session->info.device, &question, &needs);
    TRY(tosaspv_create_buffer(session, binding, &needs.memoryRequirements));
    STRUCTURE(VkBindTensorMemoryInfoARM, memory, BIND_TENSOR_MEMORY_INFO_ARM);
    memory.tensor = bound->tensor;
    memory.memory = session->own[binding].memory;
    CALL(session, BindTensorMemoryARM, 1, &memory);

    STRUCTURE(VkTensorViewCreateInfoARM, view, TENSOR_VIEW_CREATE_INFO_ARM);
    view.tensor = bound->tensor;
    view.format = bound->description.format;
    CREATE(session, TensorViewARM, &view, bound->view);
    STRUCTURE(VkWriteDescriptorSetTensorARM, views, WRITE_DESCRIPTOR_SET_TENSOR_ARM);
    views.tensorViewCount = 1;
    views.pTensorViews = &bound->view;
    STRUCTURE(VkWriteDescriptorSet, write, WRITE_DESCRIPTOR_SET);
    write.pNext = &views;
    write.dstSet = session->sets[0];
    write.dstBinding = binding;
    write.descriptorCount = 1;
    write.descriptorType = VK_DESCRIPTOR_TYPE_TENSOR_ARM;
    session->vk.UpdateDescriptorSets(session->info.device, 1, &write, 0, NULL);
    return success();
}

/* The arrays that describing a pipeline takes. */
typedef struct pipeline_parts {
    VkDataGraphPipelineResourceInfoARM *resources;
    VkDataGraphPipelineConstantARM *constants;
    VkTensorDescriptionARM *descriptions;
    VkShaderModule module;
} pipeline_parts;

static tosaspv_status create_pipeline(tosaspv_session *session, pipeline_parts *parts) {
    const tosaspv_graph *graph = session->plan->graph;
    ALLOCATE(parts->resources, VkDataGraphPipelineResourceInfoARM, session->plan->buffer_count);
    ALLOCATE(parts->constants, VkDataGraphPipelineConstantARM, graph->constant_count);
    ALLOCATE(parts->descriptions, VkTensorDescriptionARM, graph->constant_count);
    TRY(tosaspv_create_module(session, graph->code, &parts->module));
    for (uint32_t i = 0; i < session->plan->buffer_count; i++) {
        parts->resources[i].sType = VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_RESOURCE_INFO_ARM;
        parts->resources[i].pNext = &session->tensors[i].description;
        parts->resources[i].binding = i;
    }
    for (uint32_t i = 0; i < graph->constant_count; i++) {
        parts->descriptions[i] = describe(session, &graph->constants[i].tensor);
        parts->constants[i].sType = VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_CONSTANT_ARM;
        parts->constants[i].pNext = &parts->descriptions[i];
        parts->constants[i].id = graph->constants[i].id;
        parts->constants[i].pConstantData = data_of(session, graph->constants[i].data);
    }
    STRUCTURE(VkDataGraphPipelineShaderModuleCreateInfoARM, source,
              DATA_GRAPH_PIPELINE_SHADER_MODULE_CREATE_INFO_ARM);
    source.module = parts->module;
    source.pName = graph->entry_point;
    source.constantCount = graph->constant_count;
    source.pConstants = parts->constants;
    STRUCTURE(VkDataGraphPipelineCreateInfoARM, info, DATA_GRAPH_PIPELINE_CREATE_INFO_ARM);
    info.pNext = &source;
    info.layout = session->programs->layout;
    info.resourceInfoCount = session->plan->buffer_count;
    info.pResourceInfos = parts->resources;
    CALL(session, CreateDataGraphPipelinesARM, VK_NULL_HANDLE, session->info.pipeline_cache, 1,
         &info, session->info.allocator, &session->programs->pipeline);
    return success();
}

static tosaspv_status bind_memory(tosaspv_session *session,
                                  const VkDataGraphPipelineSessionBindPointRequirementARM *point,
                                  uint32_t object) {
    if (point->bindPointType != VK_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_TYPE_MEMORY_ARM) {
        return lacking("the driver asks for a bind point that is not memory", "");
    }
    STRUCTURE(VkDataGraphPipelineSessionMemoryRequirementsInfoARM, question,
              DATA_GRAPH_PIPELINE_SESSION_MEMORY_REQUIREMENTS_INFO_ARM);
    question.session = session->graph_session;
    question.bindPoint = point->bindPoint;
    question.objectIndex = object;
    STRUCTURE(VkMemoryRequirements2, needs, MEMORY_REQUIREMENTS_2);
    session->vk.GetDataGraphPipelineSessionMemoryRequirementsARM(session->info.device, &question,
                                                                 &needs);
    VkDeviceMemory *memory = &session->graph_memory[session->graph_memory_count++];
    TRY(tosaspv_allocate(session, needs.memoryRequirements, false, memory));
    STRUCTURE(VkBindDataGraphPipelineSessionMemoryInfoARM, binding,
              BIND_DATA_GRAPH_PIPELINE_SESSION_MEMORY_INFO_ARM);
    binding.session = session->graph_session;
    binding.bindPoint = point->bindPoint;
    binding.objectIndex = object;
    binding.memory = *memory;
    CALL(session, BindDataGraphPipelineSessionMemoryARM, 1, &binding);
    return success();
}

static tosaspv_status create_graph_session(tosaspv_session *session) {
    STRUCTURE(VkDataGraphPipelineSessionCreateInfoARM, info,
              DATA_GRAPH_PIPELINE_SESSION_CREATE_INFO_ARM);
    info.dataGraphPipeline = session->programs->pipeline;
    CREATE(session, DataGraphPipelineSessionARM, &info, session->graph_session);

    STRUCTURE(VkDataGraphPipelineSessionBindPointRequirementsInfoARM, question,
              DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENTS_INFO_ARM);
    question.session = session->graph_session;
    VkDataGraphPipelineSessionBindPointRequirementARM points[MOST_BIND_POINTS];
    uint32_t count = 0;
    CALL(session, GetDataGraphPipelineSessionBindPointRequirementsARM, &question, &count, NULL);
    if (count > MOST_BIND_POINTS) {
        return lacking("the driver asks for too many bind points", "");
    }
    memset(points, 0, sizeof points);
    for (uint32_t i = 0; i < count; i++) {
        points[i].sType = VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENT_ARM;
    }
    CALL(session, GetDataGraphPipelineSessionBindPointRequirementsARM, &question, &count, points);
    uint32_t objects = 0;
    for (uint32_t i = 0; i < count; i++) {
        objects += points[i].numObjects;
    }
    ALLOCATE(session->graph_memory, VkDeviceMemory, objects);
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t object = 0; object < points[i].numObjects; object++) {
            TRY(bind_memory(session, &points[i], object));
        }
    }
    return success();
}

tosaspv_status tosaspv_create_graph(tosaspv_session *session) {
    const uint32_t bindings = session->plan->buffer_count;
    ALLOCATE(session->tensors, bound_tensor, bindings);
    TRY(tosaspv_create_layouts(session, VK_DESCRIPTOR_TYPE_TENSOR_ARM, bindings,
                               session->programs));
    TRY(tosaspv_create_pool(session, VK_DESCRIPTOR_TYPE_TENSOR_ARM, 1, bindings));
    TRY(tosaspv_allocate_set(session, session->programs, session->sets));
    for (uint32_t i = 0; i < bindings; i++) {
        TRY(create_tensor(session, i));
    }
    pipeline_parts parts = {NULL, NULL, NULL, VK_NULL_HANDLE};
    const tosaspv_status status = create_pipeline(session, &parts);
    RELEASE(session, DestroyShaderModule, parts.module);
    free(parts.descriptions);
    free(parts.constants);
    free(parts.resources);
    TRY(status);
    return create_graph_session(session);
}

void tosaspv_record_graph(const tosaspv_session *session, VkCommandBuffer commands) {
    const VkPipelineBindPoint point = VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM;
    session->vk.CmdBindPipeline(commands, point, session->programs->pipeline);
    session->vk.CmdBindDescriptorSets(commands, point, session->programs->layout, 0, 1,
                                      session->sets, 0, NULL);
    session->vk.CmdDispatchDataGraphARM(commands, session->graph_session, NULL);
}
