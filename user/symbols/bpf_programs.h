// Where the kernel's BPF programs are. They come and go too often to read /proc/kallsyms for each, and it does not
// say where they end. Listing them takes CAP_SYS_ADMIN.
#pragma once

#include "base/array.h"
#include "elf/span.h"

// A zeroed one is empty.
struct bpf_programs {
    ARRAY(struct bpf_function) functions;
    uint32_t last_id;
};

// Learns of those loaded since the last call, which takes one system call if there are none. True if there were any.
bool bpf_programs__update(struct bpf_programs *programs);
// The name as /proc/kallsyms would give it, borrowed until the next update; or NULL.
const char *bpf_programs__find(const struct bpf_programs *programs, uint64_t address);
void bpf_programs__free(struct bpf_programs *programs);
