// Parses the event names of `-e`, which follow perf's.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum event_source { SOURCE_COUNTER, SOURCE_TRACEPOINT, SOURCE_KPROBE, SOURCE_UPROBE };

struct named_event {
    char name[1024]; // as given, without its period
    enum event_source source;
    uint64_t period;
    uint32_t type; // for SOURCE_COUNTER: perf_event_attr.type
    uint64_t config;
    char place[1024];  // a tracepoint's category, or a uprobe's library
    char symbol[1024]; // a tracepoint's name, or a probe's function
};

// Accepts `page-faults`, `cycles/1000000`, `syscalls:sys_enter_fsync`, `kprobe:vfs_read` and
// `uprobe:libc.so.6:malloc/100`. It does not check that the kernel has the event.
int named_event__parse(const char *text, struct named_event *event, struct error *error);
