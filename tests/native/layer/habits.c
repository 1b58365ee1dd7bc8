/* What applications do with graphs. The arguments name habits, which run in order.

   ROWSxCOLUMNS.spv gives its input with the rows reversed, plus a constant, plus the sum of the
   input's column. shader.spv stores a push constant in each of two buffers. */

#include "client.h"

enum { ROWS = 4, MOST_COLUMNS = 8, COUNT = ROWS * MOST_COLUMNS, PLACE = 4096, THREADS = 4 };

static const int32_t constant[COUNT] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4};
static const graph_source even = {"4x8.spv", {ROWS, 8}, constant, NULL, 0};
static const graph_source odd = {"4x5.spv", {ROWS, 5}, constant, NULL, 0};

typedef struct values {
    int32_t at[ROWS][MOST_COLUMNS];
} values;

static values fill(matrix tensor, int seed) {
    values made = {{{0}}};
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < tensor.columns; column++) {
            made.at[row][column] = (seed + (row * 37) + (column * column * 11)) % 101;
            tensor.elements[(row * tensor.row_stride) + column] = made.at[row][column];
        }
    }
    return made;
}

static values result_of(values x, graph_source graph) {
    values y = {{{0}}};
    for (int column = 0; column < graph.shape[1]; column++) {
        const int32_t sum = x.at[0][column] + x.at[1][column] + x.at[2][column] + x.at[3][column];
        for (int row = 0; row < ROWS; row++) {
            y.at[row][column] = x.at[ROWS - 1 - row][column] +
                                graph.constant[(row * graph.shape[1]) + column] + sum;
        }
    }
    return y;
}

/* The gaps between its rows, and the bytes after it, belong to the application. */
static void require_equal(matrix tensor, values expected) {
    for (int64_t i = 0; i < (ROWS * tensor.row_stride) + 8; i++) {
        const int64_t row = i / tensor.row_stride;
        const int64_t column = i % tensor.row_stride;
        const bool is_inside = row < ROWS && column < tensor.columns;
        REQUIRE(tensor.elements[i] ==
                (is_inside ? expected.at[row][column] : UNTOUCHED * 0x01010101));
    }
}

static VkPipeline pipeline_of(const host *on, graph_source graph) {
    VkPipeline pipeline = NULL;
    OK(create_pipeline(on, graph, &pipeline));
    return pipeline;
}

static void destroy_session(const host *on, VkDataGraphPipelineSessionARM session) {
    CALL(on, DestroyDataGraphPipelineSessionARM, on->device, session, NULL);
}

/* One run in three places of the arena, from `first` on. The output may be the input. */
static void run_once(host *on, VkPipeline pipeline, graph_source graph, int64_t row_stride,
                     bool is_in_place, size_t first) {
    memset(on->mapped + (first * PLACE), UNTOUCHED, (size_t)3 * PLACE);
    VkDataGraphPipelineSessionARM session = create_session(on, pipeline, first * PLACE);
    const matrix x = create_matrix(on, graph.shape, row_stride, (first + 1) * PLACE);
    const matrix y = create_matrix(on, graph.shape, row_stride, (first + 2 - is_in_place) * PLACE);
    const values given = fill(x, (int)first);
    const work job = begin_work(on);
    VkDescriptorSet set = create_set(on, &job, on->set_layout);
    write_set(on, set, x, y);
    dispatch(on, job.commands, pipeline, session, set);
    OK(finish_work(on, job));
    require_equal(y, result_of(given, graph));
    destroy_matrix(on, x);
    destroy_matrix(on, y);
    destroy_session(on, session);
}

static void layouts(host *on) {
    VkPipeline pipeline = pipeline_of(on, even);
    print_log(on, pipeline);
    run_once(on, pipeline, even, 8, false, 0);
    run_once(on, pipeline, even, 8, true, 0);
    run_once(on, pipeline, even, 11, false, 0);
    size_t used = 0;
    for (size_t i = 0; i < PLACE; i++) {
        used += on->mapped[i] != UNTOUCHED;
    }
    REQUIRE(used >= COUNT); /* The session worked in the memory that it was given. */
    vkDestroyPipeline(on->device, pipeline, NULL);
    pipeline = pipeline_of(on, odd);
    run_once(on, pipeline, odd, 5, false, 0);
    vkDestroyPipeline(on->device, pipeline, NULL);
}

