/* Reading the tables of a program file. After a failure, all that is read is zeros. */

#ifndef TOSASPV_READER_H
#define TOSASPV_READER_H

#include "calls.h"

/* All that a reader has allocated is in one list. The elements follow their link. */
typedef union allocation {
    union allocation *next;
    uint64_t aligned;
} allocation;

typedef struct reader {
    const uint8_t *next, *end;
    allocation *allocations;
    bool is_cut_short, is_out_of_memory;
} reader;

static inline uint64_t read_number(reader *from, int size) {
    uint64_t number = 0;
    if (from->end - from->next < size) {
        from->is_cut_short = true;
        from->next = from->end;
        return 0;
    }
    for (int i = 0; i < size; i++) {
        number |= (uint64_t)*from->next++ << (8 * i);
    }
    return number;
}

static inline void read_uint32_t(reader *from, uint32_t *to) {
    *to = (uint32_t)read_number(from, 4);
}

static inline void read_int32_t(reader *from, int32_t *to) { *to = (int32_t)read_number(from, 4); }
static inline void read_uint64_t(reader *from, uint64_t *to) { *to = read_number(from, 8); }
static inline void read_int64_t(reader *from, int64_t *to) { *to = (int64_t)read_number(from, 8); }
static inline void read_bool(reader *from, bool *to) { *to = read_number(from, 4) != 0; }

static inline void read_double(reader *from, double *to) {
    const uint64_t bits = read_number(from, 8);
    memcpy(to, &bits, sizeof bits);
}

/* Reads a count, and gives zeros for that many elements and one more. An element takes at least
   `least` bytes of the file, so a false count cannot ask for much memory. */
static inline void *read_room(reader *from, size_t element, size_t least, uint32_t *count) {
    read_uint32_t(from, count);
    const bool fits = *count <= (size_t)(from->end - from->next) / least;
    const size_t with_link = (size_t)*count + 1 + ((sizeof(allocation) + element - 1) / element);
    allocation *made = fits ? (allocation *)calloc(with_link, element) : NULL;
    if (!made) {
        *(fits ? &from->is_out_of_memory : &from->is_cut_short) = true;
        from->next = from->end;
        *count = 0;
        return NULL;
    }
    made->next = from->allocations;
    from->allocations = made;
    return made + 1;
}

static inline void read_text(reader *from, const char **to) {
    uint32_t length = 0;
    char *text = (char *)read_room(from, 1, 1, &length);
    if (text) {
        memcpy(text, from->next, length);
        from->next += length;
    }
    *to = text;
}

#define READ_LIST(Type, read_element, count, pointer)                                              \
    do {                                                                                           \
        typedef Type element; /* NOLINT(bugprone-macro-parentheses) */                             \
        element *elements = (element *)read_room(from, sizeof(element), 4, &(count));              \
        for (uint32_t i = 0; i < (count); i++) {                                                   \
            read_element(from, &elements[i]);                                                      \
        }                                                                                          \
        (pointer) = (count) ? elements : NULL;                                                     \
    } while (0)

#define READ_POINTER(Type, read_element, pointer)                                                  \
    do {                                                                                           \
        uint32_t present = 0;                                                                      \
        READ_LIST(Type, read_element, present, pointer);                                           \
    } while (0)

#endif
