#include "programs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler.h"
#include "layer_facts.h"
#include "messages.h"

enum { KEY_BYTES = 96, PATH_BYTES = PATH_MAX + (3 * KEY_BYTES) };

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

VkResult explained(tosaspv_status status, found_program *found) {
    snprintf(found->problem, sizeof found->problem, "%s%s%s", status.message,
             *status.subject ? ": " : "", status.subject);
    return status.result;
}

void release_program(found_program *found) {
    tosaspv_unload(&found->file);
    free(found->bytes);
    found->bytes = NULL;
}

static void write_hex(char *text, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        snprintf(text + (2 * i), 3, "%02x", bytes[i]);
    }
}

/* As `Device.cache_key`, by which the compiler finds the same device. */
static void write_device_key(const layer_device *device, char key[KEY_BYTES]) {
    const VkPhysicalDeviceProperties basics = properties_of(&device->gpu, NULL);
    const int length = snprintf(key, KEY_BYTES, "%x-%x-%x-", basics.vendorID, basics.deviceID,
                                basics.driverVersion);
    write_hex(key + length, basics.pipelineCacheUUID, VK_UUID_SIZE);
}

/* It closes the file. What it read is followed by a zero, so that it can be taken as text. */
static size_t read_all(int file, found_program *found) {
    struct stat status;
    const size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    found->bytes = malloc(size + 1);
    size_t done = 0;
    for (ssize_t count = 1; found->bytes && done < size && count > 0;) {
        count = pread(file, found->bytes + done, size - done, (off_t)done);
        done += count > 0 ? (size_t)count : 0;
    }
    if (found->bytes) {
        found->bytes[done] = 0;
    }
    close(file);
    return done;
}

/* The request's digest comes first, so a file under another's name is not taken for it. */
static tosaspv_status load(const layer_device *device, const uint8_t *digest, size_t size,
                           found_program *found) {
    if (size < DIGEST_BYTES || memcmp(found->bytes, digest, DIGEST_BYTES) != 0) {
        return failure(TOSASPV_BAD_FILE, "this is not the graph's program", "");
    }
    TRY(tosaspv_load(found->bytes + DIGEST_BYTES, size - DIGEST_BYTES, &found->file));
    return tosaspv_choose(&found->file.model, &device->gpu, "compute", &found->route);
}

static bool load_stored(const layer_device *device, const char *path, const uint8_t *digest,
                        found_program *found) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return false;
    }
    futimens(file, NULL); /* The cache drops the programs that go unused. */
    const size_t size = read_all(file, found);
    found->was_stored = explained(load(device, digest, size, found), found) == VK_SUCCESS;
    if (!found->was_stored) {
        say(device, WARNING_MESSAGE, "%s is not used: %s", path, found->problem);
        release_program(found);
    }
    return found->was_stored;
}

static VkResult take_reply(const layer_device *device, int file, const uint8_t *digest,
                           found_program *found) {
    const size_t size = read_all(file, found);
    const char *verdicts[] = {ILLEGAL_REPLY, UNSUPPORTED_REPLY};
    for (size_t i = 0; size && i < COUNT_OF(verdicts); i++) {
        if (strncmp(found->bytes, verdicts[i], strlen(verdicts[i])) == 0) {
            const char *text = found->bytes + strlen(verdicts[i]);
            return explained(failure(i ? TOSASPV_UNSUPPORTED : TOSASPV_MISUSE, text, ""), found);
        }
    }
    const tosaspv_status status = size ? load(device, digest, size, found)
                                       : lacking("the compiler ended without a reply", "");
    return explained(status, found) == VK_SUCCESS ? VK_SUCCESS : TOSASPV_UNSUPPORTED;
}

VkResult find_program(const layer_device *device, const graph_request *request,
                      found_program *found) {
    uint8_t digest[DIGEST_BYTES];
    const tosaspv_status status = digest_request(request, digest);
    if (status.result != VK_SUCCESS) {
        return explained(status, found);
    }
    char graph_key[KEY_BYTES];
    char device_key[KEY_BYTES];
    write_hex(graph_key, digest, DIGEST_BYTES / 2);
    write_device_key(device, device_key);

    /* A program for whole families of devices has no device in its name. */
    const char *folder = setting(PROGRAMS_VARIABLE);
    const char *families = setting(FAMILIES_VARIABLE);
    char own[PATH_BYTES] = "";
    char portable[PATH_BYTES] = "";
    if (folder && strlen(folder) < PATH_MAX) {
        snprintf(own, sizeof own, "%s/%s-%s.program", folder, graph_key, device_key);
        snprintf(portable, sizeof portable, "%s/%s.program", folder, graph_key);
    }
    if (!families && !request->wants_ladder &&
        (load_stored(device, own, digest, found) || load_stored(device, portable, digest, found))) {
        return VK_SUCCESS;
    }
    if (request->info->flags & VK_PIPELINE_CREATE_2_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT) {
        return VK_PIPELINE_COMPILE_REQUIRED;
    }
    const char *python = setting(PYTHON_VARIABLE);
    if (!python) {
        const char *problem = PYTHON_VARIABLE " names no compiler, and there is no stored program";
        return explained(lacking(problem, own), found);
    }
    const char *plans = request->wants_ladder ? WHOLE_LADDER : BEST_PLAN;
    const int reply = families ? run_compiler(python, request, device_key, families, portable)
                               : run_compiler(python, request, device_key, plans, own);
    if (reply < 0) {
        snprintf(found->problem, MESSAGE_BYTES, "cannot run %s: %m", python);
        return TOSASPV_UNSUPPORTED;
    }
    return take_reply(device, reply, digest, found);
}
