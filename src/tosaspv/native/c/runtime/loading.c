/* Loading a program file, whose format program/program_file.py describes. */

#include "table_readers.h"
#include "verifying.h"
#include "weights.h"

enum { MAGIC_BYTES = 16, VERSION_BYTES = 32, HEADER_BYTES = 64, WEIGHTS_ALIGNMENT = 16 };

static tosaspv_status damaged(const char *subject) {
    return failure(TOSASPV_BAD_FILE, "the program file is damaged", subject);
}

static bool is_text(const char *letters, int room) {
    int length = 0;
    while (length < room && letters[length] > ' ' && letters[length] <= '~') {
        length++;
    }
    for (int i = length; i < room; i++) {
        if (letters[i]) {
            return false;
        }
    }
    return length < room;
}

static tosaspv_status check_header(const char *bytes, size_t size) {
    if (size < MAGIC_BYTES || memcmp(bytes, TOSASPV_FILE_MAGIC, MAGIC_BYTES) != 0) {
        return failure(TOSASPV_BAD_FILE, "this is not a program file", "");
    }
    const char *version = bytes + MAGIC_BYTES;
    if (size < HEADER_BYTES || !is_text(version, VERSION_BYTES)) {
        return damaged("header");
    }
    if (strcmp(version, TOSASPV_TABLES_VERSION_NAME) != 0) {
        return failure(TOSASPV_BAD_FILE,
                       "this runtime reads program files of version " TOSASPV_TABLES_VERSION_NAME
                       ", and the file has another",
                       version);
    }
    return success();
}

static tosaspv_status read_file(const uint8_t *bytes, size_t size, tosaspv_file *file) {
    reader from = {bytes + MAGIC_BYTES + VERSION_BYTES, bytes + size, NULL, false, false};
    const uint64_t table_bytes = read_number(&from, 8);
    const uint64_t checksum = read_number(&from, 8);
    if (table_bytes > size - HEADER_BYTES ||
        checksum != tosaspv_checksum(from.next, (size_t)table_bytes)) {
        return damaged("tables");
    }
    from.end = from.next + table_bytes;
    read_model(&from, &file->model);
    file->allocations = from.allocations;
    if (from.is_out_of_memory) {
        return failure(VK_ERROR_OUT_OF_HOST_MEMORY, "the host is out of memory", "");
    }
    if (from.is_cut_short || from.next != from.end) {
        return damaged("tables");
    }
    size_t start = HEADER_BYTES + (size_t)table_bytes;
    while (start % WEIGHTS_ALIGNMENT && start < size && bytes[start] == 0) {
        start++;
    }
    file->weights = bytes + start;
    file->weights_bytes = size - start;
    if (start % WEIGHTS_ALIGNMENT ||
        tosaspv_check_weights(&file->model, file->weights, file->weights_bytes).result) {
        return damaged("weights");
    }
    const char *faulty = tosaspv_faulty_table(&file->model);
    return faulty ? damaged(faulty) : success();
}

tosaspv_status tosaspv_load(const void *bytes, size_t size, tosaspv_file *file) {
    memset(file, 0, sizeof *file);
    if (!bytes || (uintptr_t)bytes % sizeof(uint32_t)) {
        return failure(TOSASPV_MISUSE, "the file's bytes must be given, aligned to 4", "");
    }
    TRY(check_header((const char *)bytes, size));
    const tosaspv_status status = read_file((const uint8_t *)bytes, size, file);
    if (status.result != VK_SUCCESS) {
        tosaspv_unload(file);
    }
    return status;
}

void tosaspv_unload(tosaspv_file *file) {
    allocation *next = (allocation *)file->allocations;
    while (next) {
        allocation *freed = next;
        next = freed->next;
        free(freed);
    }
    memset(file, 0, sizeof *file);
}
