/* What the runtime uses of recent extensions, for Vulkan headers that predate them, as an NDK's
   may. */

#ifndef TOSASPV_NEWER_VULKAN_H
#define TOSASPV_NEWER_VULKAN_H

#include <vulkan/vulkan_core.h>

#ifndef VK_KHR_cooperative_matrix

#define VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR ((VkStructureType)1000506001)
#define VK_SCOPE_SUBGROUP_KHR 3

typedef struct VkCooperativeMatrixPropertiesKHR {
    VkStructureType sType;
    void *pNext;
    uint32_t MSize, NSize, KSize;
    int32_t AType, BType, CType, ResultType;
    VkBool32 saturatingAccumulation;
    int32_t scope;
} VkCooperativeMatrixPropertiesKHR;

typedef VkResult(VKAPI_PTR *PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)(
    VkPhysicalDevice, uint32_t *, VkCooperativeMatrixPropertiesKHR *);

#endif

#ifndef VK_ARM_tensors

#define VK_STRUCTURE_TYPE_TENSOR_CREATE_INFO_ARM ((VkStructureType)1000460000)
#define VK_STRUCTURE_TYPE_TENSOR_VIEW_CREATE_INFO_ARM ((VkStructureType)1000460001)
#define VK_STRUCTURE_TYPE_BIND_TENSOR_MEMORY_INFO_ARM ((VkStructureType)1000460002)
#define VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_TENSOR_ARM ((VkStructureType)1000460003)
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TENSOR_PROPERTIES_ARM ((VkStructureType)1000460004)
#define VK_STRUCTURE_TYPE_TENSOR_FORMAT_PROPERTIES_ARM ((VkStructureType)1000460005)
#define VK_STRUCTURE_TYPE_TENSOR_DESCRIPTION_ARM ((VkStructureType)1000460006)
#define VK_STRUCTURE_TYPE_TENSOR_MEMORY_REQUIREMENTS_INFO_ARM ((VkStructureType)1000460007)
#define VK_DESCRIPTOR_TYPE_TENSOR_ARM ((VkDescriptorType)1000460000)
#define VK_TENSOR_TILING_LINEAR_ARM 1

VK_DEFINE_NON_DISPATCHABLE_HANDLE(VkTensorARM)
VK_DEFINE_NON_DISPATCHABLE_HANDLE(VkTensorViewARM)

typedef struct VkTensorDescriptionARM {
    VkStructureType sType;
    const void *pNext;
    int32_t tiling;
    VkFormat format;
    uint32_t dimensionCount;
    const int64_t *pDimensions, *pStrides;
    uint64_t usage;
} VkTensorDescriptionARM;

typedef struct VkTensorCreateInfoARM {
    VkStructureType sType;
    const void *pNext;
    uint64_t flags;
    const VkTensorDescriptionARM *pDescription;
    VkSharingMode sharingMode;
    uint32_t queueFamilyIndexCount;
    const uint32_t *pQueueFamilyIndices;
} VkTensorCreateInfoARM;

typedef struct VkTensorViewCreateInfoARM {
    VkStructureType sType;
    const void *pNext;
    uint64_t flags;
    VkTensorARM tensor;
    VkFormat format;
} VkTensorViewCreateInfoARM;

typedef struct VkTensorMemoryRequirementsInfoARM {
    VkStructureType sType;
    const void *pNext;
    VkTensorARM tensor;
} VkTensorMemoryRequirementsInfoARM;

typedef struct VkBindTensorMemoryInfoARM {
    VkStructureType sType;
    const void *pNext;
    VkTensorARM tensor;
    VkDeviceMemory memory;
    VkDeviceSize memoryOffset;
} VkBindTensorMemoryInfoARM;

typedef struct VkWriteDescriptorSetTensorARM {
    VkStructureType sType;
    const void *pNext;
    uint32_t tensorViewCount;
    const VkTensorViewARM *pTensorViews;
} VkWriteDescriptorSetTensorARM;

typedef struct VkTensorFormatPropertiesARM {
    VkStructureType sType;
    void *pNext;
    uint64_t optimalTilingTensorFeatures, linearTilingTensorFeatures;
} VkTensorFormatPropertiesARM;

typedef struct VkPhysicalDeviceTensorPropertiesARM {
    VkStructureType sType;
    void *pNext;
    uint32_t maxTensorDimensionCount;
    uint64_t maxTensorElements, maxPerDimensionTensorElements;
    int64_t maxTensorStride;
    uint64_t maxTensorSize;
    uint32_t maxTensorShaderAccessArrayLength, maxTensorShaderAccessSize;
    uint32_t maxDescriptorSetStorageTensors, maxPerStageDescriptorSetStorageTensors;
    uint32_t maxDescriptorSetUpdateAfterBindStorageTensors;
    uint32_t maxPerStageDescriptorUpdateAfterBindStorageTensors;
    VkBool32 shaderStorageTensorArrayNonUniformIndexingNative;
    VkShaderStageFlags shaderTensorSupportedStages;
} VkPhysicalDeviceTensorPropertiesARM;

