/* A tensor's elements, from and to a `.npy` file in the source model's element type. Each function
   prints why it failed. */

#ifndef NPY_H
#define NPY_H

#include "tosaspv.h"

bool npy_read(const char *path, const tosaspv_tensor *tensor, void *elements);
bool npy_write(const char *path, const tosaspv_tensor *tensor, const void *elements);

#endif
