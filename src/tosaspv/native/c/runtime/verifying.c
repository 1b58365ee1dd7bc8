#include "verifying.h"

/* The first two keep the count of descriptors within 32 bits. */
enum { MOST_DISPATCHES = 1 << 19, MOST_GRAPH_BINDINGS = 1 << 12, MOST_FEATURES = 64 };
enum { WORD_BYTES = 4, VECTOR_BYTES = 16, MOST_ARCHIVE_BYTES = INT32_MAX };

/* Returns the name of a table from the function, unless the condition holds. */
#define REQUIRE(condition, table)                                                                  \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return table;                                                                          \
        }                                                                                          \
    } while (0)

#define VERIFY(call)                                                                               \
    do {                                                                                           \
        const char *faulty = (call);                                                               \
        REQUIRE(!faulty, faulty);                                                                  \
    } while (0)

typedef struct scope {
    const tosaspv_model *model;
    const tosaspv_route *route;
    const tosaspv_variant *variant; /* NULL where there are no inputs and outputs. */
} scope;

static bool fits(uint64_t offset, uint64_t size, uint64_t room) {
    return offset <= room && size <= room - offset;
}

static bool is_blob(const scope *in, tosaspv_blob blob) {
    return fits(blob.offset, blob.size,
                blob.is_archived ? in->route->program->archive_bytes : in->model->archive_offset);
}

/* 0 if a dimension is not positive, or if the product is too large. */
static uint64_t bytes_of(const int64_t *shape, uint32_t rank, uint64_t bytes) {
    for (uint32_t i = 0; i < rank; i++) {
        if (shape[i] < 1 || bytes > (uint64_t)(INT64_MAX / shape[i])) {
            return 0;
        }
        bytes *= (uint64_t)shape[i];
    }
    return bytes;
}

/* Of a type such as "<f4", or else 0. */
static uint64_t element_bytes(const char *type) {
    const bool is_type = type[0] && type[1] && type[2] >= '1' && type[2] <= '8' && !type[3];
    return is_type ? (uint64_t)(type[2] - '0') : 0;
}

static const char *verify_tensors(const tosaspv_tensor *tensors, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const tosaspv_tensor *each = &tensors[i];
        const uint64_t element = element_bytes(each->element);
        REQUIRE(each->bytes && each->bytes <= each->padded_bytes, "tensors");
        REQUIRE(each->bytes == bytes_of(each->shape, each->rank, element), "tensors");
        REQUIRE(each->bytes == bytes_of(each->source_shape, each->source_rank, element), "tensors");
        REQUIRE(element_bytes(each->source_element), "tensors");
    }
    return NULL;
}

/* 0 if there is no such buffer. */
static uint64_t buffer_bytes(const scope *in, uint32_t kind, uint32_t number) {
    const tosaspv_program *program = in->route->program;
    const tosaspv_variant *ports = in->variant;
    switch (kind) {
    case TOSASPV_CONSTANT:
        return number < program->constant_buffer_count ? program->constant_sizes[number] : 0;
    case TOSASPV_STATE:
        return number < program->state_buffer_count ? program->state_sizes[number] : 0;
    case TOSASPV_SCRATCH:
        return number < program->scratch_buffer_count ? program->scratch_sizes[number] : 0;
    case TOSASPV_INPUT:
        return ports && number < ports->input_count ? ports->inputs[number].padded_bytes : 0;
    case TOSASPV_OUTPUT:
        return ports && number < ports->output_count ? ports->outputs[number].padded_bytes : 0;
    default:
        return 0;
    }
}

static bool is_region(const scope *in, const tosaspv_region *region) {
    return region->size &&
           fits(region->offset, region->size, buffer_bytes(in, region->kind, region->buffer));
}

static const char *verify_buffers(const scope *in) {
    const tosaspv_program *program = in->route->program;
    const uint32_t counts[] = {program->constant_buffer_count, program->state_buffer_count,
                               program->scratch_buffer_count};
    for (uint32_t kind = 0; kind < TOSASPV_INPUT; kind++) {
        for (uint32_t i = 0; i < counts[kind]; i++) {
            const uint64_t size = buffer_bytes(in, kind, i);
            REQUIRE(size && size <= INT64_MAX, "buffers");
        }
    }
    REQUIRE(program->lasting_buffer_count <= program->constant_buffer_count, "buffers");
    for (uint32_t i = 0; i < program->upload_count; i++) {
        const tosaspv_upload *each = &program->uploads[i];
        const tosaspv_region to = {TOSASPV_CONSTANT, each->buffer, each->offset, each->data.size};
        REQUIRE(is_blob(in, each->data) && is_region(in, &to), "uploads");
        REQUIRE(i == 0 || program->uploads[i - 1].buffer <= each->buffer, "uploads");
    }
    return NULL;
}

