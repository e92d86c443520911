// Keeps the map of target processes up to date across forks, and reports moves between cgroups. Also defines the
// settings that common.h declares.
//
// The hooks are raw tracepoints. For typed ones, libbpf would read all of the kernel's BTF at every start.
#define KERNEL_FIELD BPF_CORE_READ

#include "cpu.h"
#include "recursion.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile bool has_task_helpers = true;
const volatile bool defers_reads = false;
const volatile __u32 max_stack = 1;
const volatile __u32 ring_size = 1;
const volatile __u32 cpus_per_ring = 1;
const volatile bool has_kernel_probes = false;
const volatile __u32 first_probe_ring = 0;
const volatile __u64 off_cpu_ns = 0;
const volatile bool off_cpu_enabled = false;
const volatile __u64 wall_ns = 0;

__u32 namespace_level = 0;
__u64 namespace_address = 0;
__u32 registers_offset = 0;
__u32 every_process = 0;
__u32 sample_shift = 0;
__u64 losses[DROP_COUNT] = { 0 };

// The kernel saves the user registers at the top of a task's stack, whose size depends on its configuration. weft is in
// the bpf system call now, so the right size is the one at which the registers say so.
static __always_inline __u32 find_registers(struct task_struct *task)
{
    __u64 stack = (__u64)BPF_CORE_READ(task, stack);
    for (__u32 size = 16 << 10; size <= 128 << 10; size *= 2) {
        if (system_call_number(stack + size - SAVED_REGISTERS_BYTES) == __NR_bpf)
            return size - SAVED_REGISTERS_BYTES;
    }
    return 0;
}

// Finds weft's PID namespace, and where a task's registers are. weft runs this once, with BPF_PROG_TEST_RUN, so that
// the current task is its own.
SEC("raw_tp")
int weft_locate(void *context)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    namespace_level = BPF_CORE_READ(pid, level);
    struct upid *upid = upid_at(pid, namespace_level);
    namespace_address = (__u64)BPF_CORE_READ(upid, ns);
    if (!has_task_helpers)
        registers_offset = find_registers(task);
    return 0;
}

// Following forks in BPF means that a child is sampled from its first instruction, and that a reused pid does not
// inherit a stale entry.
SEC("raw_tp/sched_process_fork")
int BPF_PROG(weft_fork, struct task_struct *parent, struct task_struct *child)
{
    GUARD_AGAINST_PROBES;
    if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
        return 0;
    __u32 parent_pid = process_id(parent), pid = process_id(child);
    if (!pid)
        return 0;

    const struct target_entry *inherited = bpf_map_lookup_elem(&targets, &parent_pid);
    const struct target_entry entry = { .flags = TARGET_FOLLOW };
    if (!inherited || !(inherited->flags & TARGET_FOLLOW))
        bpf_map_delete_elem(&targets, &pid);
    else if (bpf_map_update_elem(&targets, &pid, &entry, BPF_ANY) != 0)
        count_drop(DROP_TOO_MANY_TARGETS);
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int BPF_PROG(weft_cgroup, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
    GUARD_AGAINST_PROBES;
    __u32 pid = process_id(task);
    void *ring = this_ring();
    if (!pid || !ring)
        return 0;
    struct record record;
    start_record(&record, task, pid, RECORD_CGROUP_CHANGED);
    if (bpf_ringbuf_output(ring, &record, sizeof(record), BPF_RB_FORCE_WAKEUP) != 0)
        count_drop(DROP_RING_FULL);
    return 0;
}
