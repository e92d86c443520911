#include "native/rule.h"

#include <dwarf.h>

#include <xxhash.h>

#include "base/mem.h"
#include "elf/arch.h"
#include "insn/cpu.h"
#include "native/rule_builder.h"

#define MAX_POOL_BYTES (2 * MIB)

static const struct location *saved_of(const struct rule *rule)
{
    return (const struct location *)(rule + 1);
}

static enum step_result evaluate(const struct rule *rule, const struct location *location,
                                 const struct expression_scope *scope, struct expression_result *result)
{
    const struct operation *operations = (const struct operation *)(saved_of(rule) + rule->saved_count);
    return expression_evaluate(operations + location->first_operation, location->operation_count, scope, result);
}

static enum step_result find_cfa(const struct rule *rule, struct expression_scope *scope)
{
    if (!rule->cfa.operation_count) {
        scope->cfa = scope->cursor->registers[rule->cfa.number] + rule->cfa.offset;
        // Assembly code, such as OpenSSL's AES-GCM, keeps the CFA in a scratch register if it knows that its callees
        // preserve that register. The cursor then still has the right value.
        bool known = cursor__knows(scope->cursor, rule->cfa.number) || SCRATCH_REGISTERS >> rule->cfa.number & 1;
        return known ? STEP_CALLER : STEP_NO_REGISTER;
    }
    struct expression_result result = { 0 };
    enum step_result step = evaluate(rule, &rule->cfa, scope, &result);
    scope->cfa = result.number;
    return step;
}

static enum step_result restore(const struct rule *rule, const struct location *location,
                                const struct expression_scope *scope, uint64_t *value)
{
    uint64_t address = scope->cfa + location->offset;
    if (location->operation_count) {
        struct expression_result result = { 0 };
        enum step_result step = evaluate(rule, location, scope, &result);
        address = *value = result.number;
        if (step != STEP_CALLER || result.is_value)
            return step;
    }
    return stack_bytes__word(scope->stack, address, value) ? STEP_CALLER : STEP_OFF_STACK;
}

// Each step must move up the stack, or a walk could loop for ever.
static bool moves_up(const struct rule *rule, const struct cursor *cursor, uint64_t caller_sp)
{
    if (rule->flags & (RULE_INTERRUPTS | RULE_OTHER_STACK) || !cursor__knows(cursor, REGISTER_SP))
        return true;
    // An interrupted function may have its return address in a register, as vfork does, and so use no stack.
    uint64_t sp = cursor->registers[REGISTER_SP];
    return caller_sp > sp || (caller_sp == sp && cursor->interrupted);
}

// musl starts a program by clearing the link register and jumping. A zero return address marks the root only at the
// very top of the stack: elsewhere it may come from a page that BPF could not copy.
static bool was_never_called(const struct stack_bytes *stack, uint64_t caller_sp)
{
    return HAS_LINK_REGISTER && stack->address + stack->size - caller_sp <= 2 * CALL_ALIGNMENT;
}

static enum step_result check_flags(const struct rule *rule, const struct cursor *cursor)
{
    if (rule->flags & RULE_ROOT)
        return STEP_ROOT;
    if (rule->flags & RULE_OTHER_STACK && cursor->interrupted)
        return STEP_OFF_STACK;
    if (rule->flags & RULE_ROOT_IN_CHILD) {
        if (!cursor__knows(cursor, REGISTER_RESULT))
            return STEP_NO_REGISTER;
        if (cursor->registers[REGISTER_RESULT] == 0)
            return STEP_ROOT;
    }
    return STEP_CALLER;
}

enum step_result rule__step(const struct rule *rule, struct cursor *cursor, const struct stack_bytes *stack)
{
    enum step_result step = rule->flags ? check_flags(rule, cursor) : STEP_CALLER;
    struct expression_scope scope = { .cursor = cursor, .stack = stack };
    if (step != STEP_CALLER || (step = find_cfa(rule, &scope)) != STEP_CALLER)
        return step;

    // Failing to restore a register other than pc or sp matters only if a later frame needs that register.
    uint64_t values[REGISTER_COUNT], restored = 1ULL << REGISTER_SP;
    values[REGISTER_SP] = scope.cfa;
    values[REGISTER_PC] = 0;
    const struct location *saved = saved_of(rule);
    for (size_t i = 0; i < rule->saved_count; i++) {
        int number = saved[i].number;
        step = restore(rule, &saved[i], &scope, &values[number]);
        if (step == STEP_CALLER)
            restored |= 1ULL << number;
        else if (number == REGISTER_PC || number == REGISTER_SP)
            return step;
    }
    values[REGISTER_PC] = code_address(values[REGISTER_PC]);
    if (!values[REGISTER_PC] && was_never_called(stack, values[REGISTER_SP]))
        return STEP_ROOT;
    if (!values[REGISTER_PC] || !moves_up(rule, cursor, values[REGISTER_SP]))
        return STEP_BAD_RULE;

