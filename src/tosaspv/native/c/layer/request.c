#include "request.h"

#include "tensors.h"

typedef struct sink {
    sha256 *hash; /* One of these two is NULL. */
    FILE *file;
} sink;

static void put(sink to, const void *data, size_t size) {
    if (to.hash) {
        sha256_add(to.hash, data, size);
    } else if (size) {
        fwrite(data, 1, size, to.file);
    }
}

static void put_number(sink to, uint64_t number) { put(to, &number, sizeof number); }

static void put_bytes(sink to, const void *data, size_t size) {
    const uint64_t zeros = 0;
    put_number(to, size);
    put(to, data, size);
    put(to, &zeros, -size % sizeof zeros);
}

static tosaspv_status put_type(sink to, const void *chain, tensor_layout *layout) {
    const VkTensorDescriptionARM *description = CHAINED(chain, TENSOR_DESCRIPTION_ARM);
    if (!description || !read_layout(description, layout)) {
        return lacking("a resource or a constant is not a tensor of a TOSA type", "");
    }
    put_number(to, (uint64_t)description->format);
    put_bytes(to, layout->shape, layout->rank * sizeof(int64_t));
    return success();
}

static tosaspv_status put_request(sink to, const graph_request *request) {
    const VkDataGraphPipelineShaderModuleCreateInfoARM *source = request->source;
    const char *entry_point = source->pName ? source->pName : "";
    put_bytes(to, request->code, request->code_bytes);
    put_bytes(to, entry_point, strlen(entry_point));

    const VkSpecializationInfo *values = source->pSpecializationInfo;
    put_number(to, values ? values->mapEntryCount : 0);
    for (uint32_t i = 0; values && i < values->mapEntryCount; i++) {
        const VkSpecializationMapEntry *entry = &values->pMapEntries[i];
        if (entry->offset > values->dataSize || entry->size > values->dataSize - entry->offset) {
            return failure(TOSASPV_MISUSE, "a specialization constant lies outside its data", "");
        }
        put_number(to, entry->constantID);
        put_bytes(to, (const char *)values->pData + entry->offset, entry->size);
    }

    tensor_layout layout;
    put_number(to, request->info->resourceInfoCount);
    for (uint32_t i = 0; i < request->info->resourceInfoCount; i++) {
        const VkDataGraphPipelineResourceInfoARM *resource = &request->info->pResourceInfos[i];
        put_number(to, resource->descriptorSet);
        put_number(to, resource->binding);
        put_number(to, resource->arrayElement);
        TRY(put_type(to, resource->pNext, &layout));
    }

    put_number(to, source->constantCount);
    for (uint32_t i = 0; i < source->constantCount; i++) {
        const VkDataGraphPipelineConstantARM *constant = &source->pConstants[i];
        put_number(to, constant->id);
        TRY(put_type(to, constant->pNext, &layout));
        put_bytes(to, layout.strides, layout.rank * sizeof(int64_t));
        put_bytes(to, constant->pConstantData, span_of(&layout));
    }
    return success();
}

tosaspv_status digest_request(const graph_request *request, uint8_t digest[DIGEST_BYTES]) {
    sha256 hash;
    sha256_start(&hash);
    TRY(put_request((sink){&hash, NULL}, request));
    sha256_finish(&hash, digest);
    return success();
}

bool write_request(const graph_request *request, FILE *file) {
    put_request((sink){NULL, file}, request);
    return fflush(file) == 0 && !ferror(file);
}
