// What a register will hold later, in terms of the registers and memory of now: "the word at sp + 8, plus 16".
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define VALUE_STEPS 3

// A zeroed value is unknown. It has no padding, so equal values are equal bytes.
struct sym_value {
    uint16_t base; // the register's number, plus 1
    uint16_t step_count;
    struct sym_step {
        int32_t add;
        int32_t mask; // the sum is masked with this, as when a stack is aligned; or, for 0, is loaded from
    } steps[VALUE_STEPS];
    int32_t add;
};

// One way from a frame to its caller.
struct unwind_candidate {
    struct sym_value pc, sp, fp;
    uint32_t kept;    // a bit for each other register that the caller will find as it is now
    uint32_t resumes; // the pc is where the caller will go on, such as its exception handler, and no return address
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
    if (!value.base || value.step_count == VALUE_STEPS)
        return (struct sym_value){ 0 };
    value.steps[value.step_count++] = (struct sym_step){ value.add, mask };
    value.add = 0;
    return value;
}

static inline struct sym_value sym_value__loaded(struct sym_value address)
{
    return sym_value__masked(address, 0);
}
