#include "handles.h"

#include <stdint.h>
#include <stdlib.h>

static keyed **bucket_of(handle_map *map, const void *handle) {
    /* Handles are aligned addresses or small counts. The product's high bits depend on both. */
    const uint64_t mixed = ((uint64_t)(uintptr_t)handle * 0x9E3779B97F4A7C15ULL) >> 32;
    return map->buckets ? &map->buckets[mixed % map->bucket_count] : &map->only_bucket;
}

static keyed **link_to(handle_map *map, const void *handle) {
    keyed **link = bucket_of(map, handle);
    while (*link && (*link)->handle != handle) {
        link = &(*link)->next;
    }
    return link;
}

static bool move_to(void *moved, void *map) {
    keyed *entry = moved;
    keyed **bucket = bucket_of(map, entry->handle);
    entry->next = *bucket;
    *bucket = entry;
    ((handle_map *)map)->count++;
    return true;
}

void map_add(handle_map *map, const void *handle, keyed *entry) {
    if (map->count > map->bucket_count) {
        handle_map larger = {.bucket_count = 4 * map->count};
        larger.buckets = (keyed **)calloc(larger.bucket_count, sizeof(keyed *));
        if (larger.buckets) {
            map_release(map, move_to, &larger);
            *map = larger;
        }
    }
    entry->handle = handle;
    move_to(entry, map);
}

void *map_find(handle_map *map, const void *handle) { return *link_to(map, handle); }

void *map_take(handle_map *map, const void *handle) {
    keyed **link = link_to(map, handle);
    keyed *entry = *link;
    if (entry) {
        *link = entry->next;
        map->count--;
    }
    return entry;
}

void map_visit(handle_map *map, bool (*visitor)(void *entry, void *argument), void *argument) {
    for (size_t i = 0; i < (map->buckets ? map->bucket_count : 1); i++) {
        keyed **link = map->buckets ? &map->buckets[i] : &map->only_bucket;
        while (*link) {
            keyed *next = (*link)->next;
            if (visitor(*link, argument)) {
                *link = next;
                map->count--;
            } else {
                link = &(*link)->next;
            }
        }
    }
}

static bool freeing(void *entry, void *argument) {
    (void)argument;
    free(entry);
    return true;
}

void map_release(handle_map *map, bool (*visitor)(void *entry, void *argument), void *argument) {
    map_visit(map, visitor ? visitor : freeing, argument);
    free((void *)map->buckets);
    *map = (handle_map){0};
}
