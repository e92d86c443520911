// Decides whether a command is sure to start with -agentpath. A JVM that cannot or will not load that agent exits at
// once.
#pragma once

#include <stdbool.h>

// Gives the calling process the ids that the command will have. Returns 0 or -errno.
typedef int become_function(void);

// What must precede a JVM option among the command's arguments: "" for `java`, and "-J" for the JDK's other programs.
// NULL if it is no such launcher, or if its options may rule out an agent at start-up.
const char *launcher_option_prefix(char *const *command);

// Starts the launcher with nothing but `option`, which makes the agent end the JVM as soon as it is loaded, and says
// whether that happened. This finds what no option shows: another CPU, a JVM without JVMTI, options built into the
// runtime image, or a file that the user may not map.
bool launcher_passes_trial(const char *program, const char *option, become_function *become);
