#include <Zydis/Zydis.h>

#include "machine/path.h"

#define WORD 8

struct instruction {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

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

// Of the general register that `name` is or is part of; -1 for any other.
static int number_of(ZydisRegister name)
{
    static const int8_t first_eight[] = { REGISTER_RAX, REGISTER_RCX, REGISTER_RDX, REGISTER_RBX,
                                          REGISTER_SP,  REGISTER_FP,  REGISTER_RSI, REGISTER_RDI };
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return -1;
    int encoding = (int)whole - ZYDIS_REGISTER_RAX;
    return encoding < 8 ? first_eight[encoding] : encoding;
}

static struct value address_of(const struct path *path, const ZydisDecodedOperand *operand)
{
    int base = number_of(operand->mem.base);
    if (base < 0 || operand->mem.index != ZYDIS_REGISTER_NONE)
        return unknown;
    return value__plus(path->registers[base], operand->mem.disp.value);
}

static struct value read_operand(const struct path *path, const ZydisDecodedOperand *operand)
{
    if (operand->size != 64)
        return unknown;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return path__load(path, address_of(path, operand));
    int number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : -1;
    return number < 0 ? unknown : path->registers[number];
}

static void write_operand(struct path *path, const ZydisDecodedOperand *operand, struct value value)
{
    int number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : -1;
    if (number >= 0)
        path->registers[number] = operand->size == 64 ? value : unknown;
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == 64)
        path__store(path, address_of(path, operand), value);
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
    const ZydisDecodedOperand *first = &instruction->operands[0], *second = &instruction->operands[1];
    if (instruction->is.operand_count_visible != 2)
        return unknown;
    bool constant = second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    int32_t number = constant ? (int32_t)second->imm.value.s : 0;
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return read_operand(path, second);
    case ZYDIS_MNEMONIC_LEA:
        return address_of(path, second);
    case ZYDIS_MNEMONIC_ADD:
        return constant ? value__plus(read_operand(path, first), number) : unknown;
    case ZYDIS_MNEMONIC_SUB:
        return constant ? value__plus(read_operand(path, first), -(int64_t)number) : unknown;
    case ZYDIS_MNEMONIC_AND:
        return number < 0 ? value__masked(read_operand(path, first), number) : unknown;
    default:
        return unknown;
    }
}

static void execute(struct path *path, const struct instruction *instruction)
{
    const ZydisDecodedOperand *operands = instruction->operands;
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        push(path, read_operand(path, &operands[0]));
        break;
    case ZYDIS_MNEMONIC_PUSHFQ:
        push(path, unknown);
        break;
    case ZYDIS_MNEMONIC_POP:
        write_operand(path, &operands[0], pop(path));
        break;
    case ZYDIS_MNEMONIC_POPFQ:
        pop(path);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        path->registers[REGISTER_SP] = path->registers[REGISTER_FP];
        path->registers[REGISTER_FP] = pop(path);
        break;
    default: {
        struct value value = result(path, instruction);
        for (int i = 0; i < instruction->is.operand_count; i++) {
            if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                write_operand(path, &operands[i], i == 0 ? value : unknown);
        }
    }
    }
}

static bool decode(struct pages *pages, uint64_t address, struct instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    size_t size = pages__read_some(pages, address, bytes, sizeof(bytes));
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction->is, instruction->operands));
}

static bool is_trap(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_INT3 || mnemonic == ZYDIS_MNEMONIC_UD2;
}

struct turn path__take(struct path *path, struct pages *pages)
{
    struct instruction instruction;
    if (!decode(pages, path->address, &instruction) || is_trap(instruction.is.mnemonic))
        return (struct turn){ .kind = TURN_STOP };

    const ZydisDecodedOperand *operand = &instruction.operands[0];
    bool direct = instruction.is.operand_count_visible && operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    uint64_t next = path->address + instruction.is.length;
    uint64_t target = direct ? next + operand->imm.value.u : 0;
    if (instruction.is.mnemonic == ZYDIS_MNEMONIC_RET)
        return (struct turn){ .kind = TURN_RETURN, .popped = direct ? (uint16_t)operand->imm.value.u : 0 };
    if (instruction.is.mnemonic == ZYDIS_MNEMONIC_CALL)
        return (struct turn){ .kind = TURN_CALL, .next = next, .target = target };
    if (instruction.is.mnemonic == ZYDIS_MNEMONIC_JMP)
        return (struct turn){ .kind = TURN_JUMP, .target = target, .through = read_operand(path, operand) };
    if (instruction.is.meta.category == ZYDIS_CATEGORY_COND_BR)
        return (struct turn){ .kind = TURN_BRANCH, .next = next, .target = target };
    execute(path, &instruction);
    return (struct turn){ .kind = TURN_ON, .next = next };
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
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t length = 2; length <= LONGEST; length++) {
        uint8_t bytes[LONGEST];
        ZydisDecodedInstruction instruction;
        if (pages__read(pages, address - length, bytes, length) && (bytes[0] == 0xe8 || bytes[0] == 0xff) &&
            ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, length, &instruction)) &&
            instruction.mnemonic == ZYDIS_MNEMONIC_CALL && instruction.length == length)
            return true;
    }
    return false;
}
