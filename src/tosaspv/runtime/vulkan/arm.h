/* What the graph backend uses of VK_ARM_tensors, VK_ARM_data_graph and the extensions around them,
   which the `vulkan` binding predates. Handles and core structures are `void*`, so that the
   binding's own pass as they are. A test compares all this with the Vulkan headers. */

#define VK_DESCRIPTOR_TYPE_TENSOR_ARM 1000460000
#define VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM 1000507000
#define VK_QUEUE_DATA_GRAPH_BIT_ARM 0x400
#define VK_FORMAT_FEATURE_2_TENSOR_DATA_GRAPH_BIT_ARM 0x1000000000000
#define VK_TENSOR_TILING_OPTIMAL_ARM 0
#define VK_TENSOR_TILING_LINEAR_ARM 1
#define VK_TENSOR_USAGE_TRANSFER_SRC_BIT_ARM 0x4
#define VK_TENSOR_USAGE_TRANSFER_DST_BIT_ARM 0x8
#define VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM 0x20
#define VK_PHYSICAL_DEVICE_DATA_GRAPH_PROCESSING_ENGINE_TYPE_DEFAULT_ARM 0
#define VK_PHYSICAL_DEVICE_DATA_GRAPH_OPERATION_TYPE_SPIRV_EXTENDED_INSTRUCTION_SET_ARM 0
#define VK_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_TYPE_MEMORY_ARM 0
#define VK_DATA_GRAPH_TOSA_LEVEL_NONE_ARM 0

#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TENSOR_FEATURES_ARM 1000460009
typedef struct {
    int32_t sType; void* pNext; uint32_t tensorNonPacked; uint32_t shaderTensorAccess;
    uint32_t shaderStorageTensorArrayDynamicIndexing;
    uint32_t shaderStorageTensorArrayNonUniformIndexing;
    uint32_t descriptorBindingStorageTensorUpdateAfterBind; uint32_t tensors;
} VkPhysicalDeviceTensorFeaturesARM;

#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DATA_GRAPH_FEATURES_ARM 1000507006
typedef struct {
    int32_t sType; void* pNext; uint32_t dataGraph; uint32_t dataGraphUpdateAfterBind;
    uint32_t dataGraphSpecializationConstants; uint32_t dataGraphDescriptorBuffer;
    uint32_t dataGraphShaderModule;
} VkPhysicalDeviceDataGraphFeaturesARM;

#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR 1000141000
typedef struct {
    int32_t sType; void* pNext; uint32_t shaderBFloat16Type; uint32_t shaderBFloat16DotProduct;
    uint32_t shaderBFloat16CooperativeMatrix;
} VkPhysicalDeviceShaderBfloat16FeaturesKHR;

#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT8_FEATURES_EXT 1000567000
typedef struct {
    int32_t sType; void* pNext; uint32_t shaderFloat8; uint32_t shaderFloat8CooperativeMatrix;
} VkPhysicalDeviceShaderFloat8FeaturesEXT;

#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_REPLICATED_COMPOSITES_FEATURES_EXT 1000564000
typedef struct {
    int32_t sType; void* pNext; uint32_t shaderReplicatedComposites;
} VkPhysicalDeviceShaderReplicatedCompositesFeaturesEXT;

#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TENSOR_PROPERTIES_ARM 1000460004
typedef struct {
    int32_t sType; void* pNext; uint32_t maxTensorDimensionCount; uint64_t maxTensorElements;
    uint64_t maxPerDimensionTensorElements; int64_t maxTensorStride; uint64_t maxTensorSize;
    uint32_t maxTensorShaderAccessArrayLength; uint32_t maxTensorShaderAccessSize;
    uint32_t maxDescriptorSetStorageTensors; uint32_t maxPerStageDescriptorSetStorageTensors;
    uint32_t maxDescriptorSetUpdateAfterBindStorageTensors;
    uint32_t maxPerStageDescriptorUpdateAfterBindStorageTensors;
    uint32_t shaderStorageTensorArrayNonUniformIndexingNative; uint32_t shaderTensorSupportedStages;
} VkPhysicalDeviceTensorPropertiesARM;

#define VK_STRUCTURE_TYPE_TENSOR_FORMAT_PROPERTIES_ARM 1000460005
typedef struct {
    int32_t sType; void* pNext; uint64_t optimalTilingTensorFeatures;
    uint64_t linearTilingTensorFeatures;
} VkTensorFormatPropertiesARM;

typedef struct {
    int32_t type; uint32_t isForeign;
} VkPhysicalDeviceDataGraphProcessingEngineARM;

