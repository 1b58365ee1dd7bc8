#include "messages.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "layer_facts.h"

void say(const layer_device *device, VkDebugUtilsMessageSeverityFlagBitsEXT severity,
         const char *format, ...) {
    char text[2 * MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tosaspv layer: %s: %s\n", severity == ERROR_MESSAGE ? "error" : "note", text);
    const layer_instance *instance = device->instance;
    if (instance->has_debug_utils && instance->next.SubmitDebugUtilsMessageEXT) {
        const VkDebugUtilsMessengerCallbackDataEXT data = {
            .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CALLBACK_DATA_EXT,
            .pMessageIdName = LAYER_NAME,
            .pMessage = text};
        const VkDebugUtilsMessageTypeFlagsEXT type =
            severity == ERROR_MESSAGE ? VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
                                      : VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT;
        instance->next.SubmitDebugUtilsMessageEXT(instance->handle, severity, type, &data);
    }
}

/* One write to the end of the file, so that threads and processes do not mix their events. */
void report(VkPipeline subject, const char *format, ...) {
    const char *path = getenv(REPORT_VARIABLE);
    const int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file < 0) {
        return;
    }
    char event[2 * MESSAGE_BYTES];
    const int start = snprintf(event, sizeof event, "%d:%p\t", (int)getpid(), (void *)subject);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event + start, sizeof event - (size_t)start, format, arguments);
    va_end(arguments);
    if (write(file, event, strlen(event) + 1) < 0) {
        perror("tosaspv layer: the report");
    }
    close(file);
}
