// Reads the process context (OTEP 4719): a mapping in which a process publishes what service it is, and how its threads
// publish their spans.
#pragma once

#include "host/memory.h"

// The attributes of the resource that weft keeps. Others can hold anything, such as a command line.
#define SERVICE_ATTRIBUTE_COUNT 5
extern const char *const service_attribute_names[SERVICE_ATTRIBUTE_COUNT];

struct process_context {
    uint64_t published_ns;                      // changes with each update
    char service[SERVICE_ATTRIBUTE_COUNT][256]; // empty where it is not given
    char unknown_schema[64];                    // of the thread contexts, unless weft can read them
    int root_key;                               // see sampled_span__decode
};

// Returns the address of the context's header, or 0. Changes `maps`, which is the text of /proc/PID/maps.
uint64_t process_context_find(char *maps);
// Reads the context at `address` if it is newer than `context`. Returns false, and leaves that alone, if it is not, or
// is being written, or is malformed.
bool process_context__update(struct process_context *context, const struct memory *memory, uint64_t address);