typedef struct {
    int32_t operationType; char name[128]; uint32_t version;
} VkPhysicalDeviceDataGraphOperationSupportARM;

#define VK_STRUCTURE_TYPE_QUEUE_FAMILY_DATA_GRAPH_PROPERTIES_ARM 1000507018
typedef struct {
    int32_t sType; void* pNext; VkPhysicalDeviceDataGraphProcessingEngineARM engine;
    VkPhysicalDeviceDataGraphOperationSupportARM operation;
} VkQueueFamilyDataGraphPropertiesARM;

#define VK_DATA_GRAPH_TOSA_QUALITY_ACCELERATED_ARM 0x1
#define VK_DATA_GRAPH_TOSA_QUALITY_CONFORMANT_ARM 0x2
typedef struct {
    char name[128]; uint32_t qualityFlags;
} VkDataGraphTOSANameQualityARM;

#define VK_STRUCTURE_TYPE_QUEUE_FAMILY_DATA_GRAPH_TOSA_PROPERTIES_ARM 1000508000
typedef struct {
    int32_t sType; void* pNext; uint32_t profileCount; VkDataGraphTOSANameQualityARM* pProfiles;
    uint32_t extensionCount; VkDataGraphTOSANameQualityARM* pExtensions; int32_t level;
} VkQueueFamilyDataGraphTOSAPropertiesARM;

#define VK_STRUCTURE_TYPE_TENSOR_DESCRIPTION_ARM 1000460006
typedef struct {
    int32_t sType; void* pNext; int32_t tiling; int32_t format; uint32_t dimensionCount;
    int64_t* pDimensions; int64_t* pStrides; uint64_t usage;
} VkTensorDescriptionARM;

#define VK_STRUCTURE_TYPE_TENSOR_CREATE_INFO_ARM 1000460000
typedef struct {
    int32_t sType; void* pNext; uint64_t flags; VkTensorDescriptionARM* pDescription;
    int32_t sharingMode; uint32_t queueFamilyIndexCount; uint32_t* pQueueFamilyIndices;
} VkTensorCreateInfoARM;

#define VK_STRUCTURE_TYPE_TENSOR_VIEW_CREATE_INFO_ARM 1000460001
typedef struct {
    int32_t sType; void* pNext; uint64_t flags; void* tensor; int32_t format;
} VkTensorViewCreateInfoARM;

#define VK_STRUCTURE_TYPE_TENSOR_MEMORY_REQUIREMENTS_INFO_ARM 1000460007
typedef struct {
    int32_t sType; void* pNext; void* tensor;
} VkTensorMemoryRequirementsInfoARM;

#define VK_STRUCTURE_TYPE_BIND_TENSOR_MEMORY_INFO_ARM 1000460002
typedef struct {
    int32_t sType; void* pNext; void* tensor; void* memory; uint64_t memoryOffset;
} VkBindTensorMemoryInfoARM;

#define VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_TENSOR_ARM 1000460003
typedef struct {
    int32_t sType; void* pNext; uint32_t tensorViewCount; void** pTensorViews;
} VkWriteDescriptorSetTensorARM;

#define VK_STRUCTURE_TYPE_TENSOR_COPY_ARM 1000460012
typedef struct {
    int32_t sType; void* pNext; uint32_t dimensionCount; uint64_t* pSrcOffset; uint64_t* pDstOffset;
    uint64_t* pExtent;
} VkTensorCopyARM;

#define VK_STRUCTURE_TYPE_COPY_TENSOR_INFO_ARM 1000460011
typedef struct {
    int32_t sType; void* pNext; void* srcTensor; void* dstTensor; uint32_t regionCount;
    VkTensorCopyARM* pRegions;
} VkCopyTensorInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_CONSTANT_ARM 1000507003
typedef struct {
    int32_t sType; void* pNext; uint32_t id; void* pConstantData;
} VkDataGraphPipelineConstantARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_RESOURCE_INFO_ARM 1000507002
typedef struct {
    int32_t sType; void* pNext; uint32_t descriptorSet; uint32_t binding; uint32_t arrayElement;
} VkDataGraphPipelineResourceInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SHADER_MODULE_CREATE_INFO_ARM 1000507007
typedef struct {
    int32_t sType; void* pNext; void* module; char* pName; void* pSpecializationInfo;
    uint32_t constantCount; VkDataGraphPipelineConstantARM* pConstants;
} VkDataGraphPipelineShaderModuleCreateInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_CREATE_INFO_ARM 1000507000
typedef struct {
    int32_t sType; void* pNext; uint64_t flags; void* layout; uint32_t resourceInfoCount;
    VkDataGraphPipelineResourceInfoARM* pResourceInfos;
} VkDataGraphPipelineCreateInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_CREATE_INFO_ARM 1000507001
typedef struct {
    int32_t sType; void* pNext; uint64_t flags; void* dataGraphPipeline;
} VkDataGraphPipelineSessionCreateInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENTS_INFO_ARM 1000507011
typedef struct {
    int32_t sType; void* pNext; void* session;
} VkDataGraphPipelineSessionBindPointRequirementsInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENT_ARM 1000507012
typedef struct {
    int32_t sType; void* pNext; int32_t bindPoint; int32_t bindPointType; uint32_t numObjects;
} VkDataGraphPipelineSessionBindPointRequirementARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_MEMORY_REQUIREMENTS_INFO_ARM 1000507004
typedef struct {
    int32_t sType; void* pNext; void* session; int32_t bindPoint; uint32_t objectIndex;
} VkDataGraphPipelineSessionMemoryRequirementsInfoARM;

