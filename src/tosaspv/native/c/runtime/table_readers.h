/* Reading each table from a program file. tools/generate_program_tables.py writes this from
   program/tables.py. */

#ifndef TOSASPV_TABLE_READERS_H
#define TOSASPV_TABLE_READERS_H

#include "reader.h"

static void read_blob(reader *from, tosaspv_blob *made) {
    read_uint64_t(from, &made->offset);
    read_uint64_t(from, &made->size);
    read_bool(from, &made->is_archived);
}

static void read_region(reader *from, tosaspv_region *made) {
    read_uint32_t(from, &made->kind);
    read_uint32_t(from, &made->buffer);
    read_uint64_t(from, &made->offset);
    read_uint64_t(from, &made->size);
}

static void read_upload(reader *from, tosaspv_upload *made) {
    read_blob(from, &made->data);
    read_uint32_t(from, &made->buffer);
    read_uint64_t(from, &made->offset);
}

static void read_copy(reader *from, tosaspv_copy *made) {
    read_region(from, &made->source);
    read_region(from, &made->destination);
}

static void read_state(reader *from, tosaspv_state *made) {
    read_region(from, &made->region);
    read_uint32_t(from, &made->word);
    read_blob(from, &made->first);
}

static void read_kernel(reader *from, tosaspv_kernel *made) {
    read_text(from, &made->name);
    read_blob(from, &made->code);
    read_uint32_t(from, &made->binding_count);
    read_bool(from, &made->full_subgroups);
}

static void read_dispatch(reader *from, tosaspv_dispatch *made) {
    read_uint32_t(from, &made->kernel);
    read_uint32_t(from, &made->first_argument);
    read_uint32_t(from, &made->address_count);
    read_uint32_t(from, &made->first_scalar);
    read_uint32_t(from, &made->scalar_count);
    read_uint32_t(from, &made->x);
    read_uint32_t(from, &made->y);
    read_uint32_t(from, &made->z);
    read_bool(from, &made->waits);
    read_uint64_t(from, &made->work);
}

static void read_bound(reader *from, tosaspv_bound *made) {
    read_text(from, &made->name);
    read_uint64_t(from, &made->least);
    read_uint64_t(from, &made->most);
    read_text(from, &made->complaint);
    read_uint32_t(from, &made->only_for_driver);
}

static void read_matrix_shape(reader *from, tosaspv_matrix_shape *made) {
    read_uint32_t(from, &made->rows);
    read_uint32_t(from, &made->columns);
    read_uint32_t(from, &made->depth);
    read_int32_t(from, &made->factors);
    read_int32_t(from, &made->sums);
}

static void read_needs(reader *from, tosaspv_needs *made) {
    READ_LIST(tosaspv_bound, read_bound, made->bound_count, made->bounds);
    READ_LIST(tosaspv_bound, read_bound, made->for_speed_count, made->for_speed);
    READ_LIST(tosaspv_matrix_shape, read_matrix_shape, made->matrix_shape_count, made->matrix_shapes);
    read_uint64_t(from, &made->binding_alignment);
    read_uint32_t(from, &made->subgroup_operations);
}

static void read_family_rule(reader *from, tosaspv_family_rule *made) {
    read_text(from, &made->family);
    read_uint64_t(from, &made->submission_work);
    read_uint32_t(from, &made->device_type);
    read_uint32_t(from, &made->driver);
    read_uint32_t(from, &made->vendor);
}

static void read_compute(reader *from, tosaspv_compute *made) {
    read_text(from, &made->family);
    READ_LIST(tosaspv_family_rule, read_family_rule, made->family_rule_count, made->family_rules);
    read_needs(from, &made->needs);
    READ_LIST(tosaspv_kernel, read_kernel, made->kernel_count, made->kernels);
    read_uint32_t(from, &made->preparation_count);
    READ_LIST(tosaspv_dispatch, read_dispatch, made->dispatch_count, made->dispatches);
    READ_LIST(tosaspv_region, read_region, made->argument_count, made->arguments);
    READ_LIST(uint32_t, read_uint32_t, made->scalar_count, made->scalars);
}

static void read_graph_tensor(reader *from, tosaspv_graph_tensor *made) {
    read_int32_t(from, &made->preferred_format);
    read_int32_t(from, &made->other_format);
    read_uint32_t(from, &made->element_bytes);
    READ_LIST(int64_t, read_int64_t, made->rank, made->shape);
}

static void read_graph_binding(reader *from, tosaspv_graph_binding *made) {
    read_uint32_t(from, &made->kind);
    read_uint32_t(from, &made->buffer);
    read_graph_tensor(from, &made->tensor);
}

static void read_graph_constant(reader *from, tosaspv_graph_constant *made) {
    read_uint32_t(from, &made->id);
    read_graph_tensor(from, &made->tensor);
    read_blob(from, &made->data);
}

static void read_tosa_name(reader *from, tosaspv_tosa_name *made) {
    read_text(from, &made->name);
    read_text(from, &made->word);
}

