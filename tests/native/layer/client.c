#include "client.h"

static VkBool32 print_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                              VkDebugUtilsMessageTypeFlagsEXT types,
                              const VkDebugUtilsMessengerCallbackDataEXT *data, void *unused) {
    (void)severity, (void)types, (void)unused;
    printf("messenger: %s: %s\n", data->pMessageIdName, data->pMessage);
    return VK_FALSE;
}

static void open_instance(host *on) {
    const char *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    const VkApplicationInfo application = {TYPE(APPLICATION_INFO),
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application,
                                       .enabledExtensionCount = 1,
                                       .ppEnabledExtensionNames = &extension};
    OK(vkCreateInstance(&info, NULL, &on->instance));
    const VkDebugUtilsMessengerCreateInfoEXT messenger = {
        TYPE(DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT),
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = print_message};
    OK(((PFN_vkCreateDebugUtilsMessengerEXT)vkGetInstanceProcAddr(
        on->instance, "vkCreateDebugUtilsMessengerEXT"))(on->instance, &messenger, NULL,
                                                         &on->messenger));
}

/* It asks for nothing that kernels need. */
static void open_device(host *on) {
    uint32_t count = 1;
    VkPhysicalDevice physical = NULL;
    REQUIRE(vkEnumeratePhysicalDevices(on->instance, &count, &physical) >= 0 && count);
    VkQueueFamilyProperties family;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, &family);
    REQUIRE(family.queueFlags & VK_QUEUE_DATA_GRAPH_BIT_ARM);

    VkPhysicalDeviceDataGraphFeaturesARM graphs = {TYPE(PHYSICAL_DEVICE_DATA_GRAPH_FEATURES_ARM)};
    VkPhysicalDeviceFeatures2 offered = {TYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &graphs};
    vkGetPhysicalDeviceFeatures2(physical, &offered);
    REQUIRE(graphs.dataGraph && graphs.dataGraphShaderModule);
    VkPhysicalDeviceTensorFeaturesARM tensors = {TYPE(PHYSICAL_DEVICE_TENSOR_FEATURES_ARM),
                                                 .pNext = &graphs, .tensorNonPacked = VK_TRUE,
                                                 .tensors = VK_TRUE};
    VkPhysicalDeviceVulkan13Features core = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
                                             .pNext = &tensors, .synchronization2 = VK_TRUE};
    const char *extensions[] = {"VK_ARM_tensors", "VK_ARM_data_graph", "VK_KHR_push_descriptor"};
    const VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo info = {.pEnabledFeatures = &(VkPhysicalDeviceFeatures){0},
                                     TYPE(DEVICE_CREATE_INFO),
                                     .pNext = &core,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = 3,
                                     .ppEnabledExtensionNames = extensions};
    OK(vkCreateDevice(physical, &info, NULL, &on->device));
    REQUIRE(!core.shaderIntegerDotProduct && core.pNext == &tensors && tensors.pNext == &graphs);
    vkGetDeviceQueue(on->device, 0, 0, &on->queue);
}

void open_host(host *on) {
    open_instance(on);
    open_device(on);
    pthread_mutex_init(&on->queue_lock, NULL);
    const VkMemoryAllocateInfo arena = {TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = ARENA_BYTES};
    OK(vkAllocateMemory(on->device, &arena, NULL, &on->arena));
    OK(vkMapMemory(on->device, on->arena, 0, VK_WHOLE_SIZE, 0, (void **)&on->mapped));
    memset(on->mapped, UNTOUCHED, ARENA_BYTES);

    const VkDescriptorSetLayoutBinding bindings[] = {
        {1, VK_DESCRIPTOR_TYPE_TENSOR_ARM, 1, VK_SHADER_STAGE_ALL, NULL},
        {0, VK_DESCRIPTOR_TYPE_TENSOR_ARM, 1, VK_SHADER_STAGE_ALL, NULL}};
    const VkDescriptorSetLayoutCreateInfo of_set = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
                                                    .bindingCount = 2, .pBindings = bindings};
    OK(vkCreateDescriptorSetLayout(on->device, &of_set, NULL, &on->set_layout));
    const VkPipelineLayoutCreateInfo layout = {TYPE(PIPELINE_LAYOUT_CREATE_INFO),
                                               .setLayoutCount = 1, .pSetLayouts = &on->set_layout};
    OK(vkCreatePipelineLayout(on->device, &layout, NULL, &on->layout));
}

