/* What a device offers. None of this needs it to be open. */

#ifndef TOSASPV_SUPPORT_H
#define TOSASPV_SUPPORT_H

#include "float_controls.h"

/* choosing.c */
/* The next plan after `failed` that a device made for `enabled` can run, or NULL. */
const tosaspv_route *tosaspv_next_route(const tosaspv_model *model, const tosaspv_gpu *gpu,
                                        const tosaspv_route *enabled, const tosaspv_route *failed);

/* features.c */
bool tosaspv_enables_extension(const tosaspv_route *route, const char *name);
bool tosaspv_has_feature(const tosaspv_gpu *gpu, const tosaspv_feature *feature);

/* compute_support.c */
tosaspv_status tosaspv_check_compute(const tosaspv_compute *compute, const tosaspv_gpu *gpu);
/* The last rule is that of any device. */
const tosaspv_family_rule *tosaspv_rule_for(const tosaspv_compute *compute, const tosaspv_gpu *gpu);
/* Those that the device has, and that one made for the route has enabled. */
float_controls tosaspv_float_controls(const tosaspv_route *route, const tosaspv_gpu *gpu);
/* Whether the kernels are tuned for the device's family, or for all. */
bool tosaspv_is_tuned_for(const tosaspv_compute *compute, const tosaspv_gpu *gpu);

/* graph_support.c */
tosaspv_status tosaspv_check_graph(const tosaspv_graph *graph, const tosaspv_gpu *gpu);
/* VK_FORMAT_UNDEFINED if graphs take no linear tensor of this type. */
VkFormat tosaspv_graph_format(const tosaspv_graph_tensor *tensor, const tosaspv_gpu *gpu);

#endif
