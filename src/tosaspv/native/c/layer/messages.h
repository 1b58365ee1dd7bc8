/* What the layer tells the application's developer. */

#ifndef TOSASPV_MESSAGES_H
#define TOSASPV_MESSAGES_H

#include "layer.h"

#define ERROR_MESSAGE VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT
#define WARNING_MESSAGE VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT

/* To the debug messengers and to stderr. The device must not be locked. */
__attribute__((format(printf, 3, 4))) void say(const layer_device *device,
                                               VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                               const char *format, ...);

/* Adds an event to the file that `--report` reads, if there is one. native/layer_report.py says
   what the fields are. */
__attribute__((format(printf, 2, 3))) void report(VkPipeline subject, const char *format, ...);

#endif