void close_host(host *on) {
    vkDestroyPipelineLayout(on->device, on->layout, NULL);
    vkDestroyDescriptorSetLayout(on->device, on->set_layout, NULL);
    vkFreeMemory(on->device, on->arena, NULL);
    vkDestroyDevice(on->device, NULL);
    ((PFN_vkDestroyDebugUtilsMessengerEXT)vkGetInstanceProcAddr(
        on->instance, "vkDestroyDebugUtilsMessengerEXT"))(on->instance, on->messenger, NULL);
    vkDestroyInstance(on->instance, NULL);
}

VkShaderModule load_module(const host *on, const char *file) {
    uint32_t code[4096];
    FILE *stream = fopen(file, "rb");
    REQUIRE(stream);
    const VkShaderModuleCreateInfo info = {TYPE(SHADER_MODULE_CREATE_INFO), .pCode = code,
                                           .codeSize = fread(code, 1, sizeof code, stream)};
    fclose(stream);
    VkShaderModule module = NULL;
    OK(vkCreateShaderModule(on->device, &info, NULL, &module));
    return module;
}

static VkTensorDescriptionARM described(const int64_t *shape, const int64_t *strides) {
    return (VkTensorDescriptionARM){TYPE(TENSOR_DESCRIPTION_ARM),
                                    .tiling = VK_TENSOR_TILING_LINEAR_ARM,
                                    .format = VK_FORMAT_R32_SINT,
                                    .dimensionCount = 2,
                                    .pDimensions = shape,
                                    .pStrides = strides,
                                    .usage = VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM};
}

VkResult create_pipeline(const host *on, graph_source source, VkPipeline *pipeline) {
    const VkTensorDescriptionARM description = described(source.shape, NULL);
    const VkDataGraphPipelineConstantARM constant = {TYPE(DATA_GRAPH_PIPELINE_CONSTANT_ARM),
                                                     .pNext = &description,
                                                     .pConstantData = source.constant};
    const VkDataGraphPipelineShaderModuleCreateInfoARM module = {
        TYPE(DATA_GRAPH_PIPELINE_SHADER_MODULE_CREATE_INFO_ARM),
        .module = load_module(on, source.file),
        .pName = "main",
        .pSpecializationInfo = source.specialization,
        .constantCount = 1,
        .pConstants = &constant};
    const VkDataGraphPipelineResourceInfoARM resources[] = {
        {TYPE(DATA_GRAPH_PIPELINE_RESOURCE_INFO_ARM), .pNext = &description, .binding = 1},
        {TYPE(DATA_GRAPH_PIPELINE_RESOURCE_INFO_ARM), .pNext = &description, .binding = 0}};
    const VkDataGraphPipelineCreateInfoARM info = {TYPE(DATA_GRAPH_PIPELINE_CREATE_INFO_ARM),
                                                   .pNext = &module,
                                                   .flags = source.flags,
                                                   .layout = on->layout,
                                                   .resourceInfoCount = 2,
                                                   .pResourceInfos = resources};
    const VkResult result =
        CALL(on, CreateDataGraphPipelinesARM, on->device, NULL, NULL, 1, &info, NULL, pipeline);
    vkDestroyShaderModule(on->device, module.module, NULL);
    return result;
}