static const char *verify_states(const scope *in) {
    const tosaspv_program *program = in->route->program;
    const tosaspv_model *model = in->model;
    REQUIRE(program->state_count == (uint64_t)model->state_count + (model->fault_count != 0),
            "states");
    for (uint32_t i = 0; i < program->state_count; i++) {
        const tosaspv_region *region = &program->states[i].region;
        const tosaspv_blob first = program->states[i].first;
        REQUIRE(region->kind == TOSASPV_STATE && is_region(in, region), "states");
        REQUIRE((i < model->state_count ? model->states[i].bytes : sizeof(tosaspv_report)) <=
                    region->size,
                "states");
        REQUIRE(is_blob(in, first) && first.size <= region->size, "states");
        REQUIRE((region->offset | region->size | first.size) % WORD_BYTES == 0, "states");
    }
    return NULL;
}

static const char *verify_copies(const scope *in, const tosaspv_copy *copies, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const tosaspv_region *to = &copies[i].destination;
        REQUIRE(is_region(in, &copies[i].source) && is_region(in, to), "copies");
        REQUIRE(copies[i].source.size == to->size, "copies");
        REQUIRE(to->kind != TOSASPV_CONSTANT && to->kind != TOSASPV_INPUT, "copies");
    }
    return NULL;
}

static const char *verify_dispatches(const scope *in, uint32_t first, uint32_t end) {
    const tosaspv_compute *compute = in->route->program->compute;
    const bool has_addresses = in->route->buffer_usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    REQUIRE(end <= compute->dispatch_count, "plans");
    for (uint32_t number = first; number < end; number++) {
        const tosaspv_dispatch *each = &compute->dispatches[number];
        REQUIRE(each->kernel < compute->kernel_count, "dispatches");
        const uint64_t addresses = each->address_count;
        const uint64_t count = compute->kernels[each->kernel].binding_count + addresses;
        const uint64_t pushed = (2 * addresses) + each->scalar_count;
        REQUIRE(fits(each->first_argument, count, compute->argument_count), "dispatches");
        REQUIRE(fits(each->first_scalar, each->scalar_count, compute->scalar_count), "dispatches");
        REQUIRE(pushed * WORD_BYTES <= TOSASPV_PUSH_CONSTANT_BYTES, "dispatches");
        REQUIRE(has_addresses || !addresses, "dispatches");
        for (uint32_t i = 0; i < count; i++) {
            const tosaspv_region *region = &compute->arguments[each->first_argument + i];
            REQUIRE(is_region(in, region), "arguments");
            REQUIRE(region->offset % compute->needs.binding_alignment == 0, "arguments");
        }
    }
    return NULL;
}

static const char *verify_compute(const scope *in, const tosaspv_compute *compute) {
    const uint64_t alignment = compute->needs.binding_alignment;
    REQUIRE(alignment && alignment % VECTOR_BYTES == 0, "needs");
    REQUIRE(compute->family_rule_count, "family rules");
    REQUIRE(compute->dispatch_count <= MOST_DISPATCHES, "dispatches");
    for (uint32_t i = 0; i < compute->kernel_count; i++) {
        REQUIRE(is_blob(in, compute->kernels[i].code), "kernels");
        REQUIRE(compute->kernels[i].binding_count <= TOSASPV_MOST_BINDINGS, "kernels");
    }
    return verify_dispatches(in, 0, compute->preparation_count);
}

static uint64_t bytes_of_tensor(const tosaspv_graph_tensor *tensor) {
    return tensor->rank ? bytes_of(tensor->shape, tensor->rank, tensor->element_bytes) : 0;
}

