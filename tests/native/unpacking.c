/* unpacking archive|code [FILE COUNT]...: writes what each FILE holds to FILE.out, and prints
   "whole" or the runtime's message. An archive gives its first COUNT bytes. */

#include <stdio.h>

#include "../runtime/archive.h"
#include "../runtime/compact_code.h"
#include "host.h"

static bool report(tosaspv_status status, const char *path, const void *data, size_t size) {
    char name[4096];
    if (status.result != VK_SUCCESS) {
        return puts(status.message) >= 0;
    }
    FILE *file = snprintf(name, sizeof name, "%s.out", path) > 0 ? fopen(name, "wb") : NULL;
    const bool is_written = file && fwrite(data, 1, size, file) == size;
    return file && fclose(file) == 0 && is_written && puts("whole") >= 0;
}

static bool unpack(bool is_code, const char *path, size_t count) {
    size_t size = 0;
    char *read = host_read_file(path, &size);
    uint8_t *bytes = read ? (uint8_t *)malloc(size) : NULL; /* Exact, for the sanitizer. */
    uint32_t *words = is_code ? NULL : (uint32_t *)malloc(count);
    bool is_done = bytes && (is_code || words);
    if (is_done) {
        memcpy(bytes, read, size);
        const tosaspv_status status = is_code ? tosaspv_restore_code(bytes, size, &words, &count)
                                              : tosaspv_unpack(bytes, size, (uint8_t *)words, count);
        is_done = report(status, path, words, is_code ? count * sizeof *words : count);
    }
    free(words);
    free(bytes);
    free(read);
    return is_done;
}

int main(int argc, char **argv) {
    for (int i = 2; i + 1 < argc; i += 2) {
        if (!unpack(strcmp(argv[1], "code") == 0, argv[i], strtoul(argv[i + 1], NULL, 10))) {
            return 1;
        }
    }
    return 0;
}
