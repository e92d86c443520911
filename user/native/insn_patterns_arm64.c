// Recognizes known instruction sequences in arm64 code: see insn_patterns.h.
#include "native/insn_patterns.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include "base/mem.h"
#include "elf/arch.h"
#include "elf/code_arm64.h"

#define NEIGHBOURHOOD_BYTES (6 * KIB)
#define WINDOW_RADIUS 8 // instructions on each side of the address

#define MOV_X8(number) (0xd2800008U | (number) << 5)
#define CMP_X0_0 0xf100001fU
#define CBZ_X0_OVER_NEXT 0xb4000040U
#define MOV_FP_0 0xd280001dU
#define MOV_X0_SP 0x910003e0U
#define MOV_X4_0 0xd2800004U
#define MOV_LR_0 0xd280001eU
#define PUSH_X16_LR 0xa9bf7bf0U
#define POP_X17_LR 0xa8c17bf1U
#define PUSH_RESOLVER_FRAME 0xa9b327e8U

// The instructions around an address.
struct window {
    uint32_t words[2 * WINDOW_RADIUS + 1];
};

// Fills the window, and returns a pointer to the instruction that contains `address`.
static const uint32_t *read_window(struct window *window, const struct file_range *code, uint64_t address)
{
    uint64_t here = instruction_start(address), before = MIN(WINDOW_RADIUS, (here - code->address) / INSTRUCTION_BYTES);
    *window = (struct window){ 0 };
    file_range__read_some(code, here - code->address - before * INSTRUCTION_BYTES,
                          window->words + WINDOW_RADIUS - before, (before + WINDOW_RADIUS + 1) * INSTRUCTION_BYTES);
    return window->words + WINDOW_RADIUS;
}

static bool is_return(uint32_t word)
{
    return word == RET || (word & ~0x400U) == 0xd65f0bff; // or retaa, retab
}

static uint64_t branch_target(uint64_t address, uint32_t word)
{
    return address + a64_signed(word, 25, 0) * INSTRUCTION_BYTES;
}

// The signal trampoline is `mov x8, 139; svc 0`. On top of the stack is the siginfo, then the ucontext with the
// interrupted registers. As a return address, the mov is looked up by the byte before it.
static bool build_signal_return(const uint32_t *here, uint64_t address, struct rule_builder *builder)
{
    const uint32_t *move = *here == SVC ? here - 1 : address % INSTRUCTION_BYTES ? here + 1 : here;
    if (move[0] != MOV_X8(SYS_rt_sigreturn) || move[1] != SVC)
        return false;
    rule_builder__start(builder, REGISTER_SP, sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs));
    builder->rule.flags = RULE_INTERRUPTS;
    for (int number = 0; number < REGISTER_COUNT; number++)
        rule_builder__save(builder, (struct location){ .number = number, .offset = number * WORD });
    return true;
}

// clone returns twice, and glibc's CFI is correct only for the parent.
// glibc: svc 0; cmp x0, 0; b.eq child; b.lt error; ret
// musl:  svc 0; cbz x0, child; ret; child: ... blr x1; mov x8, 93; svc 0
static bool build_clone(const uint32_t *here, struct rule_builder *builder)
{
    for (const uint32_t *call = here; call > here - WINDOW_RADIUS; call--) {
        if (*call != SVC || (call[-1] != MOV_X8(SYS_clone) && call[-1] != MOV_X8(SYS_clone3)))
            continue;
        bool glibc = call[1] == CMP_X0_0 && call[4] == RET, musl = call[1] == CBZ_X0_OVER_NEXT && call[2] == RET;
        if (musl && here > call + 2 && here <= call + 6) {
            rule_builder__root(builder);
            return true;
        }
        if (here > call + 2 || !(glibc || musl))
            return false;
        rule_builder__start_called(builder, REGISTER_SP, 0);
        builder->rule.flags = RULE_ROOT_IN_CHILD;
        return true;
    }
    return false;
}

