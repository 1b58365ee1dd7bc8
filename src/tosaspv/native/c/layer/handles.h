/* What the layer knows of each Vulkan object, by its handle. The caller does the locking. */

#ifndef TOSASPV_HANDLES_H
#define TOSASPV_HANDLES_H

#include <stdbool.h>
#include <stddef.h>

/* The first member of whatever a map holds. */
typedef struct keyed {
    const void *handle;
    struct keyed *next;
} keyed;

/* Zeros are an empty map. */
typedef struct handle_map {
    keyed **buckets;
    keyed *only_bucket; /* Serves until there are others, so that adding never fails. */
    size_t bucket_count, count;
} handle_map;

void map_add(handle_map *map, const void *handle, keyed *entry);
/* These two give NULL for a handle that the map lacks. */
void *map_find(handle_map *map, const void *handle);
void *map_take(handle_map *map, const void *handle);

/* A visitor that returns true has freed the entry, which then leaves the map. */
void map_visit(handle_map *map, bool (*visitor)(void *entry, void *argument), void *argument);
/* Gives each entry to a visitor that frees it, or to `free` if that is NULL. */
void map_release(handle_map *map, bool (*visitor)(void *entry, void *argument), void *argument);

#endif