static void order_graphs(const host *on, VkCommandBuffer commands, VkTensorARM tensor) {
    const VkPipelineStageFlags2 stage = VK_PIPELINE_STAGE_2_DATA_GRAPH_BIT_ARM;
    const VkAccessFlags2 write = VK_ACCESS_2_DATA_GRAPH_WRITE_BIT_ARM;
    const VkAccessFlags2 read = VK_ACCESS_2_DATA_GRAPH_READ_BIT_ARM;
    const VkMemoryBarrier2 all = {
        VK_STRUCTURE_TYPE_MEMORY_BARRIER_2, NULL, stage, write, stage, read};
    const VkTensorMemoryBarrierARM one = {
        VK_STRUCTURE_TYPE_TENSOR_MEMORY_BARRIER_ARM, NULL, stage, write, stage, read, 0, 0, tensor};
    const VkDependencyInfo info = {TYPE(DEPENDENCY_INFO), .pNext = &one, .memoryBarrierCount = 1,
                                   .pMemoryBarriers = &all};
    CALL(on, CmdPipelineBarrier2, commands, &info);
}

/* One session runs a to b, b to c and c to d, in one secondary command buffer. */
static void rebinding(host *on) {
    VkPipeline pipeline = pipeline_of(on, even);
    VkDataGraphPipelineSessionARM session = create_session(on, pipeline, 0);
    const work job = begin_work(on);
    matrix tensors[4];
    VkDescriptorSet sets[4];
    for (size_t i = 0; i < 4; i++) {
        tensors[i] = create_matrix(on, even.shape, 8, (i + 1) * PLACE);
        sets[i] = create_set(on, &job, on->set_layout);
    }
    values expected = fill(tensors[0], 7);
    for (int i = 0; i < 3; i++) {
        write_set(on, sets[i], tensors[i], tensors[i + 1]);
    }
    const VkCopyDescriptorSet both = {TYPE(COPY_DESCRIPTOR_SET), .srcSet = sets[1],
                                      .dstSet = sets[3], .descriptorCount = 2};
    vkUpdateDescriptorSets(on->device, 0, NULL, 1, &both);

    const VkCommandBufferAllocateInfo wanted = {
        TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = job.pool,
        .level = VK_COMMAND_BUFFER_LEVEL_SECONDARY, .commandBufferCount = 1};
    VkCommandBuffer secondary = NULL;
    OK(vkAllocateCommandBuffers(on->device, &wanted, &secondary));
    const VkCommandBufferInheritanceInfo nothing = {TYPE(COMMAND_BUFFER_INHERITANCE_INFO)};
    const VkCommandBufferBeginInfo begin = {TYPE(COMMAND_BUFFER_BEGIN_INFO),
                                            .pInheritanceInfo = &nothing};
    OK(vkBeginCommandBuffer(secondary, &begin));
    VkDescriptorSet in_order[] = {sets[0], sets[3], sets[2]};
    for (int i = 0; i < 3; i++) {
        dispatch(on, secondary, pipeline, session, in_order[i]);
        order_graphs(on, secondary, tensors[i + 1].tensor);
    }
    OK(vkEndCommandBuffer(secondary));
    vkCmdExecuteCommands(job.commands, 1, &secondary);
    OK(finish_work(on, job));
    for (int i = 0; i < 4; i++) {
        require_equal(tensors[i], expected);
        expected = result_of(expected, even);
        destroy_matrix(on, tensors[i]);
    }
    vkDestroyPipeline(on->device, pipeline, NULL); /* Ahead of its session. */
    destroy_session(on, session);
}

typedef struct shader {
    VkDescriptorSetLayout set_layouts[2]; /* The second is pushed. */
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkBuffer buffer;
} shader;