// Before version 15, LLVM emits no CFI for epilogues. Its CFI stays correct until the frame record has been loaded, and
// only hints, stack releases and the return can follow that. This handles those last instructions.
static bool build_epilogue_tail(const uint32_t *here, struct rule_builder *builder)
{
    int32_t released = 0;
    const uint32_t *next = here;
    for (; next < here + WINDOW_RADIUS && (is_hint(*next) || stack_release(*next)); next++)
        released += stack_release(*next);
    if (is_return(*next))
        rule_builder__start_called(builder, REGISTER_SP, released);
    return is_return(*next);
}

// A static program's _start ends in `mov x4, 0; bl __libc_start_main; bl abort`, and a stub that jumps to main.
static bool is_main_stub(const uint32_t *first)
{
    return first[-3] == MOV_X4_0 && a64_is_direct_call(first[-2]) && a64_is_direct_call(first[-1]) &&
           is_hint(first[0]) && first[1] >> 26 == 0x05;
}

// glibc's CFI starts one instruction late in _start and in the lazy-binding resolver, and omits the resolver's last
// jump.
static bool build_glibc_edges(const uint32_t *here, struct rule_builder *builder)
{
    if (is_hint(*here) && here[1] == MOV_FP_0 && here[2] == MOV_LR_0)
        rule_builder__root(builder);
    else if (is_hint(*here) && here[1] == PUSH_RESOLVER_FRAME)
        rule_builder__start_called(builder, REGISTER_SP, 2 * WORD);
    else if ((*here == BR_X16 && here[-1] == POP_X17_LR) || is_main_stub(here) || is_main_stub(here - 1))
        rule_builder__start_called(builder, REGISTER_SP, 0);
    else
        return false;
    return true;
}

bool insn_override_rule(const struct file_range *code, uint64_t address, struct rule_builder *builder)
{
    struct window window;
    const uint32_t *here = read_window(&window, code, address);
    return build_signal_return(here, address, builder) || build_clone(here, builder) ||
           build_epilogue_tail(here, builder) || build_glibc_edges(here, builder);
}

// The first PLT entry pushes two registers for the dynamic loader, and jumps there four instructions later.
bool insn_build_rule(const struct file_range *code, uint64_t address, struct rule_builder *builder)
{
    struct window window;
    const uint32_t *here = read_window(&window, code, address);
    for (const uint32_t *push = here - 4; push <= here; push++) {
        if (*push == PUSH_X16_LR && push[4] == BR_X17) {
            rule_builder__start_called(builder, REGISTER_SP, push < here ? 2 * WORD : 0);
            return true;
        }
    }
    return false;
}

// On arm64 a breakpoint leaves the pc at the probed instruction, so the ordinary rule holds.
bool insn_allow_for_uprobe(const struct file_range *code __attribute__((unused)),
                           uint64_t entry __attribute__((unused)), uint64_t address __attribute__((unused)),
                           struct rule_builder *builder __attribute__((unused)))
{
    return false;
}

// A program's _start first clears the frame pointer. That of glibc's loader passes sp to a function.
enum start_code insn_start_code(const struct file_range *code, uint64_t entry)
{
    struct window window;
    const uint32_t *first = read_window(&window, code, entry);
    first += is_hint(*first);
    if (*first == MOV_X0_SP || (*first == MOV_FP_0 && first[2] == MOV_X0_SP && a64_is_direct_call(first[3])))
        return START_OF_LOADER;
    return *first == MOV_FP_0 ? START_OF_PROGRAM : START_NONE;
}

// A switch has just added an offset from its table. A tail call jumps through x16 or x17, which are reserved for that,
// or follows the release of a frame.
bool insn_jumps_out(const struct file_range *code, uint64_t previous, uint64_t jump)
{
    uint32_t before = instruction_at(code, previous), through = instruction_at(code, jump) >> 5 & 31;
    bool adds_registers = before >> 24 == 0x8b;
    return !adds_registers && (through == 16 || through == 17 || pops(before) || stack_release(before));
}

bool insn_ends_system_call(const struct file_range *code, uint64_t address)
{
    return (address + 1) % INSTRUCTION_BYTES == 0 && instruction_at(code, instruction_start(address)) == SVC;
}

