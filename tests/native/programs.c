/* An application that knows no model until it runs:

   programs run FILE ROUTE STEPS RESULTS   STEPS has a variant's number and its inputs for each run.
                                           RESULTS gets each run's outputs, and then the state.
   programs load FILE...                   prints what loading each file says
   programs damage FILE COUNT              spoils each of the first COUNT bytes in turn */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

enum { FRAMES = 2, MOST_PORTS = 8, MOST_PARTS = 64 };

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)
#define SUCCEEDS(call) EXPECT(host_succeeded(call))

static void create(host *app, const tosaspv_file *file) {
    tosaspv_create_info info;
    memset(&info, 0, sizeof info);
    info.model = &file->model;
    info.route = app->route;
    info.gpu = app->gpu;
    info.device = app->device;
    info.weights = file->weights;
    info.weights_bytes = file->weights_bytes;
    info.frame_count = FRAMES;
    SUCCEEDS(tosaspv_create(&info, &app->session));
    VkCommandBuffer commands = host_begin(app);
    SUCCEEDS(tosaspv_record_upload(app->session, commands));
    EXPECT(host_end(commands) && host_run(app, &commands, 1));
    tosaspv_finish_upload(app->session);
}

/* Each lies at an offset in a buffer of its own. */
static void make_ports(host *app, const tosaspv_tensor *tensors, uint32_t count,
                       tosaspv_range *ranges, char **mapped) {
    const VkDeviceSize offset = 256;
    EXPECT(count <= MOST_PORTS);
    for (uint32_t i = 0; i < count; i++) {
        const host_buffer *made = host_create_buffer(app, offset + tensors[i].padded_bytes, true);
        EXPECT(made);
        ranges[i].buffer = made->buffer;
        ranges[i].offset = offset;
        mapped[i] = (char *)made->mapped + offset;
    }
}

/* The first frame is recorded in parts, and the second as a whole. */
static void infer(host *app, uint32_t frame) {
    VkCommandBuffer commands[MOST_PARTS];
    const uint32_t parts = frame ? 1 : tosaspv_part_count(app->session);
    EXPECT(parts <= MOST_PARTS);
    for (uint32_t part = 0; part < parts; part++) {
        commands[part] = host_begin(app);
        SUCCEEDS(frame ? tosaspv_record(app->session, frame, commands[part])
                       : tosaspv_record_part(app->session, frame, part, commands[part]));
        EXPECT(host_end(commands[part]));
    }
    EXPECT(host_run(app, commands, parts));
}

static void take_steps(host *app, const tosaspv_model *model, const char *path, FILE *results) {
    size_t size = 0;
    char *steps = host_read_file(path, &size);
    EXPECT(steps);
    uint32_t frame = 0;
    for (size_t next = 0; next < size; frame = (frame + 1) % FRAMES) {
        const uint32_t number = (unsigned char)steps[next++];
        const tosaspv_variant *variant = &model->variants[number];
        tosaspv_range inputs[MOST_PORTS];
        tosaspv_range outputs[MOST_PORTS];
        char *mapped[MOST_PORTS] = {NULL};
        make_ports(app, variant->inputs, variant->input_count, inputs, mapped);
        for (uint32_t i = 0; i < variant->input_count; i++) {
            memcpy(mapped[i], steps + next, variant->inputs[i].bytes);
            next += variant->inputs[i].bytes;
        }
        make_ports(app, variant->outputs, variant->output_count, outputs, mapped);
        EXPECT(tosaspv_bind_variant(app->session, frame, model->variant_count, inputs, outputs)
                   .result == TOSASPV_MISUSE);
        SUCCEEDS(tosaspv_bind_variant(app->session, frame, number, inputs, outputs));
        infer(app, frame);
        for (uint32_t i = 0; i < variant->output_count; i++) {
            fwrite(mapped[i], 1, variant->outputs[i].bytes, results);
        }
    }
    free(steps);
}

static void write_state(host *app, const tosaspv_model *model, FILE *results) {
    tosaspv_range ranges[MOST_PORTS];
    char *mapped[MOST_PORTS] = {NULL};
    make_ports(app, model->states, model->state_count, ranges, mapped);
    for (uint32_t i = 0; i < model->state_count; i++) {
        VkCommandBuffer commands = host_begin(app);
        SUCCEEDS(tosaspv_record_read_state(app->session, i, ranges[i], commands));
        EXPECT(host_end(commands) && host_run(app, &commands, 1));
        fwrite(mapped[i], 1, model->states[i].bytes, results);
    }
}

static void run(char **words) {
    size_t size = 0;
    char *bytes = host_read_file(words[0], &size);
    tosaspv_file file;
    SUCCEEDS(tosaspv_load(bytes, size, &file));
    host app;
    memset(&app, 0, sizeof app);
    EXPECT(host_open(&app, &file.model, NULL, words[1]));
    create(&app, &file);
    free(bytes);
    FILE *results = fopen(words[3], "wb");
    EXPECT(results);
    take_steps(&app, &file.model, words[2], results);
    write_state(&app, &file.model, results);
    fclose(results);
    host_close(&app);
    tosaspv_unload(&file);
}

static void load(const char *path) {
    size_t size = 0;
    char *bytes = host_read_file(path, &size);
    tosaspv_file file;
    const tosaspv_status status = tosaspv_load(bytes, size, &file);
    printf("%s: %s\n", status.result == VK_SUCCESS ? "loaded" : status.message, status.subject);
    tosaspv_unload(&file);
    free(bytes);
}

/* A cut file is in memory of just its size, so that the sanitizer sees a read past its end. */
static void damage(const char *path, size_t count) {
    size_t size = 0;
    char *bytes = host_read_file(path, &size);
    tosaspv_file file;
    EXPECT(bytes && count <= size);
    for (size_t place = 0; place < count; place++) {
        const char whole = bytes[place];
        bytes[place] = (char)(whole ^ (1 << (place % 7)));
        EXPECT(tosaspv_load(bytes, size, &file).result == TOSASPV_BAD_FILE);
        bytes[place] = whole;
        char *cut = (char *)malloc(place + 1);
        EXPECT(cut);
        memcpy(cut, bytes, place + 1);
        EXPECT(tosaspv_load(cut, place + 1, &file).result == TOSASPV_BAD_FILE);
        free(cut);
    }
    SUCCEEDS(tosaspv_load(bytes, size, &file));
    tosaspv_unload(&file);
    free(bytes);
}

int main(int count, char **words) {
    EXPECT(count >= 3);
    if (strcmp(words[1], "run") == 0) {
        run(words + 2);
    } else if (strcmp(words[1], "damage") == 0) {
        damage(words[2], strtoul(words[3], NULL, 10));
    } else {
        for (int i = 2; i < count; i++) {
            load(words[i]);
        }
    }
    return EXIT_SUCCESS;
}
