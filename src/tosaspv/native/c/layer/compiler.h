/* Running the compiler as a child process. api/layer_compiler.py is the other side. */

#ifndef TOSASPV_COMPILER_H
#define TOSASPV_COMPILER_H

#include "request.h"

/* Gives a file that holds the compiler's reply, to be closed, or else -1 with `errno` set. */
int run_compiler(const char *python, const graph_request *request, const char *device_key,
                 const char *plans, const char *path);

#endif
