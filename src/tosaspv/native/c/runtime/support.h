/* What a device offers. None of this needs it to be open. */

#ifndef TOSASPV_SUPPORT_H
#define TOSASPV_SUPPORT_H

#include "calls.h"

/* features.c */
bool tosaspv_has_feature(const tosaspv_gpu *gpu, const tosaspv_feature *feature);

/* compute_support.c */
tosaspv_status tosaspv_check_compute(const tosaspv_needs *needs, const tosaspv_gpu *gpu);
/* Whether the kernels are tuned for the device's family, or for all. */
bool tosaspv_is_tuned_for(const tosaspv_compute *compute, const tosaspv_gpu *gpu);

/* graph_support.c */
tosaspv_status tosaspv_check_graph(const tosaspv_graph *graph, const tosaspv_gpu *gpu);
/* VK_FORMAT_UNDEFINED if graphs take no linear tensor of this type. */
VkFormat tosaspv_graph_format(const tosaspv_graph_tensor *tensor, const tosaspv_gpu *gpu);

#endif
