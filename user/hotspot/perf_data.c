#include "hotspot/perf_data.h"

#include <string.h>

#define MAX_COUNTERS 4096

uint64_t perf_data__find(const struct vm_offsets *offsets, struct remote_mem *remote, const char *name)
{
    uint64_t prologue =
        vm_offsets__has(offsets, FEATURE_PERF_DATA) ? remote_mem__word(remote, offsets->static_counters) : 0;
    if (!prologue)
        return 0;
    uint64_t entry = prologue + remote_mem__int(remote, prologue + offsets->counters_first);
    int32_t count = remote_mem__int(remote, prologue + offsets->counters_count);
    for (int32_t i = 0; i < count && i < MAX_COUNTERS; i++) {
        char text[64];
        remote_mem__string(remote, entry + remote_mem__int(remote, entry + offsets->counter_name), text, sizeof(text));
        if (strcmp(text, name) == 0)
            return entry + remote_mem__int(remote, entry + offsets->counter_value);
        entry += remote_mem__int(remote, entry + offsets->counter_bytes);
    }
    return 0;
}