static const char *verify_graph(const scope *in, const tosaspv_graph *graph) {
    const tosaspv_program *program = in->route->program;
    const uint64_t buffers = (uint64_t)program->state_buffer_count + program->scratch_buffer_count;
    REQUIRE(is_blob(in, graph->code) && program->plan_count == program->graph_count, "graph");
    REQUIRE(!program->constant_buffer_count && graph->binding_count == buffers, "bindings");
    REQUIRE(graph->binding_count <= MOST_GRAPH_BINDINGS, "bindings");
    for (uint32_t i = 0; i < graph->binding_count; i++) {
        const tosaspv_graph_binding *each = &graph->bindings[i];
        const tosaspv_region whole = {each->kind, each->buffer, 0, bytes_of_tensor(&each->tensor)};
        const tosaspv_graph_binding *first = &program->graphs->bindings[i];
        REQUIRE(is_region(in, &whole), "bindings");
        REQUIRE(each->kind == first->kind && each->buffer == first->buffer, "bindings");
        for (const tosaspv_graph_binding *other = graph->bindings; other < each; other++) {
            REQUIRE(other->kind != each->kind || other->buffer != each->buffer, "bindings");
        }
    }
    for (uint32_t i = 0; i < graph->constant_count; i++) {
        const tosaspv_graph_constant *each = &graph->constants[i];
        REQUIRE(is_blob(in, each->data) && each->data.size, "constants");
        REQUIRE(each->data.size == bytes_of_tensor(&each->tensor), "constants");
    }
    return NULL;
}

/* The plans' dispatches follow the preparations and each other, so each is verified once. */
static const char *verify_plans(scope in) {
    const tosaspv_program *program = in.route->program;
    uint32_t next = program->compute ? program->compute->preparation_count : 0;
    REQUIRE(program->plan_count == in.model->variant_count, "plans");
    for (uint32_t number = 0; number < program->plan_count; number++) {
        const tosaspv_plan *plan = &program->plans[number];
        in.variant = &in.model->variants[number];
        VERIFY(verify_copies(&in, plan->first_copies, plan->first_copy_count));
        VERIFY(verify_copies(&in, plan->last_copies, plan->last_copy_count));
        REQUIRE(plan->first_dispatch == next && plan->end_dispatch >= next, "plans");
        next = plan->end_dispatch;
        VERIFY(program->compute ? verify_dispatches(&in, plan->first_dispatch, next) : NULL);
    }
    REQUIRE(next == (program->compute ? program->compute->dispatch_count : 0), "plans");
    return NULL;
}

static const char *verify_features(const tosaspv_route *route) {
    uint32_t structures = 0;
    REQUIRE(route->feature_count <= MOST_FEATURES, "features");
    for (uint32_t i = 0; i < route->feature_count; i++) {
        const tosaspv_feature *each = &route->features[i];
        uint32_t first = 0;
        while (route->features[first].structure != each->structure) {
            first++;
        }
        structures += first == i;
        REQUIRE(each->index < sizeof(VkPhysicalDeviceFeatures) / sizeof(VkBool32), "features");
    }
    REQUIRE(structures <= TOSASPV_MOST_STRUCTURES, "features");
    return NULL;
}

static const char *verify_route(const scope *in) {
    const tosaspv_program *program = in->route->program;
    REQUIRE(program && !program->compute != !program->graph_count, "routes");
    REQUIRE(program->archive_bytes <= MOST_ARCHIVE_BYTES, "archive");
    VERIFY(verify_features(in->route));
    VERIFY(verify_buffers(in));
    VERIFY(verify_states(in));
    VERIFY(program->compute ? verify_compute(in, program->compute) : NULL);
    for (uint32_t i = 0; i < program->graph_count; i++) {
        VERIFY(verify_graph(in, &program->graphs[i]));
    }
    return verify_plans(*in);
}

static bool have_same_sizes(const tosaspv_tensor *left, const tosaspv_tensor *right,
                            uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (left[i].bytes != right[i].bytes || left[i].padded_bytes != right[i].padded_bytes) {
            return false;
        }
    }
    return true;
}

const char *tosaspv_faulty_table(const tosaspv_model *model) {
    REQUIRE(model->archive_offset <= model->weights_bytes, "archive");
    VERIFY(verify_tensors(model->inputs, model->input_count));
    VERIFY(verify_tensors(model->outputs, model->output_count));
    VERIFY(verify_tensors(model->states, model->state_count));
    REQUIRE(model->variant_count, "variants");
    for (uint32_t i = 0; i < model->variant_count; i++) {
        const tosaspv_variant *each = &model->variants[i];
        REQUIRE(each->input_count == model->input_count, "variants");
        REQUIRE(each->output_count == model->output_count, "variants");
        VERIFY(verify_tensors(each->inputs, each->input_count));
        VERIFY(verify_tensors(each->outputs, each->output_count));
    }
    REQUIRE(have_same_sizes(model->inputs, model->variants->inputs, model->input_count) &&
                have_same_sizes(model->outputs, model->variants->outputs, model->output_count),
            "variants");
    for (uint32_t i = 0; i < model->route_count; i++) {
        const scope in = {model, &model->routes[i], NULL};
        VERIFY(verify_route(&in));
    }
    return NULL;
}
