// Recognizes known instruction sequences in x86-64 code: see insn_patterns.h.
#include "native/insn_patterns.h"

#include <Zydis/Zydis.h>
#include <dwarf.h>
#include <sys/param.h>
#include <sys/ucontext.h>

#include "base/mem.h"
#include "elf/arch.h"

#define RESYNC_BYTES 256 // decoding from any byte resynchronizes within a few instructions
#define NEIGHBOURHOOD_BYTES (6 * KIB)

#define ANY "\x01" // a wildcard; no pattern needs this byte itself
#define PATTERN(text) (text), sizeof(text) - 1

// The address between `first` and `last` at which the pattern starts, or 0.
static uint64_t find_pattern(const struct file_range *code, uint64_t first, uint64_t last, const char *pattern,
                             size_t size)
{
    char bytes[64];
    first = MAX(first, code->address);
    size_t count = file_range__read_some(code, first - code->address, bytes, MIN(last - first + size, sizeof(bytes)));
    for (size_t at = 0; at + size <= count; at++) {
        size_t matched = 0;
        while (matched < size && (pattern[matched] == ANY[0] || pattern[matched] == bytes[at + matched]))
            matched++;
        if (matched == size)
            return first + at;
    }
    return 0;
}

// The signal trampoline is `mov $15, %rax; syscall`. On top of the stack is the ucontext with the interrupted
// registers.
static bool build_signal_return(const struct file_range *code, uint64_t address, struct rule_builder *builder)
{
    static const uint8_t slots[REGISTER_COUNT] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                   REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                   REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
    if (!find_pattern(code, address - 9, address + 1, PATTERN("\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) &&
        !find_pattern(code, address - 7, address + 1, PATTERN("\xb8\x0f\0\0\0\x0f\x05")))
        return false;
    rule_builder__start(builder, REGISTER_SP, offsetof(ucontext_t, uc_mcontext.gregs));
    builder->rule.flags = RULE_INTERRUPTS;
    for (int number = 0; number < REGISTER_COUNT; number++)
        rule_builder__save(builder,
                           (struct location){ .number = number, .offset = slots[number] * (int)sizeof(greg_t) });
    return true;
}

// clone returns twice, so glibc leaves a gap in its CFI there.
static bool build_clone(const struct file_range *code, uint64_t address, struct rule_builder *builder)
{
    // syscall; test %eax, %eax; jnz parent; xor %ebp, %ebp; pop %rdi; call *%r9
    static const char musl[] = "\x0f\x05\x85\xc0\x75" ANY "\x31\xed\x5f\x41\xff\xd1";
    // syscall; test %rax, %rax; jl error; jz child; ret; xor %ebp, %ebp
    static const char glibc[] = "\x0f\x05\x48\x85\xc0\x7c" ANY "\x74" ANY "\xc3\x31\xed";
    const uint64_t musl_child = 6, musl_end = 21, glibc_return = 9;

    uint64_t start = find_pattern(code, address - (musl_end - 1), address - 1, PATTERN(musl));
    if (start && address - start >= musl_child) {
        rule_builder__root(builder);
        return true;
    }
    if (!start && !find_pattern(code, address - (glibc_return - 1), address - 1, PATTERN(glibc)))
        return false;
    rule_builder__start_called(builder, REGISTER_SP, CALL_PUSHES_BYTES);
    builder->rule.flags = RULE_ROOT_IN_CHILD;
    return true;
}

// Compilers for x86-64 emit correct CFI for every instruction, so nothing needs overriding.
bool insn_override_rule(const struct file_range *code __attribute__((unused)), uint64_t address __attribute__((unused)),
                        struct rule_builder *builder __attribute__((unused)))
{
    return false;
}

bool insn_build_rule(const struct file_range *code, uint64_t address, struct rule_builder *builder)
{
    return build_signal_return(code, address, builder) || build_clone(code, address, builder);
}

// One byte past a breakpoint, the pc does not show whether a one-byte instruction has run. The kernel also emulates a
// probed push before it moves the pc. So the rule tests the stack: after the push, its top word equals the pushed
// register.
bool insn_allow_for_uprobe(const struct file_range *code, uint64_t entry, uint64_t address,
                           struct rule_builder *builder)
{
    static const uint8_t pushed[] = { REGISTER_RAX, REGISTER_RCX, REGISTER_RDX, REGISTER_RBX,
                                      REGISTER_SP,  REGISTER_FP,  REGISTER_RSI, REGISTER_RDI };
    enum { PUSH = 0x50, PUSH_SP = 0x54, POP = 0x58, PUSH_FLAGS = 0x9c, POP_FLAGS = 0x9d, LEAVE = 0xc9 };
    uint8_t first;
    if (!file_range__read(code, entry - code->address, &first, 1) || (first & ~7) == POP || first == PUSH_SP ||
        first == PUSH_FLAGS || first == POP_FLAGS || first == LEAVE)
        return false;
    if ((first & ~7) != PUSH)
        return true;

    struct location *cfa = &builder->rule.cfa;
    const Dwarf_Op higher_once_pushed[] = {
        { .atom = DW_OP_breg0 + REGISTER_SP },
        { .atom = DW_OP_deref },
        { .atom = DW_OP_breg0 + pushed[first - PUSH] },
        { .atom = DW_OP_eq },
        // At the entry, also require an aligned sp: in a recursive function, the register can equal the return address.
        { .atom = DW_OP_breg0 + REGISTER_SP },
        { .atom = DW_OP_constu, .number = address == entry ? CALL_ALIGNMENT - 1 : 0 },
        { .atom = DW_OP_and },
        { .atom = DW_OP_gt },
        { .atom = DW_OP_lit0 + sizeof(uint64_t) },
        { .atom = DW_OP_mul },
        { .atom = DW_OP_breg0 + REGISTER_SP, .number = cfa->offset },
        { .atom = DW_OP_plus },
    };
    return !cfa->operation_count && cfa->number == REGISTER_SP &&
           rule_builder__add_expression(builder, higher_once_pushed, COUNT_OF(higher_once_pushed), cfa);
}

// A program's _start first clears the frame pointer. That of glibc's loader passes sp to a function.
enum start_code insn_start_code(const struct file_range *code, uint64_t entry)
{
    const uint64_t slack = 5; // endbr64, and a prefix
    if (find_pattern(code, entry, entry + slack, PATTERN("\x31\xed")))
        return START_OF_PROGRAM;
    return find_pattern(code, entry, entry + slack, PATTERN("\x48\x89\xe7\xe8")) ? START_OF_LOADER : START_NONE;
}

// A tail call jumps through a variable, or follows the pop of a callee-saved register.
bool insn_jumps_out(const struct file_range *code, uint64_t previous, uint64_t jump)
{
    static const char *const pops[] = { "\x5b", "\x5d", "\x41\x5c", "\x41\x5d", "\x41\x5e", "\x41\x5f" };
    for (size_t i = 0; i < COUNT_OF(pops); i++) {
        if (previous + strlen(pops[i]) == jump && find_pattern(code, previous, previous, pops[i], strlen(pops[i])))
            return true;
    }
    return find_pattern(code, jump, jump, PATTERN("\xff\x25")) ||
           find_pattern(code, jump, jump, PATTERN("\xf2\xff\x25"));
}

bool insn_ends_system_call(const struct file_range *code, uint64_t address)
{
    return address > code->address && find_pattern(code, address - 1, address - 1, PATTERN("\x0f\x05"));
}

// A linear sweep: decodes instructions in address order.
struct sweep {
    ZydisDecoder decoder;
    uint64_t first, address, next;
    size_t size;
    ZydisMnemonic mnemonic; // ZYDIS_MNEMONIC_INVALID for a byte that starts no instruction
    uint64_t target;        // of a direct branch or call, or of a rip-relative lea; else 0
    uint8_t bytes[2 * NEIGHBOURHOOD_BYTES];
};

static void start_sweep(struct sweep *sweep, const struct file_range *code, uint64_t first, size_t size)
{
    ZydisDecoderInit(&sweep->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&sweep->decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
    sweep->first = sweep->next = first;
    sweep->size = file_range__read_some(code, first - code->address, sweep->bytes, MIN(size, sizeof(sweep->bytes)));
}

static bool advance(struct sweep *sweep)
{
    size_t at = sweep->next - sweep->first;
    if (at >= sweep->size)
        return false;
    ZydisDecodedInstruction decoded;
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&sweep->decoder, NULL, sweep->bytes + at, sweep->size - at, &decoded)))
        decoded = (ZydisDecodedInstruction){ .length = 1 };
    sweep->address = sweep->next;
    sweep->next += decoded.length;
    sweep->mnemonic = decoded.mnemonic;
    sweep->target = 0;
    if (decoded.raw.imm[0].is_relative)
        sweep->target = sweep->next + decoded.raw.imm[0].value.u;
    else if (decoded.mnemonic == ZYDIS_MNEMONIC_LEA && decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE)
        sweep->target = sweep->next + decoded.raw.disp.value;
    return true;
}

