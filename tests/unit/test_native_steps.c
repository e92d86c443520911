// Single-steps real programs from the loader's first instruction to their exit, and unwinds at every instruction. The
// true callers come from a shadow stack of the observed calls and returns, so no unwind table is trusted.
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/map.h"
#include "base/text.h"
#include "elf/arch.h"
#include "native_kit.h"
#include "stepping.h"
#include "unit.h"

#define STACK_BYTES (64 * KIB)
#define ALWAYS_CHECKED_VISITS 3 // per instruction; further loop iterations add nothing

struct thread_state {
    struct stepping steps;
    uint64_t top; // the highest sp seen
};

struct run {
    struct native_kit kit;
    struct target *target;
    struct map threads, cache, visits;
    size_t checked, broken, broken_waits, wrong;
    struct buffer names; // the names of all frames seen, each between bars
};

static const struct native_pc *lookup_at(struct run *run, uint64_t address)
{
    struct native_pc *native = map__get(&run->cache, address);
    if (native)
        return native;
    const struct target_view *view = target__view(run->target);
    if (!address_space__find(view->space, address, UINT64_MAX - 1))
        target__rescan(run->target);
    const struct mapping *mapping = address_space__find(view->space, address, UINT64_MAX - 1);
    map__put(&run->cache, address, native = mem_new(struct native_pc));
    if (mapping)
        *native = native_kit__lookup_pc(&run->kit, view, mapping, address);
    buffer__printf(&run->names, "|%s|", native_pc__name(*native));
    return native;
}

// A callee-saved register may be unknown, but never wrong. The exception is a function that LLVM has outlined: it works
// on its caller's registers and frame, so those are checked at the next step instead.
static bool agrees(const struct cursor *found, const struct cursor *truth, const char *callee)
{
    uint64_t saved = text_starts_with(callee, "OUTLINED_FUNCTION_") ? 0 : CALLEE_SAVED_REGISTERS | 1ULL << REGISTER_SP;
    uint64_t compared = found->known & (saved | 1ULL << REGISTER_PC);
    for (int number = 0; number < REGISTER_COUNT; number++) {
        if (compared >> number & 1 && found->registers[number] != truth->registers[number])
            return false;
    }
    return found->interrupted == truth->interrupted;
}

// A thread in a system call is looked up by the system call instruction, as if that were a call.
static void check(struct run *run, const struct stepping *thread, uint64_t top, bool in_syscall)
{
    struct cursor cursor = thread->now;
    static uint8_t bytes[STACK_BYTES];
    struct stack_bytes stack = { .address = cursor.registers[REGISTER_SP] - RED_ZONE_BYTES, .bytes = bytes };
    stack.size = top + sizeof(uint64_t) - stack.address;
    assert_in_range(stack.size, 0, sizeof(bytes));
    if (!memory__read(&target__view(run->target)->memory, stack.address, bytes, stack.size))
        return; // another thread has ended the process

    run->checked++;
    for (size_t depth = thread->depth;; depth--) {
        uint64_t pc = cursor.registers[REGISTER_PC];
        const struct native_pc *native =
            lookup_at(run, pc - (!cursor.interrupted || (in_syscall && depth == thread->depth)));
        enum step_result step = native->rule ? rule__step(native->rule, &cursor, &stack) : STEP_BAD_RULE;
        if (step == STEP_ROOT && depth == 0)
            return;
        if (step == STEP_CALLER && depth > 0 && agrees(&cursor, &thread->callers[depth - 1], native_pc__name(*native)))
            continue;
        bool wrong = step == STEP_ROOT || step == STEP_CALLER;
        *(wrong ? &run->wrong : &run->broken) += 1;
        if (in_syscall)
            print_message("no stack in the system call before %s+%#lx\n", native_pc__name(*native),
                          pc - native->function);
        run->broken_waits += in_syscall;
        if (wrong)
            print_message("wrong caller for %s+%#lx\n", native_pc__name(*native), pc - native->function);
        return;
    }
}

static void on_step(struct run *run, pid_t tid, struct thread_state *thread)
{
    if (!stepping__observe(&thread->steps, tid))
        return;
    const uint64_t *registers = thread->steps.now.registers;
    thread->top = MAX(thread->top, registers[REGISTER_SP]);
    uint64_t visits = map__number(&run->visits, registers[REGISTER_PC]) + 1;
    map__put_number(&run->visits, registers[REGISTER_PC], visits);
    if (visits <= ALWAYS_CHECKED_VISITS)
        check(run, &thread->steps, thread->top, false);
    if (thread->steps.in_syscall)
        check(run, &thread->steps, thread->top, true);
}

