#include <Zydis/Zydis.h>

#include "base/map.h"
#include "base/mem.h"
#include "bpf/records.h"
#include "machine/flow.h"

#define WORD 8
#define MOST_INSTRUCTIONS 20000 // unrolled ciphers and digests run to several thousand before they return
#define MOST_STORES 48
#define MOST_BRANCHES 48
#define GENERAL_REGISTERS REGISTER_PC

struct path {
    uint64_t address;
    bool jumped_back, has_called;
    struct value registers[GENERAL_REGISTERS];
    size_t store_count;
    struct store {
        struct value address, value;
    } stores[MOST_STORES];
};

struct flow {
    ZydisDecoder decoder;
    struct path path;
    struct path branches[MOST_BRANCHES]; // not taken yet
    size_t branch_count;
    struct map visited;
};

struct instruction {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static const struct value unknown;

struct flow *flow__new(void)
{
    struct flow *flow = mem_new(struct flow);
    ZydisDecoderInit(&flow->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return flow;
}

void flow__free(struct flow *flow)
{
    if (flow)
        map__free(&flow->visited);
    free(flow);
}

struct value flow__register(const struct flow *flow, int number)
{
    return flow->path.registers[number];
}

uint16_t flow__unchanged(const struct flow *flow)
{
    uint16_t unchanged = 0;
    for (int number = 0; number < GENERAL_REGISTERS; number++) {
        struct value at_start = value__of(number);
        unchanged |= value__equal(&flow->path.registers[number], &at_start) << number;
    }
    return unchanged;
}

static struct value load(const struct path *path, struct value address)
{
    for (size_t i = 0; i < path->store_count; i++) {
        if (value__equal(&path->stores[i].address, &address))
            return path->stores[i].value;
    }
    return value__loaded(address);
}

struct value flow__load(const struct flow *flow, struct value address)
{
    return load(&flow->path, address);
}

// The earliest stores are the ones that save the return address and fp, so they are the ones to keep.
// Half of the room is for the stack alone.
static void store(struct path *path, struct value address, struct value value)
{
    bool on_stack = address.base == path->registers[REGISTER_SP].base || value__starts_from(&address, REGISTER_FP);
    if (!address.base)
        return;
    size_t i = 0;
    while (i < path->store_count && !value__equal(&path->stores[i].address, &address))
        i++;
    if (i == path->store_count && i >= (on_stack ? MOST_STORES : MOST_STORES / 2))
        return;
    path->stores[i] = (struct store){ address, value };
    path->store_count += i == path->store_count;
}

static struct route framed(const struct path *path, struct value foot, struct value fp, int32_t frame_bytes)
{
    struct value sp = value__plus(foot, frame_bytes);
    return (struct route){
        .pc = load(path, value__plus(sp, -WORD)),
        .sp = sp,
        .fp = frame_bytes > WORD ? load(path, value__plus(sp, -2 * WORD)) : fp,
    };
}

struct route flow__framed(const struct flow *flow, int32_t frame_bytes)
{
    return framed(&flow->path, flow->path.registers[REGISTER_SP], flow->path.registers[REGISTER_FP], frame_bytes);
}

struct route flow__returning(const struct flow *flow)
{
    return flow__framed(flow, WORD);
}

static const struct path standing_still;

struct route route_framed(int32_t frame_bytes)
{
    return framed(&standing_still, value__of(REGISTER_SP), value__of(REGISTER_FP), frame_bytes);
}

struct route route_returning(void)
{
    return route_framed(WORD);
}

struct route route_by_frame_pointer(void)
{
    return framed(&standing_still, value__of(REGISTER_FP), unknown, 2 * WORD);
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
        return load(path, address_of(path, operand));
    int number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : -1;
    return number < 0 ? unknown : path->registers[number];
}

static void write_operand(struct path *path, const ZydisDecodedOperand *operand, struct value value)
{
    int number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : -1;
    if (number >= 0)
        path->registers[number] = operand->size == 64 ? value : unknown;
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == 64)
        store(path, address_of(path, operand), value);
}

static void push(struct path *path, struct value value)
{
    path->registers[REGISTER_SP] = value__plus(path->registers[REGISTER_SP], -WORD);
    store(path, path->registers[REGISTER_SP], value);
}

static struct value pop(struct path *path)
{
    struct value value = load(path, path->registers[REGISTER_SP]);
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
    case ZYDIS_MNEMONIC_CALL:
        // Code does not use what a callee may have overwritten, and the JVM's own callees preserve more than C's.
        path->registers[REGISTER_RAX] = unknown;
        path->has_called = true;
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

static void copy_path(struct path *into, const struct path *from)
{
    memcpy(into, from, offsetof(struct path, stores) + from->store_count * sizeof(from->stores[0]));
}

static bool decode(struct flow *flow, struct pages *pages, struct instruction *instruction)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    size_t size = pages__read_some(pages, flow->path.address, bytes, sizeof(bytes));
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&flow->decoder, bytes, size, &instruction->is, instruction->operands));
}