#define VK_STRUCTURE_TYPE_BIND_DATA_GRAPH_PIPELINE_SESSION_MEMORY_INFO_ARM 1000507005
typedef struct {
    int32_t sType; void* pNext; void* session; int32_t bindPoint; uint32_t objectIndex;
    void* memory; uint64_t memoryOffset;
} VkBindDataGraphPipelineSessionMemoryInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_INFO_ARM 1000507009
typedef struct {
    int32_t sType; void* pNext; void* dataGraphPipeline;
} VkDataGraphPipelineInfoARM;

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_PROPERTY_QUERY_RESULT_ARM 1000507008
typedef struct {
    int32_t sType; void* pNext; int32_t property; uint32_t isText; size_t dataSize; void* pData;
} VkDataGraphPipelinePropertyQueryResultARM;

typedef int32_t (*PFN_vkGetDataGraphPipelinePropertiesARM)(
    void*, VkDataGraphPipelineInfoARM*, uint32_t, VkDataGraphPipelinePropertyQueryResultARM*);
typedef int32_t (*PFN_vkGetPhysicalDeviceQueueFamilyDataGraphPropertiesARM)(
    void*, uint32_t, uint32_t*, VkQueueFamilyDataGraphPropertiesARM*);
typedef int32_t (*PFN_vkGetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM)(
    void*, uint32_t, VkQueueFamilyDataGraphPropertiesARM*, void*);
typedef int32_t (*PFN_vkCreateTensorARM)(void*, VkTensorCreateInfoARM*, void*, void**);
typedef void (*PFN_vkDestroyTensorARM)(void*, void*, void*);
typedef int32_t (*PFN_vkCreateTensorViewARM)(void*, VkTensorViewCreateInfoARM*, void*, void**);
typedef void (*PFN_vkDestroyTensorViewARM)(void*, void*, void*);
typedef void (*PFN_vkGetTensorMemoryRequirementsARM)(
    void*, VkTensorMemoryRequirementsInfoARM*, void*);
typedef int32_t (*PFN_vkBindTensorMemoryARM)(void*, uint32_t, VkBindTensorMemoryInfoARM*);
typedef void (*PFN_vkCmdCopyTensorARM)(void*, VkCopyTensorInfoARM*);
typedef int32_t (*PFN_vkCreateDataGraphPipelinesARM)(
    void*, void*, void*, uint32_t, VkDataGraphPipelineCreateInfoARM*, void*, void**);
typedef int32_t (*PFN_vkCreateDataGraphPipelineSessionARM)(
    void*, VkDataGraphPipelineSessionCreateInfoARM*, void*, void**);
typedef void (*PFN_vkDestroyDataGraphPipelineSessionARM)(void*, void*, void*);
typedef int32_t (*PFN_vkGetDataGraphPipelineSessionBindPointRequirementsARM)(
    void*, VkDataGraphPipelineSessionBindPointRequirementsInfoARM*, uint32_t*,
    VkDataGraphPipelineSessionBindPointRequirementARM*);
typedef void (*PFN_vkGetDataGraphPipelineSessionMemoryRequirementsARM)(
    void*, VkDataGraphPipelineSessionMemoryRequirementsInfoARM*, void*);
typedef int32_t (*PFN_vkBindDataGraphPipelineSessionMemoryARM)(
    void*, uint32_t, VkBindDataGraphPipelineSessionMemoryInfoARM*);
typedef void (*PFN_vkCmdDispatchDataGraphARM)(void*, void*, void*);
