/* A tensor's elements, from and to a `.npy` file in the source model's element type. Each function
   prints why it failed. */

#ifndef NPY_H
#define NPY_H

#include "tosaspv.h"

/* Whether the file can be read, and has the tensor's shape. This alone prints no mismatch. */
bool npy_has_shape(const char *path, const tosaspv_tensor *tensor, bool *is_shaped);
void npy_print_shape(const tosaspv_tensor *tensor);
bool npy_read(const char *path, const tosaspv_tensor *tensor, void *elements);
bool npy_write(const char *path, const tosaspv_tensor *tensor, const void *elements);

#endif