typedef VkResult(VKAPI_PTR *PFN_vkCreateTensorARM)(VkDevice, const VkTensorCreateInfoARM *,
                                                   const VkAllocationCallbacks *, VkTensorARM *);
typedef void(VKAPI_PTR *PFN_vkDestroyTensorARM)(VkDevice, VkTensorARM,
                                                const VkAllocationCallbacks *);
typedef VkResult(VKAPI_PTR *PFN_vkCreateTensorViewARM)(VkDevice, const VkTensorViewCreateInfoARM *,
                                                       const VkAllocationCallbacks *,
                                                       VkTensorViewARM *);
typedef void(VKAPI_PTR *PFN_vkDestroyTensorViewARM)(VkDevice, VkTensorViewARM,
                                                    const VkAllocationCallbacks *);
typedef void(VKAPI_PTR *PFN_vkGetTensorMemoryRequirementsARM)(
    VkDevice, const VkTensorMemoryRequirementsInfoARM *, VkMemoryRequirements2 *);
typedef VkResult(VKAPI_PTR *PFN_vkBindTensorMemoryARM)(VkDevice, uint32_t,
                                                       const VkBindTensorMemoryInfoARM *);

#endif

#ifndef VK_ARM_data_graph

#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_CREATE_INFO_ARM ((VkStructureType)1000507000)
#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_CREATE_INFO_ARM ((VkStructureType)1000507001)
#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_RESOURCE_INFO_ARM ((VkStructureType)1000507002)
#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_CONSTANT_ARM ((VkStructureType)1000507003)
#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_MEMORY_REQUIREMENTS_INFO_ARM                 \
    ((VkStructureType)1000507004)
#define VK_STRUCTURE_TYPE_BIND_DATA_GRAPH_PIPELINE_SESSION_MEMORY_INFO_ARM                         \
    ((VkStructureType)1000507005)
#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SHADER_MODULE_CREATE_INFO_ARM                        \
    ((VkStructureType)1000507007)
#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENTS_INFO_ARM             \
    ((VkStructureType)1000507011)
#define VK_STRUCTURE_TYPE_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_REQUIREMENT_ARM                   \
    ((VkStructureType)1000507012)
#define VK_STRUCTURE_TYPE_QUEUE_FAMILY_DATA_GRAPH_PROPERTIES_ARM ((VkStructureType)1000507018)
#define VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM ((VkPipelineBindPoint)1000507000)
#define VK_QUEUE_DATA_GRAPH_BIT_ARM 0x400U
#define VK_FORMAT_FEATURE_2_TENSOR_DATA_GRAPH_BIT_ARM 0x1000000000000ULL
#define VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM 0x20ULL
#define VK_PHYSICAL_DEVICE_DATA_GRAPH_PROCESSING_ENGINE_TYPE_DEFAULT_ARM 0
#define VK_PHYSICAL_DEVICE_DATA_GRAPH_OPERATION_TYPE_SPIRV_EXTENDED_INSTRUCTION_SET_ARM 0
#define VK_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_TYPE_MEMORY_ARM 0

VK_DEFINE_NON_DISPATCHABLE_HANDLE(VkDataGraphPipelineSessionARM)

typedef struct VkQueueFamilyDataGraphPropertiesARM {
    VkStructureType sType;
    void *pNext;
    struct {
        int32_t type;
        VkBool32 isForeign;
    } engine;
    struct {
        int32_t operationType;
        char name[128];
        uint32_t version;
    } operation;
} VkQueueFamilyDataGraphPropertiesARM;

typedef struct VkDataGraphPipelineConstantARM {
    VkStructureType sType;
    const void *pNext;
    uint32_t id;
    const void *pConstantData;
} VkDataGraphPipelineConstantARM;

typedef struct VkDataGraphPipelineResourceInfoARM {
    VkStructureType sType;
    const void *pNext;
    uint32_t descriptorSet, binding, arrayElement;
} VkDataGraphPipelineResourceInfoARM;

typedef struct VkDataGraphPipelineShaderModuleCreateInfoARM {
    VkStructureType sType;
    const void *pNext;
    VkShaderModule module;
    const char *pName;
    const VkSpecializationInfo *pSpecializationInfo;
    uint32_t constantCount;
    const VkDataGraphPipelineConstantARM *pConstants;
} VkDataGraphPipelineShaderModuleCreateInfoARM;

typedef struct VkDataGraphPipelineCreateInfoARM {
    VkStructureType sType;
    const void *pNext;
    uint64_t flags;
    VkPipelineLayout layout;
    uint32_t resourceInfoCount;
    const VkDataGraphPipelineResourceInfoARM *pResourceInfos;
} VkDataGraphPipelineCreateInfoARM;

typedef struct VkDataGraphPipelineSessionCreateInfoARM {
    VkStructureType sType;
    const void *pNext;
    uint64_t flags;
    VkPipeline dataGraphPipeline;
} VkDataGraphPipelineSessionCreateInfoARM;

