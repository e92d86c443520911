// Manages the uprobes of `-e uprobe:LIB:SYMBOL`. A uprobe is a breakpoint in the code, so it is attached only to the
// targets, as each of them maps the library. Attaching and detaching are slow, and run on worker threads.
#pragma once

#include "capture/event_name.h"
#include "host/target.h"

struct bpf_program;
struct uprobes;

// A callback that learns why a probe is missing from some target. It is called once for each distinct reason.
struct probe_listener {
    void (*on_missing)(void *context, uint32_t record_type, const char *reason);
    void *context;
};

struct uprobes *uprobes__new(const struct bpf_program *program);
void uprobes__free(struct uprobes *uprobes);

// `event` is borrowed.
void uprobes__add(struct uprobes *uprobes, const struct named_event *event, uint32_t record_type);
// Starts to attach the probes that the target lacks. With `everywhere` they apply to all processes that map the same
// file. A probe that has failed is not tried again for this process, unless the file changes.
void uprobes__place(struct uprobes *uprobes, const struct target_view *target, bool everywhere);
// Waits until the workers have attached the probes, and returns the first error.
int uprobes__wait(struct uprobes *uprobes, struct error *error);
// Returns 0 if all probes are attached to this one process, -EINPROGRESS while a worker is at it, or else why not.
int uprobes__status(const struct uprobes *uprobes, pid_t pid, struct error *error);
void uprobes__remove(struct uprobes *uprobes, pid_t pid);

// Detaches probes that are unwanted or whose file has a writer, and retries blocked ones. Call it on every turn of the
// main loop, since the writer is blocked until then.
void uprobes__advance(struct uprobes *uprobes);
// Does that, and reports failures. With `last`, it also reports probes whose library no target ever mapped.
void uprobes__poll(struct uprobes *uprobes, struct probe_listener listener, bool last);
// Returns how many times since the last call a probe was detached for a writer.
uint64_t uprobes__take_interruptions(struct uprobes *uprobes);
