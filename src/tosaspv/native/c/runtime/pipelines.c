#include "pipelines.h"

#include "compact_code.h"

tosaspv_status tosaspv_create_layouts(const context *on, VkDescriptorType type,
                                      uint32_t binding_count, pipeline *layouts) {
    const bool is_kernel = type == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorSetLayoutBinding *bindings = NULL;
    ALLOCATE(bindings, VkDescriptorSetLayoutBinding, binding_count);
    for (uint32_t i = 0; i < binding_count; i++) {
        bindings[i].binding = i;
        bindings[i].descriptorType = type;
        bindings[i].descriptorCount = 1;
        bindings[i].stageFlags = is_kernel ? VK_SHADER_STAGE_COMPUTE_BIT : VK_SHADER_STAGE_ALL;
    }
    STRUCTURE(VkDescriptorSetLayoutCreateInfo, of_set, DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
    of_set.bindingCount = binding_count;
    of_set.pBindings = bindings;
    VkDescriptorSetLayout set_layout = VK_NULL_HANDLE;
    const VkResult result =
        on->vk.CreateDescriptorSetLayout(on->device, &of_set, on->allocator, &set_layout);
    free(bindings);
    TRY(called(result, "vkCreateDescriptorSetLayout"));
    layouts->set_layout = set_layout;

    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, TOSASPV_PUSH_CONSTANT_BYTES};
    STRUCTURE(VkPipelineLayoutCreateInfo, info, PIPELINE_LAYOUT_CREATE_INFO);
    info.setLayoutCount = 1;
    info.pSetLayouts = &set_layout;
    info.pushConstantRangeCount = is_kernel ? 1 : 0;
    info.pPushConstantRanges = &range;
    CREATE(on, PipelineLayout, &info, layouts->layout);
    return success();
}

void tosaspv_release_pipeline(const context *on, pipeline *made) {
    RELEASE(on, DestroyPipeline, made->handle);
    RELEASE(on, DestroyPipelineLayout, made->layout);
    RELEASE(on, DestroyDescriptorSetLayout, made->set_layout);
}

static tosaspv_status create_from_words(const context *on, uint32_t *words, size_t count,
                                        VkShaderModule *module) {
    STRUCTURE(VkShaderModuleCreateInfo, info, SHADER_MODULE_CREATE_INFO);
    info.codeSize = sizeof *words * tosaspv_with_controls(words, count, on->controls);
    info.pCode = words;
    CREATE(on, ShaderModule, &info, *module);
    return success();
}

tosaspv_status tosaspv_create_module(const context *on, tosaspv_blob code, VkShaderModule *module) {
    uint32_t *words = NULL;
    size_t count = 0;
    tosaspv_status status =
        tosaspv_restore_code((const uint8_t *)data_of(on, code), (size_t)code.size, &words, &count);
    if (status.result == VK_SUCCESS) {
        status = create_from_words(on, words, count, module);
    }
    free(words);
    return status;
}

tosaspv_status tosaspv_compiled(VkResult result, const char *function, const char *kernel,
                                pipeline *made) {
    if (result < 0) {
        made->handle = VK_NULL_HANDLE;
    }
    if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
        result == VK_ERROR_DEVICE_LOST) {
        return called(result, function);
    }
    return made->handle ? success()
                        : failure(TOSASPV_BAD_KERNEL, "the driver cannot compile a kernel", kernel);
}

tosaspv_status tosaspv_create_pool(const context *on, VkDescriptorType type, uint32_t set_count,
                                   uint32_t descriptor_count, VkDescriptorPool *pool) {
    const VkDescriptorPoolSize size = {type, descriptor_count ? descriptor_count : 1};
    STRUCTURE(VkDescriptorPoolCreateInfo, info, DESCRIPTOR_POOL_CREATE_INFO);
    info.maxSets = set_count ? set_count : 1;
    info.poolSizeCount = 1;
    info.pPoolSizes = &size;
    CREATE(on, DescriptorPool, &info, *pool);
    return success();
}

tosaspv_status tosaspv_allocate_set(const context *on, VkDescriptorPool pool, const pipeline *user,
                                    VkDescriptorSet *set) {
    STRUCTURE(VkDescriptorSetAllocateInfo, info, DESCRIPTOR_SET_ALLOCATE_INFO);
    info.descriptorPool = pool;
    info.descriptorSetCount = 1;
    info.pSetLayouts = &user->set_layout;
    CALL(on, AllocateDescriptorSets, &info, set);
    return success();
}
