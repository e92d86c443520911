// Probes for the BPF features that weft uses where the kernel has them, and does without elsewhere.
//
// The tests turn features off by listing them in WEFT_KERNEL_LACKS: "task-helpers", "sleepable-iterators" and
// "allocating-maps".
#pragma once

#include <stdbool.h>

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

struct bpf_program;
struct btf;

// Reading the kernel's BTF takes milliseconds and megabytes, so it is kept until it is released. NULL on failure.
const struct btf *kernel_btf(void);
void kernel_btf_release(void);

// Whether BPF can get the current task as a typed pointer, its saved registers, and an attachment's cookie. All of that
// came by Linux 5.15, as did task storage, atomic exchanges and pointer arguments to global functions. Without it,
// weft samples only the CPU.
bool kernel_has_task_helpers(void);
// Whether an iterator can sleep, and so read another task's memory. That came with Linux 5.18.
bool kernel_has_sleepable_iterators(void);
// Whether a perf_event program may use a hash map that is not preallocated. That came with Linux 6.1.
bool kernel_allocates_in_perf_events(void);

// The hooks that can run when a thread gets the CPU back, best first. See the end of bpf/waits.bpf.c.
enum resume_hook { RESUME_BY_TRACEPOINT, RESUME_BY_FENTRY, RESUME_BY_KPROBE };
enum resume_hook kernel_resume_hook(void);
// Attaches `program` to finish_task_switch. Returns NULL, with errno set, on failure.
struct bpf_link *resume_kprobe_attach(const struct bpf_program *program);