static shader create_shader(const host *on, size_t offset) {
    shader made;
    for (int i = 0; i < 2; i++) {
        const VkDescriptorSetLayoutBinding binding = {
            0, i ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC, 1,
            VK_SHADER_STAGE_COMPUTE_BIT, NULL};
        const VkDescriptorSetLayoutCreateInfo info = {
            TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = 1, .pBindings = &binding,
            .flags = i ? VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT : 0};
        OK(vkCreateDescriptorSetLayout(on->device, &info, NULL, &made.set_layouts[i]));
    }
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 8};
    const VkPipelineLayoutCreateInfo layout = {
        TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 2, .pSetLayouts = made.set_layouts,
        .pushConstantRangeCount = 1, .pPushConstantRanges = &range};
    OK(vkCreatePipelineLayout(on->device, &layout, NULL, &made.layout));
    const VkComputePipelineCreateInfo info = {
        TYPE(COMPUTE_PIPELINE_CREATE_INFO), .layout = made.layout,
        .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = load_module(on, "shader.spv"), .pName = "main"}};
    OK(vkCreateComputePipelines(on->device, NULL, 1, &info, NULL, &made.pipeline));
    vkDestroyShaderModule(on->device, info.stage.module, NULL);
    const VkBufferCreateInfo buffer = {TYPE(BUFFER_CREATE_INFO), .size = 1024,
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    OK(vkCreateBuffer(on->device, &buffer, NULL, &made.buffer));
    OK(vkBindBufferMemory(on->device, made.buffer, on->arena, offset));
    return made;
}

static void bind_shader(const host *on, const work *job, const shader *own) {
    const VkPipelineBindPoint point = VK_PIPELINE_BIND_POINT_COMPUTE;
    VkDescriptorBufferInfo range = {own->buffer, 0, 4};
    VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET), .descriptorCount = 1,
                                  .dstSet = create_set(on, job, own->set_layouts[0]),
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC,
                                  .pBufferInfo = &range};
    vkUpdateDescriptorSets(on->device, 1, &write, 0, NULL);
    vkCmdBindPipeline(job->commands, point, own->pipeline);
    for (uint32_t offset = 0; offset <= 256; offset += 256) {
        vkCmdBindDescriptorSets(job->commands, point, own->layout, 0, 1, &write.dstSet, 1, &offset);
    }
    range.offset = 512;
    write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    CALL(on, CmdPushDescriptorSetKHR, job->commands, point, own->layout, 1, 1, &write);
    const VkShaderStageFlags stage = VK_SHADER_STAGE_COMPUTE_BIT;
    vkCmdPushConstants(job->commands, own->layout, stage, 0, 8, (int32_t[]){41, 0});
    vkCmdPushConstants(job->commands, own->layout, stage, 4, 4, (int32_t[]){42});
}

static void compute_state(host *on) {
    const shader own = create_shader(on, (size_t)3 * PLACE);
    VkPipeline pipeline = pipeline_of(on, even);
    VkDataGraphPipelineSessionARM session = create_session(on, pipeline, 0);
    const matrix x = create_matrix(on, even.shape, 8, PLACE);
    const work job = begin_work(on);
    VkDescriptorSet set = create_set(on, &job, on->set_layout);
    write_set(on, set, x, x);
    bind_shader(on, &job, &own);
    dispatch(on, job.commands, pipeline, session, set);
    vkCmdDispatch(job.commands, 1, 1, 1);
    OK(finish_work(on, job));
    const int32_t *stored = (const int32_t *)(on->mapped + ((size_t)3 * PLACE));
    REQUIRE(stored[256 / 4] == 41 && stored[512 / 4] == 42);
    destroy_session(on, session); /* Ahead of its tensors. */
    destroy_matrix(on, x);
    vkDestroyPipeline(on->device, pipeline, NULL);
    vkDestroyBuffer(on->device, own.buffer, NULL);
    vkDestroyPipeline(on->device, own.pipeline, NULL);
    vkDestroyPipelineLayout(on->device, own.layout, NULL);
    vkDestroyDescriptorSetLayout(on->device, own.set_layouts[0], NULL);
    vkDestroyDescriptorSetLayout(on->device, own.set_layouts[1], NULL);
}

typedef struct worker {
    pthread_t thread;
    host *on;
    VkPipeline shared;
    size_t first;
} worker;

static void *keep_running(void *argument) {
    const worker *self = argument;
    for (int round = 0; round < 5; round++) {
        VkPipeline own = pipeline_of(self->on, odd);
        run_once(self->on, self->shared, even, 8 + (round % 2), false, self->first);
        run_once(self->on, own, odd, 5, false, self->first);
        vkDestroyPipeline(self->on->device, own, NULL);
    }
    return NULL;
}