uint64_t insn_jump_target(const struct file_range *code, uint64_t address)
{
    address += instruction_at(code, address) == BTI_C ? INSTRUCTION_BYTES : 0;
    uint32_t word = instruction_at(code, address);
    return word >> 26 == 0x05 ? branch_target(address, word) : 0;
}

// To work around Cortex-A53 errata, linkers move single instructions into veneers: a jump replaces the instruction, and
// another jump after the moved copy leads back.
uint64_t insn_veneer_origin(const struct file_range *code, uint64_t address)
{
    for (uint64_t back = address; address % INSTRUCTION_BYTES == 0 && back <= address + INSTRUCTION_BYTES;
         back += INSTRUCTION_BYTES) {
        uint64_t next = insn_jump_target(code, back), location = next - INSTRUCTION_BYTES;
        if (next && insn_jump_target(code, location) == back - INSTRUCTION_BYTES)
            return back == address ? next : location;
    }
    return 0;
}

uint64_t insn_instruction_at(const struct file_range *code, uint64_t function __attribute__((unused)), uint64_t address)
{
    uint64_t start = instruction_start(address);
    uint32_t word = instruction_at(code, start);
    bool is_last_byte = address == start + INSTRUCTION_BYTES - 1;
    return address == start || (is_last_byte && (a64_is_call(word) || word == SVC)) ? start : 0;
}

// A str or stp that stores the link register relative to sp, with or without write-back.
static bool saves_link_register(uint32_t word)
{
    bool is_pair = (word & 0xff4003e0) == 0xa90003e0, is_single = (word & 0xfec003e0) == 0xf80003e0;
    return ((is_pair || is_single) && (word & 31) == REGISTER_LR) || (is_pair && (word >> 10 & 31) == REGISTER_LR);
}

// An instruction that can end a function, or padding.
static bool can_end_function(uint32_t word)
{
    return !word || word == NOP || is_return(word) || a64_is_call(word) || word >> 26 == 0x05 ||
           (word & 0xfffffc1f) == 0xd61f0000 || (word & 0xffe0001f) == 0xd4200000;
}

// Besides the targets of calls, this finds any non-leaf function by its prologue.
uint64_t insn_nearest_callee(const struct file_range *code, uint64_t address)
{
    uint32_t words[2 * NEIGHBOURHOOD_BYTES / INSTRUCTION_BYTES];
    uint64_t first = instruction_start(address - MIN(NEIGHBOURHOOD_BYTES, address - code->address)), nearest = 0;
    size_t count = file_range__read_some(code, first - code->address, words, sizeof(words)) / INSTRUCTION_BYTES;
    uint64_t run = 0; // the start of the straight-line code that leads here
    bool has_frame = false;
    for (size_t i = 0; i < count; i++) {
        uint64_t here = first + i * INSTRUCTION_BYTES, target = branch_target(here, words[i]);
        if (a64_is_direct_call(words[i]) && target >= first && target <= address)
            nearest = MAX(nearest, target);
        has_frame |= makes_frame(words[i]);
        if (has_frame && saves_link_register(words[i]) && run <= address)
            nearest = MAX(nearest, run);
        if (can_end_function(words[i])) {
            run = here + INSTRUCTION_BYTES;
            has_frame = false;
        }
    }
    return nearest;
}

// Go saves the return address at the frame's lowest word, and the caller's fp just below it, where fp points. To inject
// a call, the signal handler first pushes the link register.
void insn_build_go_frame(int32_t size, bool by_frame_pointer, bool injected, struct rule_builder *builder)
{
    int32_t whole = size + (injected ? 2 * WORD : 0);
    if (!size)
        rule_builder__start_called(builder, REGISTER_SP, whole);
    else
        rule_builder__start(builder, by_frame_pointer ? REGISTER_FP : REGISTER_SP,
                            whole + (by_frame_pointer ? WORD : 0));
    builder->rule.preserved = 1 << REGISTER_FP;
    if (injected)
        rule_builder__save(builder, (struct location){ .number = REGISTER_LR, .offset = -2 * WORD });
    if (size) {
        rule_builder__save(builder, (struct location){ .number = REGISTER_PC, .offset = -whole });
        rule_builder__save(builder, (struct location){ .number = REGISTER_FP, .offset = -whole - WORD });
    }
}
