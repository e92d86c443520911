// `java` itself gets weft's flags as arguments. Any other command may start JVMs in ways of its own, and gets them in
// JAVA_TOOL_OPTIONS, which every JVM reads and announces on its stderr. They come first, so the user's win.
//
// -agentpath is never inherited: it stops a JVM that has another root, another CPU or an archive to write. It goes
// only to a launcher that is sure to take it, and all other JVMs get the agent by attach.
#include "attach/launch.h"

#include <string.h>
#include <unistd.h>

#include "agent/malloc_protocol.h"
#include "attach/agent_file.h"
#include "attach/connection.h"
#include "base/array.h"
#include "base/text.h"

#define TOOL_OPTIONS "JAVA_TOOL_OPTIONS"
#define UNLOCK_FLAG "-XX:+UnlockDiagnosticVMOptions"
#define DEBUG_FLAG "-XX:+DebugNonSafepoints"
#define JDK_8_MAX_TOOL_OPTIONS 1023 // beyond this it silently ignores them all

struct launch {
    ARRAY(char *) arguments; // ends with NULL
    char *tool_options;      // or NULL to leave them alone
};

// The JVM reads these variables before its command line, so weft's arguments would override the user's choice.
static bool environment_mentions(const char *flag)
{
    const char *options = getenv(TOOL_OPTIONS), *launcher = getenv("JDK_JAVA_OPTIONS");
    return (options && strstr(options, flag)) || (launcher && strstr(launcher, flag));
}

static void add_debug_flags(struct launch *launch, const char *program)
{
    if (environment_mentions("DebugNonSafepoints"))
        return;
    if (strcmp(text_base_name(program), "java") == 0) {
        array__push(&launch->arguments, mem_string(UNLOCK_FLAG));
        array__push(&launch->arguments, mem_string(DEBUG_FLAG));
        return;
    }
    const char *theirs = getenv(TOOL_OPTIONS) ?: "";
    char *options = mem_format(UNLOCK_FLAG " " DEBUG_FLAG "%s%s", *theirs ? " " : "", theirs);
    // If the flags do not fit, leave them out. Each JVM's recording then says that it lacks DebugNonSafepoints.
    if (strlen(theirs) <= JDK_8_MAX_TOOL_OPTIONS && strlen(options) > JDK_8_MAX_TOOL_OPTIONS)
        free(options);
    else
        launch->tool_options = options;
}

static void add_agent(struct launch *launch, char *const *command, const struct agent_request *request,
                      become_function *become)
{
    const char *prefix = launcher_option_prefix(command);
    char *path;
    struct error error;
    if (!prefix)
        return;
    if (agent_file__publish(&path, &error) != 0) {
        log_info("%s; it will be attached instead, a moment after the JVM has started", error.text);
        return;
    }
    char *trial = mem_format("%s-agentpath:%s=" WIRE_TRIAL, prefix, path);
    struct wire_request wire = connection__request(request);
    bool passes = launcher_passes_trial(command[0], trial, become);
    if (passes && request->malloc_hooks)
        array__push(&launch->arguments, mem_format("%s-agentpath:%s=" MALLOC_OPTION "=%d", prefix, path, getpid()));
    if (passes && agent_request__any(request))
        array__push(&launch->arguments, mem_format("%s-agentpath:%s=" WIRE_START_FORMAT, prefix, path, getpid(),
                                                   wire.features, wire.allocation_interval, wire.live_objects,
                                                   wire.max_frames, wire.lock_ns, wire.roots_ns, wire.id_bytes));
    if (!passes)
        log_debug("%s does not start with -agentpath, so the agent will be attached", command[0]);
    free(trial);
    free(path);
}

int launch__new(char *const *command, const struct agent_request *request, become_function *become,
                struct launch **result, struct error *error)
{
    if (!command[0])
        return error__set(error, EINVAL, "there is no command after --");
    struct launch *launch = *result = mem_new(struct launch);
    array__push(&launch->arguments, mem_string(command[0]));
    add_debug_flags(launch, command[0]);
    if (agent_request__any(request) || request->malloc_hooks)
        add_agent(launch, command, request, become);
    for (command++; *command; command++)
        array__push(&launch->arguments, mem_string(*command));
    array__push(&launch->arguments, NULL);
    return 0;
}

int launch__exec(const struct launch *launch)
{
    if (!launch->tool_options || setenv(TOOL_OPTIONS, launch->tool_options, true) == 0)
        execvp(launch->arguments.items[0], launch->arguments.items);
    return -errno;
}

void launch__free(struct launch *launch)
{
    if (!launch)
        return;
    array__each (argument, &launch->arguments)
        free(*argument);
    array__free(&launch->arguments);
    free(launch->tool_options);
    free(launch);
}
