// Configures the BPF skeleton for a recording, sizes its ring buffers, and loads only the programs that it needs.
#pragma once

#include "capture/event_name.h"
#include "capture/rings.h"
#include "capture/sampling.h"

// Clang's analyzer assumes that functions from system headers neither keep nor free their arguments, and so reports
// leaks in the generated skeleton.
#ifdef __clang_analyzer__
#include <bpf/libbpf.h>
void destroy_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton destroy_skeleton
#endif
#include "programs.skeleton.h"

// `events` is `sampling->events`, parsed. The caller frees `*programs` and `*rings`, even after a failure.
int programs_load(const struct sampling *sampling, const struct named_event *events, int poller,
                  struct programs **programs, struct rings **rings, struct error *error);

struct ring_layout {
    size_t count;
    // How many of the rings, at the end, are for kprobes and tracepoints; see probe_ring in bpf/common.h.
    size_t for_probes;
    size_t cpus_each, bytes;
};

struct ring_layout programs_ring_layout(const struct sampling *sampling);
