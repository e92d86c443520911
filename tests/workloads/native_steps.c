// A little of everything that makes native frames hard, short enough to be stepped through one instruction at a time.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

static volatile size_t sink;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

SEPARATE static void sorts_and_formats(void)
{
    char(*texts)[16] = malloc(4 * sizeof(*texts));
    for (int i = 0; texts && i < 4; i++)
        snprintf(texts[i], sizeof(texts[i]), "%d %.2f", 7 - i, i / 3.0);
    if (texts)
        qsort(texts, 4, sizeof(*texts), by_text);
    free(texts);
}

SEPARATE static void fills(char *bytes, size_t size)
{
    memset(bytes, 1, size);
    sink += bytes[size - 1];
}

// GCC describes this frame with expressions.
SEPARATE static void realigns(size_t size)
{
    _Alignas(64) char aligned[64];
    fills(aligned, sizeof(aligned));
    fills(alloca(size), size);
}

// As OpenSSL's assembly does: the frame is known by a scratch register that the callee leaves alone.
void keeps_frame_in_scratch(void);
#ifdef __aarch64__
// The callee ends as LLVM 14's functions do, with nothing said of the epilogue. One instruction has been moved out,
// as linkers do for the Cortex-A53.
__asm__(".text\n.type keeps_frame_in_scratch,@function\nkeeps_frame_in_scratch: .cfi_startproc\n"
        "str x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset x30, -16\nmov x9, sp\n.cfi_def_cfa_register x9\n"
        "and sp, x9, -128\nb 2f\n3: bl 1f\nmov sp, x9\nldr x30, [sp], 16\nret\n.cfi_endproc\n"
        "1: .cfi_startproc\nstp x29, x30, [sp, -32]!\n.cfi_def_cfa_offset 32\n.cfi_offset x29, -32\n"
        ".cfi_offset x30, -24\nmov x29, sp\n.cfi_def_cfa_register x29\nldp x29, x30, [sp]\nadd sp, sp, 32\nret\n"
        ".cfi_endproc\n"
        ".type e843419_veneer,@function\ne843419_veneer: 2: ldr x10, [sp]\nb 3b\n.size e843419_veneer, 8");
#else
__asm__(".text\n.type keeps_frame_in_scratch,@function\nkeeps_frame_in_scratch: .cfi_startproc\n"
        "mov %rsp, %rax\n.cfi_def_cfa_register rax\nand $-128, %rsp\ncall 1f\nmov %rax, %rsp\nret\n.cfi_endproc\n"
        "1: .cfi_startproc\nret\n.cfi_endproc");
#endif

static void handles(int number)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    sink += number;
}

static void *waits(void *argument)
{
    pthread_mutex_lock(&lock);
    pthread_cond_timedwait(&changed, &lock, &(struct timespec){ .tv_sec = time(NULL) - 1 });
    pthread_mutex_unlock(&lock);
    nanosleep(&(struct timespec){ .tv_nsec = 1 }, NULL);
    return argument;
}

void runs_shapes(void);

int main(void)
{
    runs_shapes();
    sorts_and_formats();
    realigns(100 + sink);
    keeps_frame_in_scratch();
    signal(SIGUSR1, handles);
    raise(SIGUSR1);
    pthread_t thread;
    return pthread_create(&thread, NULL, waits, NULL) || pthread_join(thread, NULL);
}
