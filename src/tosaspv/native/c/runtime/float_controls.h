/* Kernels ask for the float controls of f32, and run without those that a device lacks. */

#ifndef TOSASPV_FLOAT_CONTROLS_H
#define TOSASPV_FLOAT_CONTROLS_H

#include "calls.h"

typedef struct float_controls {
    bool preserves_specials, rounds_to_nearest;
} float_controls;

/* Takes the controls that are not `offered` out of a module of `count` words. Gives its length. */
size_t tosaspv_with_controls(uint32_t *words, size_t count, float_controls offered);

#endif