void print_log(const host *on, VkPipeline pipeline) {
    const VkDataGraphPipelineInfoARM info = {TYPE(DATA_GRAPH_PIPELINE_INFO_ARM),
                                             .dataGraphPipeline = pipeline};
    VkDataGraphPipelinePropertyQueryResultARM log = {
        TYPE(DATA_GRAPH_PIPELINE_PROPERTY_QUERY_RESULT_ARM),
        .property = VK_DATA_GRAPH_PIPELINE_PROPERTY_CREATION_LOG_ARM};
    OK(CALL(on, GetDataGraphPipelinePropertiesARM, on->device, &info, 1, &log));
    log.pData = malloc(log.dataSize);
    OK(CALL(on, GetDataGraphPipelinePropertiesARM, on->device, &info, 1, &log));
    printf("log: %s\n", (const char *)log.pData);
    free(log.pData);
}

/* As Arm's game SDK does, it takes the bind point for granted. */
VkDataGraphPipelineSessionARM create_session(const host *on, VkPipeline pipeline, size_t offset) {
    const VkDataGraphPipelineSessionCreateInfoARM info = {
        TYPE(DATA_GRAPH_PIPELINE_SESSION_CREATE_INFO_ARM), .dataGraphPipeline = pipeline};
    VkDataGraphPipelineSessionARM session = NULL;
    OK(CALL(on, CreateDataGraphPipelineSessionARM, on->device, &info, NULL, &session));
    const VkDataGraphPipelineSessionMemoryRequirementsInfoARM question = {
        TYPE(DATA_GRAPH_PIPELINE_SESSION_MEMORY_REQUIREMENTS_INFO_ARM), .session = session};
    VkMemoryRequirements2 needs = {TYPE(MEMORY_REQUIREMENTS_2)};
    CALL(on, GetDataGraphPipelineSessionMemoryRequirementsARM, on->device, &question, &needs);
    REQUIRE(needs.memoryRequirements.size <= 4096);
    const VkBindDataGraphPipelineSessionMemoryInfoARM binding = {
        TYPE(BIND_DATA_GRAPH_PIPELINE_SESSION_MEMORY_INFO_ARM), .session = session,
        .memory = on->arena, .memoryOffset = offset};
    OK(CALL(on, BindDataGraphPipelineSessionMemoryARM, on->device, 1, &binding));
    return session;
}

matrix create_matrix(const host *on, const int64_t shape[2], int64_t row_stride, size_t offset) {
    const int64_t strides[] = {4 * row_stride, 4};
    const VkTensorDescriptionARM description = described(shape, strides);
    matrix made = {NULL, NULL, (int32_t *)(on->mapped + offset), shape[0], shape[1], row_stride};
    const VkTensorCreateInfoARM info = {TYPE(TENSOR_CREATE_INFO_ARM), .pDescription = &description};
    OK(CALL(on, CreateTensorARM, on->device, &info, NULL, &made.tensor));
    const VkBindTensorMemoryInfoARM binding = {TYPE(BIND_TENSOR_MEMORY_INFO_ARM),
                                               .tensor = made.tensor, .memory = on->arena,
                                               .memoryOffset = offset};
    OK(CALL(on, BindTensorMemoryARM, on->device, 1, &binding));
    const VkTensorViewCreateInfoARM view = {TYPE(TENSOR_VIEW_CREATE_INFO_ARM),
                                            .tensor = made.tensor, .format = description.format};
    OK(CALL(on, CreateTensorViewARM, on->device, &view, NULL, &made.view));
    return made;
}

void destroy_matrix(const host *on, matrix tensor) {
    CALL(on, DestroyTensorViewARM, on->device, tensor.view, NULL);
    CALL(on, DestroyTensorARM, on->device, tensor.tensor, NULL);
}

