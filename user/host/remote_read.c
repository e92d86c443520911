#include "host/remote_read.h"

#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/file.h"
#include "base/mem.h"

// An abandoned read may still write at any time, so it writes to a buffer of its own, which follows `remote`.
struct memory_read {
    pid_t pid;
    ssize_t result;
    struct iovec local;
    size_t count;
    struct iovec remote[];
};

static void read_memory(void *argument)
{
    struct memory_read *call = argument;
    ssize_t copied = process_vm_readv(call->pid, &call->local, 1, call->remote, call->count, 0);
    call->result = copied < 0 ? -errno : copied;
}

ssize_t remote_read_memory(struct stalls *stalls, pid_t pid, const struct memory_range *ranges, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += ranges[i].size;
    struct memory_read *call = mem_resize(NULL, 1, sizeof(*call) + count * sizeof(struct iovec) + size);
    *call = (struct memory_read){ .pid = pid, .local = { call->remote + count, size }, .count = count };
    for (size_t i = 0; i < count; i++)
        call->remote[i] = (struct iovec){ (void *)(uintptr_t)ranges[i].address, ranges[i].size };
    if (!watchdog_call(stalls, read_memory, free, call))
        return -ETIMEDOUT;

    ssize_t result = call->result;
    for (size_t i = 0, done = 0; result > 0 && done < (size_t)result; done += ranges[i++].size)
        memcpy(ranges[i].into, (char *)call->local.iov_base + done, MIN(ranges[i].size, result - done));
    free(call);
    return result;
}

struct proc_read {
    int proc, result;
    const char *name; // a literal
    size_t limit;
    struct buffer text;
};

static void read_proc(void *argument)
{
    struct proc_read *call = argument;
    call->result = file_read_at(call->proc, call->name, call->limit, &call->text);
}

static void free_proc_read(void *argument)
{
    struct proc_read *call = argument;
    buffer__free(&call->text);
    free(call);
}

int remote_read_proc(struct stalls *stalls, int proc, const char *name, size_t limit, struct buffer *into)
{
    if (proc < 0)
        return -ESRCH;
    struct proc_read *call = mem_new(struct proc_read);
    *call = (struct proc_read){ .proc = proc, .name = name, .limit = limit };
    if (!watchdog_call(stalls, read_proc, free_proc_read, call))
        return -ETIMEDOUT;
    int result = call->result;
    buffer__free(into);
    *into = call->text;
    free(call);
    return result;
}