uint64_t insn_jump_target(const struct file_range *code, uint64_t address)
{
    struct sweep sweep;
    start_sweep(&sweep, code, address, ZYDIS_MAX_INSTRUCTION_LENGTH);
    while (advance(&sweep)) {
        if (sweep.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
            return sweep.mnemonic == ZYDIS_MNEMONIC_JMP ? sweep.target : 0;
    }
    return 0;
}

uint64_t insn_veneer_origin(const struct file_range *code __attribute__((unused)),
                            uint64_t address __attribute__((unused)))
{
    return 0;
}

static uint64_t back_from(const struct file_range *code, uint64_t address, uint64_t distance)
{
    return address - MIN(distance, address - code->address);
}

uint64_t insn_instruction_at(const struct file_range *code, uint64_t function, uint64_t address)
{
    struct sweep sweep;
    start_sweep(&sweep, code, MAX(function, back_from(code, address, RESYNC_BYTES)),
                RESYNC_BYTES + ZYDIS_MAX_INSTRUCTION_LENGTH);
    while (advance(&sweep) && sweep.address <= address) {
        bool is_call = sweep.mnemonic == ZYDIS_MNEMONIC_CALL || sweep.mnemonic == ZYDIS_MNEMONIC_SYSCALL;
        if (sweep.address == address || (sweep.next == address + 1 && is_call))
            return sweep.address;
    }
    return 0;
}

uint64_t insn_nearest_callee(const struct file_range *code, uint64_t address)
{
    struct sweep sweep;
    start_sweep(&sweep, code, back_from(code, address, NEIGHBOURHOOD_BYTES), sizeof(sweep.bytes));
    uint64_t nearest = 0;
    while (advance(&sweep)) {
        if ((sweep.mnemonic == ZYDIS_MNEMONIC_CALL || sweep.mnemonic == ZYDIS_MNEMONIC_LEA) &&
            sweep.target >= sweep.first && sweep.target <= address)
            nearest = MAX(nearest, sweep.target);
    }
    return nearest;
}

// Every Go frame starts with the caller's frame pointer, and an injected call looks like any other.
void insn_build_go_frame(int32_t size, bool by_frame_pointer, bool injected __attribute__((unused)),
                         struct rule_builder *builder)
{
    if (by_frame_pointer)
        rule_builder__start_called(builder, REGISTER_FP, FRAME_RECORD_BYTES);
    else
        rule_builder__start_called(builder, REGISTER_SP, size + CALL_PUSHES_BYTES);
    builder->rule.preserved = 1 << REGISTER_FP;
    if (size)
        rule_builder__save(builder, (struct location){ .number = REGISTER_FP, .offset = -FRAME_RECORD_BYTES });
}
