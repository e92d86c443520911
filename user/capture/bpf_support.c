#include "capture/bpf_support.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

static bool has_task_helpers, has_sleepable_iterators;
static struct btf *loaded_btf;
static enum resume_hook resume_hook = RESUME_BY_KPROBE;

static bool is_turned_off(const char *feature)
{
    const char *list = getenv("WEFT_KERNEL_LACKS");
    return list && strstr(list, feature);
}

static bool has_helper(enum bpf_func_id helper)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, helper, NULL) != 0;
}

static void probe_helpers(void)
{
    has_task_helpers = !is_turned_off("task-helpers") && has_helper(BPF_FUNC_get_current_task_btf) &&
                       has_helper(BPF_FUNC_task_pt_regs) && has_helper(BPF_FUNC_get_attach_cookie);
}

bool kernel_has_task_helpers(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, probe_helpers);
    return has_task_helpers;
}

bool kernel_allocates_in_perf_events(void)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
    SCOPED_FD map = bpf_map_create(BPF_MAP_TYPE_HASH, "weft_try", sizeof(int), sizeof(int), 1, &options);
    const struct bpf_insn mention_map[] = {
        { .code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map },
        { 0 },
        { .code = BPF_ALU64 | BPF_MOV | BPF_K },
        { .code = BPF_JMP | BPF_EXIT },
    };
    SCOPED_FD program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "weft_try", "GPL", mention_map, 4, NULL);
    return program >= 0 && !is_turned_off("allocating-maps");
}

// Loads, and does not attach, a sleepable iterator that does nothing.
static bool can_sleep_in(int iterator)
{
    const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K }, { .code = BPF_JMP | BPF_EXIT } };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_ITER, .attach_btf_id = iterator,
                .prog_flags = BPF_F_SLEEPABLE);
    SCOPED_FD fd = iterator > 0 ? bpf_prog_load(BPF_PROG_TYPE_TRACING, "weft_try", "GPL", nothing, 2, &options) : -1;
    return fd >= 0;
}

const struct btf *kernel_btf(void)
{
    if (!loaded_btf)
        loaded_btf = btf__load_vmlinux_btf();
    return loaded_btf;
}

void kernel_btf_release(void)
{
    btf__free(loaded_btf);
    loaded_btf = NULL;
}

static void probe_tracing(void)
{
    const struct btf *kernel = kernel_btf();
    if (!kernel)
        return;
    // An fentry program loads even where it cannot be attached. Attaching needs ftrace's direct calls.
    if (btf__find_by_name_kind(kernel, "btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF) > 0)
        resume_hook = RESUME_BY_TRACEPOINT;
    else if (btf__find_by_name_kind(kernel, "register_ftrace_direct", BTF_KIND_FUNC) > 0 &&
             btf__find_by_name_kind(kernel, "__perf_event_task_sched_in", BTF_KIND_FUNC) > 0)
        resume_hook = RESUME_BY_FENTRY;
    has_sleepable_iterators = !is_turned_off("sleepable-iterators") &&
                              can_sleep_in(btf__find_by_name_kind(kernel, "bpf_iter_task", BTF_KIND_FUNC));
}

static void probe_tracing_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, probe_tracing);
}

bool kernel_has_sleepable_iterators(void)
{
    probe_tracing_once();
    return has_sleepable_iterators;
}

enum resume_hook kernel_resume_hook(void)
{
    probe_tracing_once();
    return resume_hook;
}

struct bpf_link *resume_kprobe_attach(const struct bpf_program *program)
{
    // GCC's interprocedural optimisation usually gives the function a suffix.
    struct bpf_link *link = bpf_program__attach_kprobe(program, false, "finish_task_switch.isra.0");
    return link ? link : bpf_program__attach_kprobe(program, false, "finish_task_switch");
}