    for (uint64_t left = restored; left; left &= left - 1)
        cursor->registers[__builtin_ctzll(left)] = values[__builtin_ctzll(left)];
    cursor->known = (cursor->known & rule->preserved) | restored;
    cursor->interrupted = rule->flags & RULE_INTERRUPTS;
    return STEP_CALLER;
}

void rule_builder__start(struct rule_builder *builder, int cfa_register, int32_t cfa_offset)
{
    builder->rule =
        (struct rule){ .preserved = CALLEE_SAVED_REGISTERS, .cfa = { .number = cfa_register, .offset = cfa_offset } };
}

void rule_builder__start_called(struct rule_builder *builder, int cfa_register, int32_t cfa_offset)
{
    rule_builder__start(builder, cfa_register, cfa_offset);
    if (HAS_LINK_REGISTER)
        rule_builder__return_in(builder, REGISTER_RETURN);
    else
        rule_builder__save(builder, (struct location){ .number = REGISTER_PC, .offset = -CALL_PUSHES_BYTES });
}

bool rule_builder__add_expression(struct rule_builder *builder, const Dwarf_Op *operations, size_t count,
                                  struct location *location)
{
    size_t first = builder->rule.operation_count;
    if (count > MAX_RULE_OPERATIONS - first || !expression_compile(operations, count, builder->operations + first))
        return false;
    location->first_operation = first;
    location->operation_count = count;
    builder->rule.operation_count += count;
    return true;
}

bool rule_builder__return_in(struct rule_builder *builder, int number)
{
    struct location location = { .number = REGISTER_PC };
    if (!rule_builder__add_expression(builder, &(Dwarf_Op){ .atom = DW_OP_regx, .number = number }, 1, &location))
        return false;
    rule_builder__save(builder, location);
    return true;
}

void rule_builder__root(struct rule_builder *builder)
{
    builder->rule = (struct rule){ .flags = RULE_ROOT };
}

void rule_builder__save(struct rule_builder *builder, struct location location)
{
    builder->rule.preserved &= ~(1ULL << location.number);
    builder->saved[builder->rule.saved_count++] = location;
}

bool rule_builder__save_loaded(struct rule_builder *builder, int number, struct sym_value value)
{
    const struct location *cfa = &builder->rule.cfa;
    int32_t offset;
    if (!sym_value__starts_from(&value, cfa->number) || value.op_count != 1 || value.ops[0].mask || value.add ||
        __builtin_sub_overflow(value.ops[0].add, cfa->offset, &offset))
        return false;
    rule_builder__save(builder, (struct location){ .number = number, .offset = offset });
    return true;
}

const struct location *rule_builder__location(const struct rule_builder *builder, int number)
{
    for (const struct location *location = builder->saved; location < builder->saved + builder->rule.saved_count;
         location++) {
        if (location->number == number)
            return location;
    }
    return NULL;
}

static size_t size_of(const struct rule *rule)
{
    return sizeof(*rule) + rule->saved_count * sizeof(struct location) +
           rule->operation_count * sizeof(struct operation);
}

const struct rule *rule_pool__intern(struct rule_pool *pool, const struct rule_builder *builder)
{
    struct rule_builder packed = *builder;
    size_t size = size_of(&builder->rule), operations_size = builder->rule.operation_count * sizeof(struct operation);
    memcpy((char *)&packed + size - operations_size, builder->operations, operations_size);

    uint64_t key = XXH3_64bits_withSeed(&packed, size, map_multiplier);
    struct rule *rule;
    for (; (rule = map__get(&pool->by_hash, key)); key++) {
        if (size_of(rule) == size && memcmp(rule, &packed, size) == 0)
            return rule;
    }
    if (pool->bytes + size > MAX_POOL_BYTES)
        return NULL;
    pool->bytes += size;
    rule = mem_copy(&packed, size);
    map__put(&pool->by_hash, key, rule);
    return rule;
}

void rule_pool__free(struct rule_pool *pool)
{
    map__each (slot, &pool->by_hash)
        free(slot->value);
    map__free(&pool->by_hash);
    pool->bytes = 0;
}
