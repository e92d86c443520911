// Burns CPU under known chains of native calls: native_chain MODE MILLISECONDS [FILE...]
#include <dlfcn.h>
#include <linux/bpf.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A frame of its own, which the empty statement after each call keeps from becoming a jump.
#define SEPARATE __attribute__((noinline, used))
#define STAY __asm__ volatile("")
#define SPINS 2000000

static long budget_ms;
static char **files;

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

SEPARATE static void repeat(void (*work)(void))
{
    for (long end = cpu_ms() + budget_ms; cpu_ms() < end;)
        work();
}

SEPARATE static void inner(void)
{
    for (int i = 0; i < SPINS; i++)
        STAY;
}

SEPARATE static void outer(void)
{
    repeat(inner);
    STAY;
}

SEPARATE static void *in_thread(void *argument)
{
    outer();
    return argument;
}

SEPARATE static void on_signal(__attribute__((unused)) int number)
{
    outer();
    STAY;
}

SEPARATE static void reads_clock(void)
{
    struct timespec now;
    for (int i = 0; i < SPINS / 100; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

// The main thread, another, a signal handler and the vDSO in turn.
SEPARATE static int chains(void)
{
    pthread_t thread;
    outer();
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    repeat(reads_clock);
    return pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL);
}

// Nothing calls the first, and the second follows it without padding.
#define BARE(name) \
    ".type " #name ", %function\n" #name ":\n.cfi_startproc\nnop\nret\n.cfi_endproc\n.size " #name ", . - " #name "\n"
__asm__(".pushsection .text\n.p2align 4\n" BARE(bystander) BARE(bare_handler) ".popsection\n");
void bare_handler(int number);

SEPARATE static void signals_itself(void)
{
    pid_t own = getpid();
    for (int i = 0; i < 100; i++)
        kill(own, SIGUSR1);
}

SEPARATE static int signals(void)
{
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = bare_handler }, NULL);
    repeat(signals_itself);
    return 0;
}

// Each library takes the addresses of the one before.
SEPARATE static int plugins(void)
{
    for (char **file = files; *file; file++) {
        void *library = dlopen(*file, RTLD_NOW);
        void (*work)(void) = library ? dlsym(library, "plugin") : NULL;
        if (!work)
            return 1;
        printf("%p\n", (void *)work);
        repeat(work);
        dlclose(library);
    }
    return 0;
}

// Children that work a little as they are, and a little more as another program.
SEPARATE static int children(void)
{
    for (int i = 0; i < 10; i++) {
        int status = 1;
        if (fork() == 0) {
            outer();
            execv(files[0], files);
            _exit(1);
        }
        if (wait(&status) < 0 || status)
            return 1;
    }
    return 0;
}

// Generates two functions, one after the other, and names them in a perf map.
SEPARATE static int generates(void)
{
    // push %rbp; mov %rsp, %rbp; mov $0x200000, %ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret
    static const char code[] = "\x55\x48\x89\xe5\xb9\0\0\x20\0\xff\xc9\x75\xfc\x5d\xc3";
    char *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    for (int i = 0; map && i < 2; i++) {
        char *function = memcpy(memory + 64 * i, code, sizeof(code));
        fprintf(map, "%lx %zx Script:*step%d \033[31m\n", (uintptr_t)function, sizeof(code), i);
        fflush(map);
        repeat((void (*)(void))function);
    }
    return !map || fclose(map);
}

static int program;

SEPARATE static void runs_program(void)
{
    char packet[64] = { 0 };
    union bpf_attr run = {
        .test = { .prog_fd = program, .data_in = (uintptr_t)packet, .data_size_in = sizeof(packet), .repeat = 100 }
    };
    syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run));
    STAY;
}

// Loads a BPF program under each of the names, runs it without attaching it to anything, and unloads it.
SEPARATE static int runs_bpf(void)
{
    const struct bpf_insn loop[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 10000 },
                                     { .code = BPF_ALU64 | BPF_SUB | BPF_K, .imm = 2 },
                                     { .code = BPF_JMP | BPF_JNE | BPF_K, .off = -2 },
                                     { .code = BPF_JMP | BPF_EXIT } };
    for (char **name = files; *name; name++) {
        union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                                .insns = (uintptr_t)loop,
                                .insn_cnt = 4,
                                .license = (uintptr_t)"GPL" };
        snprintf(load.prog_name, sizeof(load.prog_name), "%s", *name);
        if ((program = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load))) < 0)
            return 1;
        repeat(runs_program);
        close(program);
    }
    return 0;
}

// Works once for each line of input.
SEPARATE static int waits(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() == '\n') {
        outer();
        puts("done");
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } modes[] = { { "chains", chains }, { "plugins", plugins }, { "children", children }, { "generates", generates },
                  { "bpf", runs_bpf },  { "waits", waits },     { "signals", signals } };
    for (size_t i = 0; argc > 2 && i < sizeof(modes) / sizeof(modes[0]); i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            budget_ms = strtol(argv[2], NULL, 10);
            files = argv + 3;
            return modes[i].run() != 0;
        }
    }
    return 2;
}