static void read_tosa_rules(reader *from, tosaspv_tosa_rules *made) {
    read_text(from, &made->instruction_set);
    read_text(from, &made->query_extension);
    READ_LIST(tosaspv_tosa_name, read_tosa_name, made->profile_count, made->profiles);
    read_text(from, &made->assumed_profile);
    read_text(from, &made->emulation_profile);
    read_uint32_t(from, &made->quality);
}

static void read_graph(reader *from, tosaspv_graph *made) {
    read_blob(from, &made->code);
    read_text(from, &made->entry_point);
    READ_LIST(tosaspv_graph_binding, read_graph_binding, made->binding_count, made->bindings);
    READ_LIST(tosaspv_graph_constant, read_graph_constant, made->constant_count, made->constants);
    read_tosa_rules(from, &made->rules);
    READ_LIST(tosaspv_tosa_name, read_tosa_name, made->name_count, made->names);
    read_bool(from, &made->fits_level_8k);
    read_uint32_t(from, &made->most_rank);
    read_uint64_t(from, &made->most_dimension);
    read_uint64_t(from, &made->most_elements);
    read_uint64_t(from, &made->most_bytes);
}

static void read_plan(reader *from, tosaspv_plan *made) {
    READ_LIST(tosaspv_copy, read_copy, made->first_copy_count, made->first_copies);
    read_uint32_t(from, &made->first_dispatch);
    read_uint32_t(from, &made->end_dispatch);
    READ_LIST(tosaspv_copy, read_copy, made->last_copy_count, made->last_copies);
}

static void read_program(reader *from, tosaspv_program *made) {
    READ_LIST(uint64_t, read_uint64_t, made->constant_buffer_count, made->constant_sizes);
    read_uint32_t(from, &made->lasting_buffer_count);
    READ_LIST(uint64_t, read_uint64_t, made->state_buffer_count, made->state_sizes);
    READ_LIST(uint64_t, read_uint64_t, made->scratch_buffer_count, made->scratch_sizes);
    READ_LIST(tosaspv_upload, read_upload, made->upload_count, made->uploads);
    READ_LIST(tosaspv_state, read_state, made->state_count, made->states);
    READ_LIST(tosaspv_plan, read_plan, made->plan_count, made->plans);
    READ_POINTER(tosaspv_compute, read_compute, made->compute);
    READ_LIST(tosaspv_graph, read_graph, made->graph_count, made->graphs);
    read_uint64_t(from, &made->archive_bytes);
}

static void read_tensor(reader *from, tosaspv_tensor *made) {
    read_text(from, &made->name);
    read_text(from, &made->element);
    read_text(from, &made->source_element);
    READ_LIST(int64_t, read_int64_t, made->rank, made->shape);
    read_uint64_t(from, &made->bytes);
    read_uint64_t(from, &made->padded_bytes);
    read_double(from, &made->scale);
    read_int32_t(from, &made->zero_point);
    READ_LIST(int64_t, read_int64_t, made->source_rank, made->source_shape);
    read_uint32_t(from, &made->bits);
    read_text(from, &made->accepted);
    read_uint32_t(from, &made->is_decisive);
}

static void read_variant(reader *from, tosaspv_variant *made) {
    READ_LIST(tosaspv_tensor, read_tensor, made->input_count, made->inputs);
    READ_LIST(tosaspv_tensor, read_tensor, made->output_count, made->outputs);
}

static void read_feature(reader *from, tosaspv_feature *made) {
    read_text(from, &made->name);
    read_uint32_t(from, &made->structure);
    read_uint32_t(from, &made->index);
}

static void read_route(reader *from, tosaspv_route *made) {
    read_text(from, &made->name);
    read_uint32_t(from, &made->api_version);
    READ_LIST(const char *, read_text, made->extension_count, made->extensions);
    READ_LIST(tosaspv_feature, read_feature, made->feature_count, made->features);
    read_uint32_t(from, &made->buffer_usage);
    READ_POINTER(tosaspv_program, read_program, made->program);
    read_uint32_t(from, &made->rung);
    read_text(from, &made->uses);
}

static void read_fault(reader *from, tosaspv_fault *made) {
    read_text(from, &made->message);
    read_text(from, &made->place);
    read_bool(from, &made->has_value);
}

static void read_model(reader *from, tosaspv_model *made) {
    READ_LIST(tosaspv_tensor, read_tensor, made->input_count, made->inputs);
    READ_LIST(tosaspv_tensor, read_tensor, made->output_count, made->outputs);
    READ_LIST(tosaspv_tensor, read_tensor, made->state_count, made->states);
    READ_LIST(tosaspv_route, read_route, made->route_count, made->routes);
    read_uint64_t(from, &made->weights_bytes);
    read_uint32_t(from, &made->weights_checksum);
    READ_LIST(tosaspv_variant, read_variant, made->variant_count, made->variants);
    READ_LIST(tosaspv_fault, read_fault, made->fault_count, made->faults);
    read_uint64_t(from, &made->archive_offset);
}

#endif