work begin_work(const host *on) {
    work job = {NULL, NULL, NULL};
    const VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_TENSOR_ARM, 16},
                                          {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC, 1}};
    const VkDescriptorPoolCreateInfo sets = {TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 8,
                                             .poolSizeCount = 2, .pPoolSizes = sizes};
    OK(vkCreateDescriptorPool(on->device, &sets, NULL, &job.sets));
    OK(vkCreateCommandPool(on->device, &(VkCommandPoolCreateInfo){TYPE(COMMAND_POOL_CREATE_INFO)},
                           NULL, &job.pool));
    const VkCommandBufferAllocateInfo wanted = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO),
                                                .commandPool = job.pool, .commandBufferCount = 1};
    OK(vkAllocateCommandBuffers(on->device, &wanted, &job.commands));
    OK(vkBeginCommandBuffer(job.commands,
                            &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    return job;
}

VkDescriptorSet create_set(const host *on, const work *job, VkDescriptorSetLayout layout) {
    const VkDescriptorSetAllocateInfo info = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO),
                                              .descriptorPool = job->sets, .descriptorSetCount = 1,
                                              .pSetLayouts = &layout};
    VkDescriptorSet set = NULL;
    OK(vkAllocateDescriptorSets(on->device, &info, &set));
    return set;
}

void write_set(const host *on, VkDescriptorSet set, matrix input, matrix output) {
    for (uint32_t binding = 0; binding < 2; binding++) {
        const VkWriteDescriptorSetTensorARM views = {
            TYPE(WRITE_DESCRIPTOR_SET_TENSOR_ARM), .tensorViewCount = 1,
            .pTensorViews = binding ? &output.view : &input.view};
        const VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET),
                                            .pNext = &views,
                                            .dstSet = set,
                                            .dstBinding = binding,
                                            .descriptorCount = 1,
                                            .descriptorType = VK_DESCRIPTOR_TYPE_TENSOR_ARM};
        vkUpdateDescriptorSets(on->device, 1, &write, 0, NULL);
    }
}

void dispatch(const host *on, VkCommandBuffer commands, VkPipeline pipeline,
              VkDataGraphPipelineSessionARM session, VkDescriptorSet set) {
    const VkPipelineBindPoint point = VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM;
    vkCmdBindPipeline(commands, point, pipeline);
    vkCmdBindDescriptorSets(commands, point, on->layout, 0, 1, &set, 0, NULL);
    CALL(on, CmdDispatchDataGraphARM, commands, session, NULL);
}

VkResult finish_work(host *on, work job) {
    VkSemaphore semaphore = NULL;
    OK(vkCreateSemaphore(on->device, &(VkSemaphoreCreateInfo){TYPE(SEMAPHORE_CREATE_INFO)}, NULL,
                         &semaphore));
    VkFence fence = NULL;
    OK(vkCreateFence(on->device, &(VkFenceCreateInfo){TYPE(FENCE_CREATE_INFO)}, NULL, &fence));
    const VkSemaphoreSubmitInfo signal = {TYPE(SEMAPHORE_SUBMIT_INFO), .semaphore = semaphore,
                                          .stageMask = VK_PIPELINE_STAGE_2_DATA_GRAPH_BIT_ARM};
    const VkCommandBufferSubmitInfo commands = {TYPE(COMMAND_BUFFER_SUBMIT_INFO),
                                                .commandBuffer = job.commands};
    const VkSubmitInfo2 batch = {TYPE(SUBMIT_INFO_2), .commandBufferInfoCount = 1,
                                 .pCommandBufferInfos = &commands, .signalSemaphoreInfoCount = 1,
                                 .pSignalSemaphoreInfos = &signal};
    VkResult result = vkEndCommandBuffer(job.commands);
    pthread_mutex_lock(&on->queue_lock);
    result = result == VK_SUCCESS ? vkQueueSubmit2(on->queue, 1, &batch, fence) : result;
    pthread_mutex_unlock(&on->queue_lock);
    if (result == VK_SUCCESS) {
        OK(vkWaitForFences(on->device, 1, &fence, VK_TRUE, UINT64_MAX));
    }
    vkDestroyFence(on->device, fence, NULL);
    vkDestroySemaphore(on->device, semaphore, NULL);
    vkDestroyCommandPool(on->device, job.pool, NULL);
    vkDestroyDescriptorPool(on->device, job.sets, NULL);
    return result;
}