static bool is_trap(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_INT3 || mnemonic == ZYDIS_MNEMONIC_UD2;
}

// Takes one instruction. Sets the point's event if the path ends there.
static void advance(struct flow *flow, struct pages *pages, const struct flow_search *search, struct flow_point *point)
{
    struct path *path = &flow->path;
    struct instruction instruction;
    if (path->address < search->low || path->address >= search->high || map__number(&flow->visited, path->address) ||
        !decode(flow, pages, &instruction) || is_trap(instruction.is.mnemonic)) {
        point->event = FLOW_DEAD_END;
        return;
    }
    map__put_number(&flow->visited, path->address, 1);

    const ZydisDecodedOperand *operand = &instruction.operands[0];
    bool direct = instruction.is.operand_count_visible && operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    uint64_t next = path->address + instruction.is.length;
    uint64_t target = direct ? next + operand->imm.value.u : 0;
    bool within = direct && target >= search->low && target < search->high;

    point->after_call = instruction.is.mnemonic == ZYDIS_MNEMONIC_CALL;
    if (instruction.is.mnemonic == ZYDIS_MNEMONIC_RET) {
        point->event = FLOW_RETURN;
        point->popped = direct ? (uint16_t)operand->imm.value.u : 0;
    } else if (point->after_call && search->passes_call && !search->passes_call(search->context, flow, target)) {
        point->event = FLOW_DEAD_END;
    } else if (instruction.is.mnemonic == ZYDIS_MNEMONIC_JMP && within) {
        path->jumped_back |= target < path->address;
        path->address = target;
    } else if (instruction.is.mnemonic == ZYDIS_MNEMONIC_JMP) {
        point->event = direct ? FLOW_JUMP_OUT : FLOW_JUMP_INDIRECT;
        point->target = read_operand(path, operand);
    } else if (instruction.is.meta.category == ZYDIS_CATEGORY_COND_BR) {
        if (within && flow->branch_count < MOST_BRANCHES && !map__number(&flow->visited, target)) {
            copy_path(&flow->branches[flow->branch_count], path);
            flow->branches[flow->branch_count++].address = target;
        }
        path->address = next;
    } else {
        execute(path, &instruction);
        path->address = next;
    }
}

bool flow__search(struct flow *flow, struct pages *pages, const struct flow_search *search)
{
    struct path *path = &flow->path;
    path->address = search->start;
    path->jumped_back = path->has_called = false;
    path->store_count = flow->branch_count = 0;
    for (int number = 0; number < GENERAL_REGISTERS; number++)
        path->registers[number] = value__of(number);
    // Most searches are short, and should not pay for clearing the table of a long one.
    if (flow->visited.capacity > 512)
        map__free(&flow->visited);
    map__clear(&flow->visited);

    struct flow_point point = { 0 };
    for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
        point.address = path->address;
        point.jumped_back = path->jumped_back;
        point.has_called = path->has_called;
        if (search->visit(search->context, flow, &point))
            return true;
        advance(flow, pages, search, &point);
        if (point.event == FLOW_INSTRUCTION)
            continue;
        if (search->visit(search->context, flow, &point))
            return true;
        if (flow->branch_count == 0)
            break;
        copy_path(path, &flow->branches[--flow->branch_count]);
        point = (struct flow_point){ 0 };
    }
    return false;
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
