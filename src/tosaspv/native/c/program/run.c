/* Runs the model on IN_DIR/input_N.npy, writes OUT_DIR/output_N.npy, and can time it. */

#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L /* NOLINT: this is how POSIX is asked for. */
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef _WIN32
#include <direct.h>
#define mkdir(path, mode) _mkdir(path)
#define clock_gettime(clock, time) timespec_get(time, TIME_UTC)
#else
#include <sys/stat.h>
#endif

#include "host.h"
#include "model.h"
#include "npy.h"

enum { MOST_PATH = 4096, MOST_RUNS = 1000000 };

static const char USAGE[] =
    "usage: run IN_DIR OUT_DIR [options]\n"
    "  --runs N        after the run that is written, time N more\n"
    "  --route NAME    graph, compute, or a GPU family; by default the best\n"
    "  --device NAME   a device's number, or a part of its name\n"
    "  --weights FILE  by default " WEIGHTS_FILE ", beside this program\n";

typedef struct options {
    const char *inputs, *outputs, *route, *device, *weights;
    long runs;
} options;

/* A range and a stage for each input and then each output. */
typedef struct work {
    uint32_t variant, input_count, port_count;
    tosaspv_range *ranges;
    host_buffer **stages;
    VkCommandBuffer *parts;
} work;

static bool parse(int count, char **words, options *parsed) {
    const char *runs = "0";
    const char *names[] = {"--runs", "--route", "--device", "--weights"};
    const char **values[] = {&runs, &parsed->route, &parsed->device, &parsed->weights};
    const size_t known = sizeof names / sizeof *names;
    for (int i = 1; i < count; i++) {
        size_t option = 0;
        while (option < known && strcmp(words[i], names[option]) != 0) {
            option++;
        }
        if (option < known && i + 1 < count) {
            *values[option] = words[++i];
        } else if (words[i][0] == '-' || parsed->outputs) {
            return false;
        } else {
            *(parsed->inputs ? &parsed->outputs : &parsed->inputs) = words[i];
        }
    }
    char *end = NULL;
    parsed->runs = strtol(runs, &end, 10);
    return parsed->outputs && !*end && parsed->runs >= 0 && parsed->runs <= MOST_RUNS;
}

/* The first whose inputs have the files' shapes. With only one, reading says what is wrong. */
static bool choose_variant(const char *folder, uint32_t *chosen) {
    for (*chosen = 0; *chosen < MODEL.variant_count; ++*chosen) {
        bool is_shaped = true;
        for (uint32_t i = 0; MODEL.variant_count > 1 && is_shaped && i < MODEL.input_count; i++) {
            char path[MOST_PATH];
            snprintf(path, sizeof path, "%s/input_%u.npy", folder, (unsigned)i);
            if (!npy_has_shape(path, &MODEL.variants[*chosen].inputs[i], &is_shaped)) {
                return false;
            }
        }
        if (is_shaped) {
            return true;
        }
    }
    fprintf(stderr, "error: %s: no variant has these inputs' shapes; the model takes", folder);
    for (uint32_t variant = 0; variant < MODEL.variant_count; variant++) {
        for (uint32_t i = 0; i < MODEL.input_count; i++) {
            npy_print_shape(&MODEL.variants[variant].inputs[i]);
        }
        fputs(variant + 1 < MODEL.variant_count ? ", or" : "\n", stderr);
    }
    return false;
}

static const tosaspv_tensor *tensor_at(const work *job, uint32_t port) {
    const tosaspv_variant *ports = &MODEL.variants[job->variant];
    return port < job->input_count ? &ports->inputs[port]
                                   : &ports->outputs[port - job->input_count];
}

/* Between the mapped buffers and the device's own, for the inputs or for the outputs. */
static bool transfer(host *app, const work *job, bool is_in) {
    VkCommandBuffer commands = host_begin(app);
    if (!commands) {
        return false;
    }
    for (uint32_t port = 0; port < job->port_count; port++) {
        if (is_in != (port < job->input_count)) {
            continue;
        }
        const VkBufferCopy extent = {0, 0, tensor_at(job, port)->bytes};
        VkBuffer stage = job->stages[port]->buffer;
        VkBuffer bound = job->ranges[port].buffer;
        vkCmdCopyBuffer(commands, is_in ? stage : bound, is_in ? bound : stage, 1, &extent);
    }
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &barrier, 0, NULL, 0, NULL);
    return host_end(commands) && host_run(app, &commands, 1);
}

static bool has_no_further_input(const char *folder) {
    char path[MOST_PATH];
    snprintf(path, sizeof path, "%s/input_%u.npy", folder, (unsigned)MODEL.input_count);
    FILE *file = fopen(path, "rb");
    if (file) {
        fclose(file);
    }
    return !file || host_fail(path, "the model has no such input");
}

static bool read_inputs(host *app, const work *job, const char *folder) {
    for (uint32_t port = 0; port < job->port_count; port++) {
        const VkDeviceSize size = tensor_at(job, port)->padded_bytes;
        const host_buffer *bound = host_create_buffer(app, size, false);
        job->stages[port] = bound ? host_create_buffer(app, size, true) : NULL;
        if (!bound || !job->stages[port]) {
            return false;
        }
        job->ranges[port].buffer = bound->buffer;
        char path[MOST_PATH];
        snprintf(path, sizeof path, "%s/input_%u.npy", folder, (unsigned)port);
        if (port < MODEL.input_count &&
            !npy_read(path, tensor_at(job, port), job->stages[port]->mapped)) {
            return false;
        }
    }
    return has_no_further_input(folder) && transfer(app, job, true);
}