/* Two instances, each with a device, a pipeline and two threads. */
static void threads(host *on) {
    host other;
    open_host(&other);
    worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){.on = i % 2 ? &other : on, .first = 3 * i};
        workers[i].shared = i < 2 ? pipeline_of(workers[i].on, even) : workers[i - 2].shared;
    }
    for (int i = 0; i < THREADS; i++) {
        REQUIRE(pthread_create(&workers[i].thread, NULL, keep_running, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    vkDestroyPipeline(on->device, workers[0].shared, NULL);
    vkDestroyPipeline(other.device, workers[1].shared, NULL);
    close_host(&other);
}

/* ASan's. What is still reachable at the end is no leak to it, so the heap's growth is shown. */
size_t heap_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

static void churn(host *on, long count) {
    size_t halfway = 0;
    for (long i = 0; i < count; i++) {
        halfway = i == count / 2 ? heap_bytes() : halfway;
        VkPipeline pipeline = pipeline_of(on, even);
        if (i % 50 == 0) {
            run_once(on, pipeline, even, 8, false, 0);
        }
        destroy_session(on, create_session(on, pipeline, 0));
        vkDestroyPipeline(on->device, pipeline, NULL);
    }
    printf("growth: %ld\n", (long)heap_bytes() - (long)halfway);
}

/* Each is refused with a message, and nothing runs. */
static void mistakes(host *on) {
    VkPipeline pipeline = pipeline_of(on, even);
    VkDataGraphPipelineSessionARM session = create_session(on, pipeline, 0);
    const matrix x = create_matrix(on, even.shape, 8, PLACE);
    const matrix y = create_matrix(on, even.shape, 8, (size_t)2 * PLACE);
    const matrix small = create_matrix(on, odd.shape, 5, (size_t)3 * PLACE);
    for (int mistake = 0; mistake < 3; mistake++) {
        const work job = begin_work(on);
        VkDescriptorSet set = create_set(on, &job, on->set_layout);
        if (mistake) {
            write_set(on, set, x, mistake == 1 ? small : y);
        }
        dispatch(on, job.commands, pipeline, session, set);
        write_set(on, set, y, x);
        REQUIRE(finish_work(on, job) == VK_ERROR_VALIDATION_FAILED_EXT);
    }
    destroy_matrix(on, x);
    destroy_matrix(on, y);
    destroy_matrix(on, small);
    destroy_session(on, session);
    vkDestroyPipeline(on->device, pipeline, NULL);
}

/* special.spv has the axis that is reversed as specialization constant 3, with the default 1. */
static void variations(host *on) {
    const int32_t others[COUNT] = {2, 7, 1, 8, 2, 8};
    const VkSpecializationMapEntry entry = {3, 4, 4};
    const VkSpecializationInfo axis = {1, &entry, 8, (int32_t[]){1, 0}};
    const graph_source graph = {"special.spv", {ROWS, 8}, others, &axis, 0};
    VkPipeline pipeline = pipeline_of(on, graph);
    run_once(on, pipeline, graph, 8, false, 0);
    vkDestroyPipeline(on->device, pipeline, NULL);
}

static void attempt(host *on, const char *file, VkPipelineCreateFlags2 flags) {
    VkPipeline pipeline = NULL;
    const graph_source graph = {file, {ROWS, 8}, constant, NULL, flags};
    printf("result: %d\n", create_pipeline(on, graph, &pipeline));
    print_log(on, pipeline);
    vkDestroyPipeline(on->device, pipeline, NULL);
}

int main(int count, char **words) {
    const struct {
        const char *name;
        void (*act)(host *);
    } habits[] = {{"layouts", layouts}, {"rebinding", rebinding}, {"compute-state", compute_state},
                  {"threads", threads}, {"mistakes", mistakes},   {"variations", variations}};
    host on;
    open_host(&on);
    for (int i = 1; i < count; i++) {
        memset(on.mapped, UNTOUCHED, ARENA_BYTES);
        size_t found = 0;
        while (found < sizeof habits / sizeof *habits &&
               strcmp(habits[found].name, words[i]) != 0) {
            found++;
        }
        if (found < sizeof habits / sizeof *habits) {
            habits[found].act(&on);
        } else if (strcmp(words[i], "churn") == 0) {
            churn(&on, strtol(words[++i], NULL, 10));
        } else if (strcmp(words[i], "if-stored") == 0) {
            attempt(&on, words[++i], VK_PIPELINE_CREATE_2_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT);
        } else {
            attempt(&on, words[i], 0);
        }
    }
    close_host(&on);
    return 0;
}
