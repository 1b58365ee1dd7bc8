#include "compiler.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "layer_facts.h"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The application may have preloaded libraries, or set up a Python of its own. The settings for
   ours are kept under a prefix, which this drops. */
static char **child_environment(void) {
    size_t count = 0;
    while (environ[count]) {
        count++;
    }
    char **kept = (char **)calloc(count + 1, sizeof(char *));
    for (size_t i = 0, next = 0; kept && i < count; i++) {
        if (starts_with(environ[i], COMPILER_PREFIX)) {
            kept[next++] = environ[i] + strlen(COMPILER_PREFIX);
        } else if (!starts_with(environ[i], "PYTHON") && !starts_with(environ[i], "LD_PRELOAD=")) {
            kept[next++] = environ[i];
        }
    }
    return kept;
}

/* The reply says how it went, since an application that reaps every child takes the status. */
static int run(char *const *words, int input, int output) {
    char **environment = child_environment();
    if (!environment) {
        return ENOMEM;
    }
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    sigset_t all;
    sigset_t none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t signals;
    posix_spawnattr_init(&signals);
    posix_spawnattr_setsigdefault(&signals, &all);
    posix_spawnattr_setsigmask(&signals, &none);
    posix_spawnattr_setflags(&signals, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    pid_t child = 0;
    const int error = posix_spawn(&child, words[0], &files, &signals, words, environment);
    while (!error && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    posix_spawnattr_destroy(&signals);
    posix_spawn_file_actions_destroy(&files);
    free((void *)environment);
    return error;
}

int run_compiler(const char *python, const graph_request *request, const char *device_key,
                 const char *plans, const char *path) {
    const int input = memfd_create("tosaspv request", MFD_CLOEXEC);
    const int output = memfd_create("tosaspv reply", MFD_CLOEXEC);
    FILE *file = input < 0 ? NULL : fdopen(input, "wb");
    const bool is_ready =
        file && output >= 0 && write_request(request, file) && lseek(input, 0, SEEK_SET) == 0;
    const char *words[] = {python, "-P", "-m", COMPILER_MODULE, device_key, plans, path, NULL};
    const int error = is_ready ? run((char *const *)words, input, output) : errno;
    if (file) {
        fclose(file);
    } else if (input >= 0) {
        close(input);
    }
    if (error && output >= 0) {
        close(output);
    }
    errno = error;
    return error ? -1 : output;
}
