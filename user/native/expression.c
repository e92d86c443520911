#include "native/expression.h"

#include <dwarf.h>

#define MAX_VALUES 32
#define MAX_STEPS 256 // branches can loop
#define BRANCH_BYTES 3

// Converts a branch's byte offset to an index. libdw ends an expression that yields a value with an extra operation,
// whose offset is the expression's end.
static int64_t branch_target(const Dwarf_Op *source, size_t count, size_t branch)
{
    uint64_t offset = source[branch].offset + BRANCH_BYTES + (int16_t)source[branch].number;
    for (size_t i = 0; i < count; i++) {
        if (source[i].offset == offset)
            return (int64_t)i;
    }
    return offset > source[count - 1].offset ? (int64_t)count : INT64_MAX;
}

bool expression_compile(const Dwarf_Op *source, size_t count, struct operation *operations)
{
    for (size_t i = 0; i < count; i++) {
        uint8_t atom = source[i].atom;
        uint64_t number = 0;
        int64_t operand = (int64_t)source[i].number;
        if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
            operand = atom - DW_OP_lit0;
            atom = DW_OP_consts;
        } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
            atom = DW_OP_consts;
        } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
            number = atom - DW_OP_breg0;
            atom = DW_OP_bregx;
        } else if (atom >= DW_OP_reg0 && atom <= DW_OP_reg31) {
            number = atom - DW_OP_reg0;
            operand = 0;
            atom = DW_OP_regx;
        } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
            number = source[i].number;
            operand = atom == DW_OP_bregx ? (int64_t)source[i].number2 : 0;
        } else if (atom == DW_OP_bra || atom == DW_OP_skip) {
            operand = branch_target(source, count, i);
        } else if (atom != DW_OP_plus_uconst && atom != DW_OP_pick && atom != DW_OP_deref_size) {
            operand = 0;
        }
        if (number >= REGISTER_COUNT || operand != (int32_t)operand)
            return false;
        operations[i] = (struct operation){ .atom = atom, .number = number, .operand = (int32_t)operand };
    }
    return true;
}

struct machine {
    uint64_t values[MAX_VALUES];
    size_t depth;
    size_t next;
    bool is_value;
    enum step_result outcome;
};

static void fail(struct machine *machine, enum step_result step)
{
    if (machine->outcome == STEP_CALLER)
        machine->outcome = step;
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth < MAX_VALUES)
        machine->values[machine->depth++] = value;
    else
        fail(machine, STEP_BAD_RULE);
}

static uint64_t peek(struct machine *machine, size_t below)
{
    if (below < machine->depth)
        return machine->values[machine->depth - 1 - below];
    fail(machine, STEP_BAD_RULE);
    return 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static uint64_t combine(struct machine *machine, uint8_t atom)
{
    uint64_t right = pop(machine), left = pop(machine);
    switch (atom) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (int64_t)left >> (right < 64 ? right : 63);
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    case DW_OP_le:
        return (int64_t)left <= (int64_t)right;
    case DW_OP_gt:
        return (int64_t)left > (int64_t)right;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    case DW_OP_div:
        if (right)
            return (int64_t)right == -1 ? -left : (uint64_t)((int64_t)left / (int64_t)right);
        break;
    case DW_OP_mod:
        if (right)
            return left % right;
        break;
    default:
        break;
    }
    fail(machine, STEP_BAD_RULE);
    return 0;
}

static uint64_t load(struct machine *machine, const struct stack_bytes *stack, uint32_t size)
{
    uint64_t word = 0;
    if (!stack_bytes__word(stack, pop(machine), &word))
        fail(machine, STEP_OFF_STACK);
    return size < sizeof(word) ? word & ((1ULL << 8 * size) - 1) : word;
}

// Moves the top of the stack down past `count` other values.
static void sink(struct machine *machine, size_t count)
{
    uint64_t top = peek(machine, 0);
    peek(machine, count);
    if (machine->outcome != STEP_CALLER)
        return;
    uint64_t *lowest = &machine->values[machine->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof(*lowest));
    *lowest = top;
}

static void execute(struct machine *machine, struct operation operation, const struct expression_scope *scope)
{
    switch (operation.atom) {
    case DW_OP_regx:
    case DW_OP_bregx:
        machine->is_value = operation.atom == DW_OP_regx;
        if (!cursor__knows(scope->cursor, operation.number))
            fail(machine, STEP_NO_REGISTER);
        return push(machine, scope->cursor->registers[operation.number] + operation.operand);
    case DW_OP_stack_value:
        machine->is_value = true;
        return;
    case DW_OP_call_frame_cfa:
        return push(machine, scope->cfa);
    case DW_OP_consts:
        return push(machine, operation.operand);
    case DW_OP_plus_uconst:
        return push(machine, pop(machine) + operation.operand);
    case DW_OP_deref:
        return push(machine, load(machine, scope->stack, sizeof(uint64_t)));
    case DW_OP_deref_size:
        return push(machine, load(machine, scope->stack, operation.operand));
    case DW_OP_dup:
    case DW_OP_pick:
        return push(machine, peek(machine, operation.operand));
    case DW_OP_over:
        return push(machine, peek(machine, 1));
    case DW_OP_drop:
        return (void)pop(machine);
    case DW_OP_swap:
        return sink(machine, 1);
    case DW_OP_rot:
        return sink(machine, 2);
    case DW_OP_neg:
        return push(machine, -pop(machine));
    case DW_OP_not:
        return push(machine, ~pop(machine));
    case DW_OP_abs: {
        uint64_t value = pop(machine);
        return push(machine, (int64_t)value < 0 ? -value : value);
    }
    case DW_OP_bra:
    case DW_OP_skip:
        if (operation.atom == DW_OP_skip || pop(machine))
            machine->next = operation.operand;
        return;
    case DW_OP_nop:
        return;
    default:
        return push(machine, combine(machine, operation.atom));
    }
}

enum step_result expression_evaluate(const struct operation *operations, size_t count,
                                     const struct expression_scope *scope, struct expression_result *result)
{
    struct machine machine = { .outcome = STEP_CALLER };
    for (size_t steps = 0; machine.next < count && machine.outcome == STEP_CALLER; steps++) {
        if (steps == MAX_STEPS)
            return STEP_BAD_RULE;
        execute(&machine, operations[machine.next++], scope);
    }
    *result = (struct expression_result){ .number = pop(&machine), .is_value = machine.is_value };
    return machine.outcome;
}
