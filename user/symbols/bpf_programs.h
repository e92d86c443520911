// Symbolizes addresses in JIT-compiled BPF programs, by asking bpf(2) for their ranges. Programs are loaded too often
// to reread /proc/kallsyms for each, and that file gives no sizes. Listing programs requires CAP_SYS_ADMIN.
#pragma once

#include "base/array.h"
#include "elf/span.h"

// A zeroed struct is an empty list.
struct bpf_programs {
    ARRAY(struct bpf_function) functions;
    uint32_t last_id;
};

// Adds the programs loaded since the last call, and returns true if there were any. With none, it costs one system
// call.
bool bpf_programs__update(struct bpf_programs *programs);
// Returns the name as /proc/kallsyms would give it, or NULL. The name is valid until the next update.
const char *bpf_programs__find(const struct bpf_programs *programs, uint64_t address);
void bpf_programs__free(struct bpf_programs *programs);
