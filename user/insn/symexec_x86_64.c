// Symbolic execution of x86-64 instructions, as decoded by instruction_x86_64.h.
#include "insn/instruction_x86_64.h"
#include "insn/symexec_path.h"

static const struct sym_value unknown;

struct unwind_candidate symexec__returning(const struct symexec *symexec)
{
    struct sym_value sp = symexec__register(symexec, REGISTER_SP);
    return (struct unwind_candidate){ .pc = symexec__load(symexec, sp),
                                      .sp = sym_value__plus(sp, WORD),
                                      .fp = symexec__register(symexec, REGISTER_FP) };
}

struct unwind_candidate candidate_returning(void)
{
    struct sym_value sp = sym_value__of(REGISTER_SP);
    return (struct unwind_candidate){ .pc = sym_value__loaded(sp),
                                      .sp = sym_value__plus(sp, WORD),
                                      .fp = sym_value__of(REGISTER_FP) };
}

static struct sym_value address_of(const struct symexec_path *path, const struct instruction *instruction,
                                   struct operand operand)
{
    if (operand.kind != OPERAND_MEMORY)
        return unknown;
    return sym_value__plus(path->registers[operand.number], instruction->displacement);
}

static struct sym_value read_operand(const struct symexec_path *path, const struct instruction *instruction,
                                     struct operand operand)
{
    if (operand.is_word && operand.kind == OPERAND_MEMORY)
        return symexec_path__load(path, address_of(path, instruction, operand));
    return operand.is_word && operand.kind == OPERAND_REGISTER ? path->registers[operand.number] : unknown;
}

static void write_operand(struct symexec_path *path, const struct instruction *instruction, struct operand operand,
                          struct sym_value value)
{
    if (operand.written && operand.kind == OPERAND_REGISTER)
        path->registers[operand.number] = operand.is_word ? value : unknown;
    else if (operand.written && operand.kind == OPERAND_MEMORY && operand.is_word)
        symexec_path__store(path, address_of(path, instruction, operand), value);
}

static void push(struct symexec_path *path, struct sym_value value)
{
    path->registers[REGISTER_SP] = sym_value__plus(path->registers[REGISTER_SP], -WORD);
    symexec_path__store(path, path->registers[REGISTER_SP], value);
}

static struct sym_value pop(struct symexec_path *path)
{
    struct sym_value value = symexec_path__load(path, path->registers[REGISTER_SP]);
    path->registers[REGISTER_SP] = sym_value__plus(path->registers[REGISTER_SP], WORD);
    return value;
}

// The value that an instruction other than a jump writes to its first operand, if it can be expressed.
static struct sym_value result(const struct symexec_path *path, const struct instruction *instruction)
{
    if (instruction->action == ACTION_MOVE)
        return read_operand(path, instruction, instruction->second);
    if (instruction->action == ACTION_ADDRESS)
        return address_of(path, instruction, instruction->second);
    if (instruction->action == ACTION_OTHER || instruction->second.kind != OPERAND_CONSTANT)
        return unknown;
    struct sym_value before = read_operand(path, instruction, instruction->first);
    int64_t constant = instruction->constant;
    if (instruction->action == ACTION_AND)
        return constant < 0 ? sym_value__masked(before, instruction->constant) : unknown;
    return sym_value__plus(before, instruction->action == ACTION_ADD ? constant : -constant);
}

static void execute(struct symexec_path *path, const struct instruction *instruction)
{
    switch (instruction->action) {
    case ACTION_PUSH:
        push(path, read_operand(path, instruction, instruction->first));
        break;
    case ACTION_POP:
        write_operand(path, instruction, instruction->first, pop(path));
        break;
    case ACTION_LEAVE:
        path->registers[REGISTER_SP] = path->registers[REGISTER_FP];
        path->registers[REGISTER_FP] = pop(path);
        break;
    default:
        write_operand(path, instruction, instruction->first, result(path, instruction));
        write_operand(path, instruction, instruction->second, unknown);
        for (unsigned left = instruction->clobbered; left; left &= left - 1)
            path->registers[__builtin_ctz(left)] = unknown;
    }
}

static bool decode(struct remote_mem *remote, uint64_t address, struct instruction *instruction,
                   struct decode_cache *cache)
{
    size_t size;
    const uint8_t *in_page = remote_mem__view(remote, address, &size);
    if (size >= MAX_INSTRUCTION_BYTES)
        return instruction__decode(instruction, in_page, size, cache);
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    return instruction__decode(instruction, bytes, remote_mem__read_some(remote, address, bytes, sizeof(bytes)), cache);
}

struct control_flow symexec_path__execute(struct symexec_path *path, struct remote_mem *remote,
                                          struct decode_cache *cache)
{
    struct instruction instruction;
    if (!decode(remote, path->address, &instruction, cache))
        return (struct control_flow){ .kind = FLOW_STOP };

    uint64_t next = path->address + instruction.length;
    uint64_t target = instruction.first.kind == OPERAND_CONSTANT ? next + instruction.constant : 0;
    switch (instruction.action) {
    case ACTION_TRAP:
        return (struct control_flow){ .kind = FLOW_STOP };
    case ACTION_RETURN:
        return (struct control_flow){ .kind = FLOW_RETURN, .popped = (uint16_t)instruction.constant };
    case ACTION_CALL:
        return (struct control_flow){ .kind = FLOW_CALL, .next = next, .target = target };
    case ACTION_JUMP:
        return (struct control_flow){ .kind = FLOW_JUMP,
                                      .target = target,
                                      .indirect_target = read_operand(path, &instruction, instruction.first) };
    case ACTION_BRANCH:
        return (struct control_flow){ .kind = FLOW_BRANCH, .next = next, .target = target };
    default:
        execute(path, &instruction);
        return (struct control_flow){ .kind = FLOW_NEXT, .next = next };
    }
}

// Only the result becomes unknown. Correct code does not read other registers that a callee may have clobbered, and the
// JVM's own callees preserve more of them than the C ABI does.
void symexec_path__skip_call(struct symexec_path *path)
{
    path->registers[REGISTER_RAX] = unknown;
}

bool code_follows_call(struct remote_mem *remote, uint64_t address)
{
    // Prefixes do not change where a call ends, so the longest encoding to try is ff /2 with SIB and disp32.
    enum { LONGEST = 7 };
    for (size_t length = 2; length <= LONGEST; length++) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES] = { 0 };
        struct instruction instruction;
        if (remote_mem__read(remote, address - length, bytes, length) && (bytes[0] == 0xe8 || bytes[0] == 0xff) &&
            instruction__decode(&instruction, bytes, sizeof(bytes), NULL) && instruction.action == ACTION_CALL &&
            instruction.length == length)
            return true;
    }
    return false;
}
