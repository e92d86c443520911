// `java` itself gets its options as arguments. Any other command may start JVMs in ways of its own, and gets them in
// JAVA_TOOL_OPTIONS, which every JVM reads and announces on its stderr. weft's options come first, so the user's win.
#include "link/launch.h"

#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"
#include "link/connection.h"
#include "link/library.h"

#define TOOL_OPTIONS "JAVA_TOOL_OPTIONS"
#define JDK_8_TOOL_OPTIONS_MOST 1023 // beyond this it silently ignores them all

struct launch {
    ARRAY(char *) arguments; // ends with NULL
    char *tool_options;      // or NULL to leave them alone
};

// These come before the command line, so they would lose to weft's arguments.
static bool environment_mentions(const char *flag)
{
    const char *options = getenv(TOOL_OPTIONS), *launcher = getenv("JDK_JAVA_OPTIONS");
    return (options && strstr(options, flag)) || (launcher && strstr(launcher, flag));
}

static void add_agent(struct launch *launch, const struct agent_request *request)
{
    char *path;
    struct error error;
    if (library__publish(&path, &error) != 0) {
        log_warning("%s; it will be attached instead, a moment after the JVM has started", error.text);
        return;
    }
    struct wire_request wire = connection__request(request);
    array__push(&launch->arguments,
                mem_format("-agentpath:%s=" WIRE_START_FORMAT, path, getpid(), wire.features, wire.allocation_interval,
                           wire.live_objects, wire.most_frames, wire.lock_ns, wire.roots_ns, wire.id_bytes));
    free(path);
}

// Moves the arguments after the first.
static void move_to_environment(struct launch *launch)
{
    struct buffer options = { 0 };
    for (size_t i = 1; i < launch->arguments.count; i++) {
        const char *quote = strpbrk(launch->arguments.items[i], " \t\n'") ? "\"" : "";
        buffer__printf(&options, "%s%s%s%s", i > 1 ? " " : "", quote, launch->arguments.items[i], quote);
        free(launch->arguments.items[i]);
    }
    launch->arguments.count = 1;

    const char *theirs = getenv(TOOL_OPTIONS);
    size_t length = theirs ? strlen(theirs) : 0;
    if (options.size > 0 && length > 0)
        buffer__printf(&options, " %s", theirs);
    if (length <= JDK_8_TOOL_OPTIONS_MOST && options.size > JDK_8_TOOL_OPTIONS_MOST)
        log_warning(TOOL_OPTIONS " has no room for weft's options, so JVMs will start without them");
    else if (options.size > 0)
        launch->tool_options = mem_string(buffer__text(&options));
    buffer__free(&options);
}

int launch__new(char *const *command, const struct agent_request *request, struct launch **result, struct error *error)
{
    if (!command[0])
        return error__set(error, EINVAL, "there is no command after --");
    struct launch *launch = *result = mem_new(struct launch);
    array__push(&launch->arguments, mem_string(command[0]));
    if (!environment_mentions("DebugNonSafepoints")) {
        array__push(&launch->arguments, mem_string("-XX:+UnlockDiagnosticVMOptions"));
        array__push(&launch->arguments, mem_string("-XX:+DebugNonSafepoints"));
    }
    if (agent_request__any(request))
        add_agent(launch, request);
    if (strcmp(text_base_name(command[0]), "java") != 0)
        move_to_environment(launch);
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
