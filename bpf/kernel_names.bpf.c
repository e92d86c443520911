// Has the kernel name one of its own addresses. That takes microseconds, whereas /proc/kallsyms takes tens of
// milliseconds to read and megabytes to keep.
#include "common.h"

char kernel_name[KERNEL_NAME_BYTES] = { 0 };

// weft runs this with BPF_PROG_TEST_RUN. The result is "NAME", "NAME [MODULE]", or the address in hexadecimal.
SEC("raw_tp")
int weft_name(const __u64 *arguments)
{
    static const char format[] = "%ps";
    __u64 address = arguments[0];
    return bpf_snprintf(kernel_name, sizeof(kernel_name), format, &address, sizeof(address)) < 0;
}