/* Each is written beside its place and then renamed, so that a failure spoils no earlier file. */
static bool write_outputs(const work *job, const char *folder) {
    mkdir(folder, 0777); /* If this fails and matters, so does writing into it. */
    for (uint32_t i = 0; i < MODEL.output_count; i++) {
        char path[MOST_PATH];
        char draft[MOST_PATH];
        snprintf(path, sizeof path, "%s/output_%u.npy", folder, (unsigned)i);
        snprintf(draft, sizeof draft, "%s/.tosaspv-output_%u.tmp", folder, (unsigned)i);
        const uint32_t port = job->input_count + i;
        if (!npy_write(draft, tensor_at(job, port), job->stages[port]->mapped)) {
            return false;
        }
#ifdef _WIN32
        remove(path);
#endif
        if (rename(draft, path) != 0) {
            remove(draft);
            return host_fail(path, "cannot be replaced");
        }
        printf("wrote %s\n", path);
    }
    return true;
}

static bool record(host *app, const work *job) {
    const tosaspv_range *outputs = job->ranges + job->input_count;
    if (!host_succeeded(
            tosaspv_bind_variant(app->session, 0, job->variant, job->ranges, outputs))) {
        return false;
    }
    for (uint32_t part = 0; part < tosaspv_part_count(app->session); part++) {
        VkCommandBuffer commands = job->parts[part] = host_begin(app);
        if (!commands || !host_succeeded(tosaspv_record_part(app->session, 0, part, commands)) ||
            !host_end(commands)) {
            return false;
        }
    }
    return true;
}

static bool infer(host *app, const work *job) {
    return host_run(app, job->parts, tosaspv_part_count(app->session));
}

static bool has_no_fault(host *app) {
    if (!MODEL.fault_count) {
        return true;
    }
    const host_buffer *stage = host_create_buffer(app, sizeof(tosaspv_report), true);
    VkCommandBuffer commands = stage ? host_begin(app) : VK_NULL_HANDLE;
    if (!stage || !commands) {
        return false;
    }
    const tosaspv_range to = {stage->buffer, 0};
    tosaspv_record_read_report(app->session, to, commands);
    if (!host_end(commands) || !host_run(app, &commands, 1)) {
        return false;
    }
    tosaspv_report report;
    memcpy(&report, stage->mapped, sizeof report);
    const tosaspv_status status = tosaspv_reported(&MODEL, report);
    if (status.result != TOSASPV_BAD_DATA) {
        return host_succeeded(status);
    }
    fprintf(stderr, "error: %s: %s", status.subject, status.message);
    if (MODEL.faults[report.fault - 1].has_value) {
        fprintf(stderr, "; found value = %ld", (long)report.value);
    }
    fputs("\n", stderr);
    return false;
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((double)now.tv_sec * 1e3) + ((double)now.tv_nsec / 1e6);
}

static int in_order(const void *left, const void *right) {
    const double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static bool time_runs(host *app, const work *job, size_t runs) {
    double *times = (double *)calloc(runs, sizeof *times);
    bool has_run = times || host_fail("the host", "out of memory");
    for (size_t i = 0; times && has_run && i < runs; i++) {
        const double start = milliseconds();
        has_run = infer(app, job);
        times[i] = milliseconds() - start;
    }
    if (times && has_run) {
        qsort(times, runs, sizeof *times, in_order);
        printf("inference: %.3f ms (median of %zu; %.3f to %.3f)\n", times[runs / 2], runs,
               times[0], times[runs - 1]);
    }
    free(times);
    return has_run;
}

static bool run(host *app, const options *given, uint32_t variant) {
    const uint32_t ports = MODEL.input_count + MODEL.output_count;
    const work job = {
        variant,
        MODEL.input_count,
        ports,
        (tosaspv_range *)calloc(ports + 1, sizeof(tosaspv_range)),
        (host_buffer **)calloc(ports + 1, sizeof(host_buffer *)),
        (VkCommandBuffer *)calloc(tosaspv_part_count(app->session), sizeof(VkCommandBuffer)),
    };
    const bool has_room = job.ranges && job.stages && job.parts;
    if (!has_room) {
        host_fail("the host", "out of memory");
    }
    const bool has_run = has_room && read_inputs(app, &job, given->inputs) && record(app, &job) &&
                         infer(app, &job) && transfer(app, &job, false) && has_no_fault(app) &&
                         write_outputs(&job, given->outputs) &&
                         (given->runs == 0 || time_runs(app, &job, (size_t)given->runs));
    free((void *)job.parts);
    free((void *)job.stages);
    free(job.ranges);
    return has_run;
}

int main(int count, char **words) {
    options given = {NULL, NULL, NULL, NULL, NULL, 0};
    if (!parse(count, words, &given)) {
        fputs(USAGE, stderr);
        return 2;
    }
    size_t folder = strlen(words[0]);
    while (folder && !strchr("/\\", words[0][folder - 1])) {
        folder--;
    }
    char beside[MOST_PATH];
    snprintf(beside, sizeof beside, "%.*s%s", (int)folder, words[0], WEIGHTS_FILE);
    host app;
    memset(&app, 0, sizeof app);
    uint32_t variant = 0;
    const bool has_run = choose_variant(given.inputs, &variant) &&
                         host_open(&app, &MODEL, given.device, given.route) &&
                         host_load(&app, &MODEL, given.weights ? given.weights : beside, 1) &&
                         run(&app, &given, variant);
    host_close(&app);
    return has_run ? EXIT_SUCCESS : EXIT_FAILURE;
}