static void step_to_exit(struct run *run, pid_t pid)
{
    int status = W_STOPCODE(SIGTRAP);
    for (pid_t tid = pid; tid != pid || WIFSTOPPED(status); tid = waitpid(-1, &status, __WALL)) {
        assert_true(tid > 0);
        if (!WIFSTOPPED(status))
            continue;
        // Fail on any other signal, since a faulting instruction would be stepped for ever.
        assert_true(WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGSTOP || WSTOPSIG(status) == SIGUSR1);
        struct thread_state *thread = map__get(&run->threads, tid);
        if (!thread)
            map__put(&run->threads, tid, thread = mem_new(struct thread_state));
        on_step(run, tid, thread);
        thread->steps.signalled = WSTOPSIG(status) == SIGUSR1;
        ptrace(PTRACE_SINGLESTEP, tid, 0, thread->steps.signalled ? SIGUSR1 : 0);
    }
    assert_int_equal(status, 0);
}

static void free_values(struct map *map)
{
    map__each (slot, map)
        free(slot->value);
    map__free(map);
}

// The tracer and the tracee take turns, and waking another CPU each time costs more than the step.
static void stay_on_this_cpu(void)
{
    cpu_set_t cpus = { 0 };
    CPU_SET(sched_getcpu(), &cpus);
    assert_int_equal(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
}

// Each of `names` must appear in some stack.
static void step_through(const char *variant, size_t broken_per_mille, const char *const *names)
{
    char path[256];
    snprintf(path, sizeof(path), BUILD_DIR "/unit/native/steps-%s", variant);

    stay_on_this_cpu();
    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execle(path, path, NULL, (char *[]){ NULL });
        _exit(127);
    }
    int status;
    assert_true(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);

    struct run run = { .kit = native_kit__new() };
    assert_non_null(run.target = target__open(pid, run.kit.files));
    step_to_exit(&run, pid);
    print_message("%s: %zu stacks, %zu broken, %zu wrong\n", variant, run.checked, run.broken, run.wrong);
    for (; *names; names++) {
        if (!strstr(buffer__text(&run.names), *names))
            fail_msg("no frame was named %s", *names);
    }
    assert_int_equal(run.wrong, 0);
    assert_int_equal(run.broken_waits, 0);
    assert_in_range(run.broken, 0, run.checked * broken_per_mille / 1000);

    target__free(run.target);
    native_kit__free(&run.kit);
    free_values(&run.threads);
    free_values(&run.cache);
    map__free(&run.visits);
    buffer__free(&run.names);
}

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define GLIBC_SIGNAL_FRAME (MACHINE_ELF == EM_AARCH64 ? "|__kernel_rt_sigreturn|" : "|__restore_rt|")

TEST(position_independent_with_lazy_binding)
{
    step_through("pie", 0,
                 NAMES("|_start|", "|realigns|", "|qsort@plt|", "|__cxa_finalize@plt|", GLIBC_SIGNAL_FRAME,
                       "|clock_gettime|", "|malloc|"));
}

TEST(at_a_fixed_address_with_branch_tracking)
{
    step_through("fixed", 0, NAMES("|main|", "|qsort@plt|"));
}

TEST(static_without_the_linkers_index)
{
    const char *resolved = MACHINE_ELF == EM_AARCH64 ? "|memset@plt|" : "|strcmp@plt|";
    step_through("static", 0, NAMES("|main|", resolved, GLIBC_SIGNAL_FRAME));
}

TEST(with_a_compressed_debug_frame_alone)
{
    step_through("debug-frame", 0, NAMES("|realigns|"));
}

// LLVM lays frames out in its own way.
TEST(built_by_clang)
{
    step_through("clang", 0, NAMES("|realigns|"));
}

// On arm64, LLVM 14's CFI is correct only at calls.
TEST(built_by_llvm_14)
{
    if (!CFI_MAY_BE_SYNCHRONOUS)
        skip();
    step_through("llvm14-plain", 0, NAMES("|makes_frame_late|"));
    step_through("llvm14-framed", 0, NAMES("|makes_frame_late|"));
    step_through("llvm14-unoptimised", 0, NAMES("|makes_frame_late|"));
    // Here 39 stacks have a caller that keeps its return address in a scratch register.
    step_through("llvm14-small", 40, NAMES("|OUTLINED_FUNCTION_0|"));
}

TEST(on_musl)
{
    step_through("musl", 20, NAMES("|main|", "|pthread_cond_timedwait|", "|__restore_rt|"));
}

TEST(on_musl_static_and_stripped)
{
    step_through("musl-static", 20, NAMES("|steps-musl-static+0x"));
}

RUN_TESTS(cmocka_unit_test(position_independent_with_lazy_binding),
          cmocka_unit_test(at_a_fixed_address_with_branch_tracking), cmocka_unit_test(static_without_the_linkers_index),
          cmocka_unit_test(with_a_compressed_debug_frame_alone), cmocka_unit_test(built_by_clang),
          cmocka_unit_test(built_by_llvm_14), cmocka_unit_test(on_musl), cmocka_unit_test(on_musl_static_and_stripped))