typedef struct VkDataGraphPipelineSessionBindPointRequirementsInfoARM {
    VkStructureType sType;
    const void *pNext;
    VkDataGraphPipelineSessionARM session;
} VkDataGraphPipelineSessionBindPointRequirementsInfoARM;

typedef struct VkDataGraphPipelineSessionBindPointRequirementARM {
    VkStructureType sType;
    void *pNext;
    int32_t bindPoint, bindPointType;
    uint32_t numObjects;
} VkDataGraphPipelineSessionBindPointRequirementARM;

typedef struct VkDataGraphPipelineSessionMemoryRequirementsInfoARM {
    VkStructureType sType;
    const void *pNext;
    VkDataGraphPipelineSessionARM session;
    int32_t bindPoint;
    uint32_t objectIndex;
} VkDataGraphPipelineSessionMemoryRequirementsInfoARM;

typedef struct VkBindDataGraphPipelineSessionMemoryInfoARM {
    VkStructureType sType;
    const void *pNext;
    VkDataGraphPipelineSessionARM session;
    int32_t bindPoint;
    uint32_t objectIndex;
    VkDeviceMemory memory;
    VkDeviceSize memoryOffset;
} VkBindDataGraphPipelineSessionMemoryInfoARM;

typedef VkResult(VKAPI_PTR *PFN_vkGetPhysicalDeviceQueueFamilyDataGraphPropertiesARM)(
    VkPhysicalDevice, uint32_t, uint32_t *, VkQueueFamilyDataGraphPropertiesARM *);
typedef VkResult(VKAPI_PTR *PFN_vkCreateDataGraphPipelinesARM)(
    VkDevice, VkDeferredOperationKHR, VkPipelineCache, uint32_t,
    const VkDataGraphPipelineCreateInfoARM *, const VkAllocationCallbacks *, VkPipeline *);
typedef VkResult(VKAPI_PTR *PFN_vkCreateDataGraphPipelineSessionARM)(
    VkDevice, const VkDataGraphPipelineSessionCreateInfoARM *, const VkAllocationCallbacks *,
    VkDataGraphPipelineSessionARM *);
typedef void(VKAPI_PTR *PFN_vkDestroyDataGraphPipelineSessionARM)(VkDevice,
                                                                  VkDataGraphPipelineSessionARM,
                                                                  const VkAllocationCallbacks *);
typedef VkResult(VKAPI_PTR *PFN_vkGetDataGraphPipelineSessionBindPointRequirementsARM)(
    VkDevice, const VkDataGraphPipelineSessionBindPointRequirementsInfoARM *, uint32_t *,
    VkDataGraphPipelineSessionBindPointRequirementARM *);
typedef void(VKAPI_PTR *PFN_vkGetDataGraphPipelineSessionMemoryRequirementsARM)(
    VkDevice, const VkDataGraphPipelineSessionMemoryRequirementsInfoARM *, VkMemoryRequirements2 *);
typedef VkResult(VKAPI_PTR *PFN_vkBindDataGraphPipelineSessionMemoryARM)(
    VkDevice, uint32_t, const VkBindDataGraphPipelineSessionMemoryInfoARM *);
typedef void(VKAPI_PTR *PFN_vkCmdDispatchDataGraphARM)(VkCommandBuffer,
                                                       VkDataGraphPipelineSessionARM, const void *);

#endif

#ifndef VK_ARM_data_graph_instruction_set_tosa

#define VK_STRUCTURE_TYPE_QUEUE_FAMILY_DATA_GRAPH_TOSA_PROPERTIES_ARM ((VkStructureType)1000508000)
#define VK_DATA_GRAPH_TOSA_QUALITY_ACCELERATED_ARM 0x1U
#define VK_DATA_GRAPH_TOSA_QUALITY_CONFORMANT_ARM 0x2U
#define VK_DATA_GRAPH_TOSA_LEVEL_NONE_ARM 0
#define VK_DATA_GRAPH_TOSA_LEVEL_8K_ARM 1

typedef struct VkDataGraphTOSANameQualityARM {
    char name[128];
    uint32_t qualityFlags;
} VkDataGraphTOSANameQualityARM;

typedef struct VkQueueFamilyDataGraphTOSAPropertiesARM {
    VkStructureType sType;
    void *pNext;
    uint32_t profileCount;
    const VkDataGraphTOSANameQualityARM *pProfiles;
    uint32_t extensionCount;
    const VkDataGraphTOSANameQualityARM *pExtensions;
    int32_t level;
} VkQueueFamilyDataGraphTOSAPropertiesARM;

#endif

/* Later headers give this function's last parameter another type, so it has a name of its own. */
typedef VkResult(VKAPI_PTR *tosaspv_operation_query)(VkPhysicalDevice, uint32_t,
                                                     const VkQueueFamilyDataGraphPropertiesARM *,
                                                     VkQueueFamilyDataGraphTOSAPropertiesARM *);

#endif
