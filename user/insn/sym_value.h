// Symbolic values. A sym_value says what a register will hold later, in terms of the registers and memory at the start
// of symbolic execution: for example, "the word at sp + 8, plus 16".
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define MAX_SYM_OPS 3

// The value is the base register, put through each operation in turn, plus `add`. A zeroed value is unknown. The struct
// has no padding, so values can be compared with memcmp.
struct sym_value {
    uint16_t base; // the base register's number plus 1, or 0 if the value is unknown
    uint16_t op_count;
    struct sym_op {
        int32_t add;
        int32_t mask; // after adding, AND with this, as when aligning a stack; if it is 0, load from the sum
    } ops[MAX_SYM_OPS];
    int32_t add;
};

// A candidate unwind rule: the caller's registers, as symbolic values. The walker tries it, and backtracks if it is
// wrong.
struct unwind_candidate {
    struct sym_value pc, sp, fp;
    uint32_t preserved; // a bit for each other register that still holds the caller's value
    uint32_t resumes;   // true if `pc` is where the caller resumes, as in an exception handler, and no return address
};

static inline struct sym_value sym_value__of(int register_number)
{
    return (struct sym_value){ .base = (uint16_t)(register_number + 1) };
}

static inline bool sym_value__starts_from(const struct sym_value *value, int register_number)
{
    return value->base == register_number + 1;
}

static inline bool sym_value__equal(const struct sym_value *one, const struct sym_value *other)
{
    return one->base && memcmp(one, other, sizeof(*one)) == 0;
}

static inline struct sym_value sym_value__plus(struct sym_value value, int64_t add)
{
    return value.base && !__builtin_add_overflow(value.add, add, &value.add) ? value : (struct sym_value){ 0 };
}

static inline struct sym_value sym_value__masked(struct sym_value value, int32_t mask)
{
    if (!value.base || value.op_count == MAX_SYM_OPS)
        return (struct sym_value){ 0 };
    value.ops[value.op_count++] = (struct sym_op){ value.add, mask };
    value.add = 0;
    return value;
}

static inline struct sym_value sym_value__loaded(struct sym_value address)
{
    return sym_value__masked(address, 0);
}
