/* Finding a graph's program in the folder of programs, or else having it compiled. */

#ifndef TOSASPV_PROGRAMS_H
#define TOSASPV_PROGRAMS_H

#include "request.h"

typedef struct found_program {
    tosaspv_file file; /* Its weights lie in `bytes`. */
    const tosaspv_route *route;
    char *bytes;
    bool was_stored;
    char problem[MESSAGE_BYTES];
} found_program;

/* TOSASPV_MISUSE means that the graph is illegal, and TOSASPV_UNSUPPORTED that there is no program
   for it. After any result, `found` is the caller's to release. */
VkResult find_program(const layer_device *device, const graph_request *request,
                      found_program *found);
void release_program(found_program *found);

/* Gives the status's result, and makes its text the problem. */
VkResult explained(tosaspv_status status, found_program *found);

#endif
