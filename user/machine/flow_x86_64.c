#include "machine/instruction_x86_64.h"
#include "machine/path.h"

static const struct value unknown;

struct route flow__returning(const struct flow *flow)
{
    struct value sp = flow__register(flow, REGISTER_SP);
    return (struct route){ .pc = flow__load(flow, sp),
                           .sp = value__plus(sp, WORD),
                           .fp = flow__register(flow, REGISTER_FP) };
}

struct route route_returning(void)
{
    struct value sp = value__of(REGISTER_SP);
    return (struct route){ .pc = value__loaded(sp), .sp = value__plus(sp, WORD), .fp = value__of(REGISTER_FP) };
}

static struct value address_of(const struct path *path, const struct instruction *instruction, struct operand operand)
{
    if (operand.kind != OPERAND_MEMORY)
        return unknown;
    return value__plus(path->registers[operand.number], instruction->displacement);
}

static struct value read_operand(const struct path *path, const struct instruction *instruction, struct operand operand)
{
    if (operand.is_word && operand.kind == OPERAND_MEMORY)
        return path__load(path, address_of(path, instruction, operand));
    return operand.is_word && operand.kind == OPERAND_REGISTER ? path->registers[operand.number] : unknown;
}

static void write_operand(struct path *path, const struct instruction *instruction, struct operand operand,
                          struct value value)
{
    if (operand.written && operand.kind == OPERAND_REGISTER)
        path->registers[operand.number] = operand.is_word ? value : unknown;
    else if (operand.written && operand.kind == OPERAND_MEMORY && operand.is_word)
        path__store(path, address_of(path, instruction, operand), value);
}

static void push(struct path *path, struct value value)
{
    path->registers[REGISTER_SP] = value__plus(path->registers[REGISTER_SP], -WORD);
    path__store(path, path->registers[REGISTER_SP], value);
}

static struct value pop(struct path *path)
{
    struct value value = path__load(path, path->registers[REGISTER_SP]);
    path->registers[REGISTER_SP] = value__plus(path->registers[REGISTER_SP], WORD);
    return value;
}

// What an instruction that is not a jump leaves in its first operand, if that can be said.
static struct value result(const struct path *path, const struct instruction *instruction)
{
    if (instruction->action == ACTION_MOVE)
        return read_operand(path, instruction, instruction->second);
    if (instruction->action == ACTION_ADDRESS)
        return address_of(path, instruction, instruction->second);
    if (instruction->action == ACTION_OTHER || instruction->second.kind != OPERAND_CONSTANT)
        return unknown;
    struct value before = read_operand(path, instruction, instruction->first);
    int64_t constant = instruction->constant;
    if (instruction->action == ACTION_AND)
        return constant < 0 ? value__masked(before, instruction->constant) : unknown;
    return value__plus(before, instruction->action == ACTION_ADD ? constant : -constant);
}

static void execute(struct path *path, const struct instruction *instruction)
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
        for (unsigned left = instruction->spoiled; left; left &= left - 1)
            path->registers[__builtin_ctz(left)] = unknown;
    }
}

static bool decode(struct pages *pages, uint64_t address, struct instruction *instruction)
{
    size_t size;
    const uint8_t *in_page = pages__view(pages, address, &size);
    if (size >= INSTRUCTION_MOST_BYTES)
        return instruction__decode(instruction, in_page, size);
    uint8_t bytes[INSTRUCTION_MOST_BYTES];
    return instruction__decode(instruction, bytes, pages__read_some(pages, address, bytes, sizeof(bytes)));
}

struct turn path__take(struct path *path, struct pages *pages)
{
    struct instruction instruction;
    if (!decode(pages, path->address, &instruction))
        return (struct turn){ .kind = TURN_STOP };

    uint64_t next = path->address + instruction.length;
    uint64_t target = instruction.first.kind == OPERAND_CONSTANT ? next + instruction.constant : 0;
    switch (instruction.action) {
    case ACTION_TRAP:
        return (struct turn){ .kind = TURN_STOP };
    case ACTION_RETURN:
        return (struct turn){ .kind = TURN_RETURN, .popped = (uint16_t)instruction.constant };
    case ACTION_CALL:
        return (struct turn){ .kind = TURN_CALL, .next = next, .target = target };
    case ACTION_JUMP:
        return (struct turn){ .kind = TURN_JUMP,
                              .target = target,
                              .through = read_operand(path, &instruction, instruction.first) };
    case ACTION_BRANCH:
        return (struct turn){ .kind = TURN_BRANCH, .next = next, .target = target };
    default:
        execute(path, &instruction);
        return (struct turn){ .kind = TURN_ON, .next = next };
    }
}

// Code does not use what a callee may have overwritten, and the JVM's own callees preserve more than C's.
void path__pass_call(struct path *path)
{
    path->registers[REGISTER_RAX] = unknown;
}

bool code_follows_call(struct pages *pages, uint64_t address)
{
    // Prefixes change neither where a call ends nor that it is one, so the longest to try is ff /2 with SIB and disp32.
    enum { LONGEST = 7 };
    for (size_t length = 2; length <= LONGEST; length++) {
        uint8_t bytes[INSTRUCTION_MOST_BYTES] = { 0 };
        struct instruction instruction;
        if (pages__read(pages, address - length, bytes, length) && (bytes[0] == 0xe8 || bytes[0] == 0xff) &&
            instruction__decode(&instruction, bytes, sizeof(bytes)) && instruction.action == ACTION_CALL &&
            instruction.length == length)
            return true;
    }
    return false;
}
