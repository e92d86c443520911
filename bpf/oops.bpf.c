// The load barriers of oops.h, as a global function.
#include "common.h"

#include "oops.h"

__noinline __u64 global_barrier(const struct oop_format *format, __u64 oop)
{
    if (!format)
        return BARRIER_FAILED;
    struct oop_reader reader = { .format = format };
    __u64 address = apply_barrier(&reader, oop);
    return reader.failed ? BARRIER_FAILED : address;
}
