/* Like Vulkan's devices, the host is taken to be little-endian. */

#include "npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

enum { MOST_RANK = 32, MOST_ELEMENT_BYTES = 8, MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64 };
enum { MOST_TEXT = 1024 };
static const char MAGIC[] = "\223NUMPY";

typedef struct header {
    char element[4]; /* Such as "<f4". */
    bool is_fortran;
    uint32_t rank;
    int64_t shape[MOST_RANK];
    size_t data_offset;
} header;

static size_t bytes_of(const char *element) { return (size_t)(element[2] - '0'); }

/* What follows `key` and its colon in the header's dictionary, or "". */
static const char *value_of(const char *text, const char *key) {
    const char *found = strstr(text, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static bool parse_shape(const char *text, header *parsed) {
    if (*text != '(') {
        return false;
    }
    for (text++; parsed->rank < MOST_RANK && isdigit((unsigned char)*text);) {
        char *end = NULL;
        parsed->shape[parsed->rank++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L, ");
    }
    return *text == ')';
}

static bool parse_header(char *file, size_t size, header *parsed) {
    if (size < MAGIC_BYTES + 6 || memcmp(file, MAGIC, MAGIC_BYTES) != 0) {
        return false;
    }
    const size_t length_bytes = file[MAGIC_BYTES] == 1 ? 2 : 4;
    const size_t start = MAGIC_BYTES + 2 + length_bytes;
    uint32_t length = 0;
    memcpy(&length, file + MAGIC_BYTES + 2, length_bytes);
    if (length == 0 || length > size - start) {
        return false;
    }
    parsed->data_offset = start + length;
    file[parsed->data_offset - 1] = '\0'; /* In place of its newline. */
    const char *element = value_of(file + start, "descr");
    if (strlen(element) < 5 || element[4] != element[0] || !strchr("1248", element[3])) {
        return false;
    }
    memcpy(parsed->element, element + 1, 3);
    parsed->is_fortran = *value_of(file + start, "fortran_order") == 'T';
    return parse_shape(value_of(file + start, "shape"), parsed);
}

static void format_shape(char *text, uint32_t rank, const int64_t *shape) {
    size_t length = (size_t)snprintf(text, MOST_TEXT, "(");
    for (uint32_t axis = 0; axis < rank; axis++) {
        const char *after = axis + 1 < rank ? ", " : "";
        length += (size_t)snprintf(text + length, MOST_TEXT - length, "%" PRId64 "%s", shape[axis],
                                   rank == 1 ? "," : after);
    }
    snprintf(text + length, MOST_TEXT - length, ")");
}

static bool is_shape(const header *found, uint32_t rank, const int64_t *shape) {
    return found->rank == rank && (!rank || memcmp(found->shape, shape, rank * sizeof *shape) == 0);
}

static bool has_shape(const header *found, const tosaspv_tensor *tensor) {
    return is_shape(found, tensor->source_rank, tensor->source_shape) ||
           is_shape(found, tensor->rank, tensor->shape);
}

static bool fits(const char *path, const header *found, const tosaspv_tensor *tensor) {
    char shape[MOST_TEXT];
    char wanted[MOST_TEXT];
    format_shape(shape, found->rank, found->shape);
    format_shape(wanted, tensor->source_rank, tensor->source_shape);
    if (has_shape(found, tensor) && strstr(tensor->accepted, found->element + 1)) {
        return true;
    }
    fprintf(stderr, "error: %s: input '%s' needs %s %s, and got %s %s\n", path, tensor->name,
            tensor->source_element + 1, wanted, found->element + 1, shape);
    return false;
}

/* Where a Fortran-order array has the element that C order has at `place`. */
static size_t fortran_place(const header *found, size_t place) {
    size_t moved = 0;
    for (uint32_t axis = found->rank; axis-- > 0;) {
        const size_t size = (size_t)found->shape[axis];
        moved = (moved * size) + (place % size);
        place /= size;
    }
    return moved;
}

/* The float nearest to `wide` or, if only that is plain, its neighbour on the side of `wide`.
   The model takes a plain number, which is whole or a small sixteenth, to be exact. */
static float kept_from_plain(double wide) {
    float nearest = (float)wide;
    const double size = nearest < 0 ? -nearest : nearest;
    const double steps = size < 128.0 ? 16 * size : size;
    if (nearest == wide || !(size < 8388608.0) || steps != (double)(int32_t)steps) {
        return nearest;
    }
    if (nearest == 0) {
        return wide < 0 ? -FLT_MIN : FLT_MIN;
    }
    uint32_t bits = 0;
    memcpy(&bits, &nearest, sizeof bits);
    bits = (wide < 0 ? -wide : wide) > size ? bits + 1 : bits - 1;
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

/* Whether the model can hold an element of `stored` bytes. If so, its first bytes are made that. */
static bool narrow(const tosaspv_tensor *tensor, size_t stored, char *element) {
    const char kind = tensor->element[1];
    if (8 * stored <= tensor->bits || kind == 'b') {
        return true;
    }
    if (kind == 'f') {
        double wide = 0;
        memcpy(&wide, element, sizeof wide);
        const float narrowed = tensor->is_decisive ? kept_from_plain(wide) : (float)wide;
        memcpy(element, &narrowed, sizeof narrowed);
        /* Between these sizes a double has every whole number, and a float has not. */
        const double size = wide < 0 ? -wide : wide;
        const bool is_counted = size > 16777216.0 && size <= 9007199254740992.0;
        return is_counted ? narrowed == wide : !isinf(narrowed) || isinf(wide);
    }
    if (kind == 'i' && element[stored - 1] & 0x80) {
        memset(element + stored, 0xFF, MOST_ELEMENT_BYTES - stored);
    }
    int64_t wide = 0;
    memcpy(&wide, element, sizeof wide);
    const int64_t half = (int64_t)1 << (tensor->bits - 1);
    return kind == 'u' ? wide >= 0 && wide < 2 * half : wide >= -half && wide < half;
}

static void widen(char kind, const char *from, char *to) {
    float real = 0;
    int32_t integer = 0;
    memcpy(&real, from, sizeof real);
    memcpy(&integer, from, sizeof integer);
    const double wide_real = real;
    const int64_t wide_integer = kind == 'u' ? (int64_t)(uint32_t)integer : integer;
    memcpy(to, kind == 'f' ? (const void *)&wide_real : &wide_integer, MOST_ELEMENT_BYTES);
}

static double larger_in_size(double largest, const char *element) {
    double wide = 0;
    memcpy(&wide, element, sizeof wide);
    const double size = wide < 0 ? -wide : wide;
    return size > largest && !isinf(size) ? size : largest;
}

static bool convert(const char *path, const header *found, const char *data, size_t size,
                    const tosaspv_tensor *tensor, char *elements) {
    const size_t stored = bytes_of(found->element);
    const size_t held = bytes_of(tensor->element);
    const size_t count = (size_t)tensor->bytes / held;
    if (size / stored < count) {
        return host_fail(path, "its data is cut short");
    }
    double largest = 0; /* Of the finite doubles. */
    for (size_t i = 0; i < count; i++) {
        const char *from = data + (stored * (found->is_fortran ? fortran_place(found, i) : i));
        char element[MOST_ELEMENT_BYTES] = {0};
        for (size_t byte = 0; byte < stored; byte++) {
            element[byte] = from[found->element[0] == '>' ? stored - 1 - byte : byte];
        }
        if (tensor->element[1] == 'f' && stored == sizeof largest) {
            largest = larger_in_size(largest, element);
        }
        if (!narrow(tensor, stored, element)) {
            fprintf(stderr, "error: %s: element %zu does not fit %u bits\n", path, i,
                    (unsigned)tensor->bits);
            return false;
        }
        memcpy(elements + (i * held), element, held);
    }
    return largest == 0 || largest >= FLT_MIN || host_fail(path, "it is too small for 32 bits");
}

/* The whole file, to be freed, or NULL. */
static char *opened(const char *path, header *found, size_t *size) {
    char *file = host_read_file(path, size);
    memset(found, 0, sizeof *found);
    if (file && !parse_header(file, *size, found)) {
        host_fail(path, "not an array of numbers as `np.save` writes one");
        free(file);
        return NULL;
    }
    return file;
}

bool npy_has_shape(const char *path, const tosaspv_tensor *tensor, bool *is_shaped) {
    size_t size = 0;
    header found;
    char *file = opened(path, &found, &size);
    const bool is_read = file != NULL;
    *is_shaped = is_read && has_shape(&found, tensor);
    free(file);
    return is_read;
}

void npy_print_shape(const tosaspv_tensor *tensor) {
    char shape[MOST_TEXT];
    format_shape(shape, tensor->source_rank, tensor->source_shape);
    fprintf(stderr, " '%s' %s", tensor->name, shape);
}

bool npy_read(const char *path, const tosaspv_tensor *tensor, void *elements) {
    size_t size = 0;
    header found;
    char *file = opened(path, &found, &size);
    const bool is_read = file && fits(path, &found, tensor) &&
                         convert(path, &found, file + found.data_offset, size - found.data_offset,
                                 tensor, (char *)elements);
    free(file);
    return is_read;
}

static void write_array(FILE *file, const tosaspv_tensor *tensor, const char *elements) {
    char shape[MOST_TEXT];
    char text[2 * MOST_TEXT];
    format_shape(shape, tensor->source_rank, tensor->source_shape);
    const int length =
        snprintf(text, sizeof text, "{'descr': '%s', 'fortran_order': False, 'shape': %s, }",
                 tensor->source_element, shape);
    const int start = MAGIC_BYTES + 4;
    const int padded = length + HEADER_ALIGNMENT - ((start + length) % HEADER_ALIGNMENT);
    fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, padded % 256, padded / 256, padded - 1, text);
    const size_t held = bytes_of(tensor->element);
    if (held == bytes_of(tensor->source_element)) {
        fwrite(elements, 1, (size_t)tensor->bytes, file);
        return;
    }
    for (size_t offset = 0; offset < tensor->bytes && !ferror(file); offset += held) {
        char element[MOST_ELEMENT_BYTES];
        widen(tensor->element[1], elements + offset, element);
        fwrite(element, 1, sizeof element, file);
    }
}

bool npy_write(const char *path, const tosaspv_tensor *tensor, const void *elements) {
    FILE *file = fopen(path, "wb");
    if (!file) {
        return host_fail(path, strerror(errno));
    }
    write_array(file, tensor, (const char *)elements);
    const bool is_written = !ferror(file);
    if (fclose(file) == 0 && is_written) {
        return true;
    }
    host_fail(path, strerror(errno));
    remove(path);
    return false;
}
