// The thread that installs the malloc hooks when a weft asks for them, and removes them when that weft leaves or dies.
#pragma once

#include "agent/malloc_protocol.h"

// Whether the agent's options ask for the malloc hooks, in place of all that needs JVMTI.
bool malloc_session__is_asked_for(const char *options);
// Makes the channel and starts the thread, unless that was done before. `in_jvm` is any address in libjvm.
enum wire_load_result malloc_session__open(const char *options, const void *in_jvm);
