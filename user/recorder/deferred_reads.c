#include "recorder/deferred_reads.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/mem.h"
#include "bpf/user_reads.h"

#define PAGE_BYTES 4096

// The read fails only if it runs past the end of a stack whose end was unknown, and then the first page is kept.
static bool read_stack(const struct memory *memory, struct snapshot *snapshot, uint8_t *stack)
{
    if (memory__read(memory, snapshot->stack_address, stack, snapshot->stack_size))
        return true;
    snapshot->stack_size = MIN(snapshot->stack_size, PAGE_BYTES - snapshot->stack_address % PAGE_BYTES);
    snapshot->flags |= SNAPSHOT_TRUNCATED;
    return memory__read(memory, snapshot->stack_address, stack, snapshot->stack_size);
}

static void read_jvm_state(const struct memory *memory, const struct jvm_offsets *offsets, struct snapshot *snapshot)
{
#define READ(to, size, from) memory__read(memory, from, to, size)
    READ_JVM_STATE(snapshot, offsets, READ);
}

bool complete_deferred_reads(const struct wait *wait, const struct target_entry *entry, const struct memory *memory,
                             const struct capture *capture, struct buffer *whole)
{
    const struct snapshot *partial = record__snapshot(&wait->record);
    const struct deferred_reads *reads = &wait->deferred;
    struct wait head = *wait;
    struct snapshot snapshot = *partial;
    head.info.flags &= ~WAIT_READS_DEFERRED;
    snapshot.stack_size = reads->stack_size;
    snapshot.flags = reads->snapshot_flags;

    uint8_t *stack = mem_zeroed(reads->stack_size, 1);
    bool is_whole = read_stack(memory, &snapshot, stack);
    if (has_jvm_offsets(entry))
        read_jvm_state(memory, &entry->jvm_offsets, &snapshot);
    __u64 time[2];
    if (reads->futex_deadline && memory__read(memory, reads->futex_deadline, time, sizeof(time)))
        head.lock.timeout_ns = futex_timeout_ns(reads->futex_operation, time, wait->info.since_ns);

    is_whole = is_whole && !capture__may_have_resumed(capture, &wait->record);
    if (is_whole) {
        buffer__append(whole, &head, sizeof(head));
        buffer__append(whole, &snapshot, sizeof(snapshot));
        buffer__append(whole, snapshot__kernel(partial), partial->kernel_depth * sizeof(__u64));
        buffer__append(whole, stack, snapshot.stack_size);
    }
    free(stack);
    return is_whole;
}
