// Loads those of the BPF programs that a recording needs, set up for it.
#pragma once

#include "capture/event_name.h"
#include "capture/rings.h"
#include "capture/sampling.h"

// The analyzer takes functions of system headers to keep and free nothing, and so sees leaks in the generated code.
#ifdef __clang_analyzer__
#include <bpf/libbpf.h>
void destroy_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton destroy_skeleton
#endif
#include "programs.skeleton.h"

// `events` are the sampling's, parsed. The caller frees both results, even after a failure.
int programs_load(const struct sampling *sampling, const struct named_event *events, int poller,
                  struct programs **programs, struct rings **rings, struct error *error);

struct ring_layout {
    size_t count;
    size_t for_probes; // the last of them are for kprobes and tracepoints alone; see probe_ring in bpf/common.h
    size_t cpus_each, bytes;
};

struct ring_layout programs_ring_layout(const struct sampling *sampling);
