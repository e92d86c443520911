#include "agent/shared_memory.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/build_id.h"
#include "base/clock.h"

// The linker defines this symbol at the start of the library's own ELF header.
extern const char own_image[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

void *memfd_share(const char *name, size_t size, int *fd)
{
    // glibc has memfd_create only from 2.27.
    int made = (int)syscall(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (made < 0)
        return NULL;
    void *memory = MAP_FAILED;
    if (ftruncate(made, (off_t)size) == 0 && fcntl(made, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, made, 0);
    if (memory == MAP_FAILED) {
        close(made);
        return NULL;
    }
    *fd = made;
    return memory;
}

bool memfd_is_held(int fd)
{
    struct flock probe = { .l_type = F_WRLCK, .l_start = WIRE_LOCK_HELD, .l_len = 1 };
    return fcntl(fd, F_OFD_GETLK, &probe) != 0 || probe.l_type != F_UNLCK;
}

void read_own_build_id(uint8_t id[WIRE_BUILD_ID_BYTES])
{
    read_build_id(own_image, id);
}

void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t timeout_ns)
{
    struct timespec timeout = { .tv_sec = timeout_ns / SECOND, .tv_nsec = timeout_ns % SECOND };
    syscall(SYS_futex, word, FUTEX_WAIT, seen, timeout_ns ? &timeout : NULL, NULL, 0);
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
