// Builds and interns unwind rules. The CFI parser, the inference or Go's table fills in a rule_builder, and a rule_pool
// returns one shared copy of each distinct rule: a library has thousands of sampled addresses but a few hundred frame
// layouts.
#pragma once

#include "base/map.h"
#include "insn/sym_value.h"
#include "native/expression.h"

enum rule_flag {
    RULE_ROOT = 1 << 0,
    RULE_INTERRUPTS = 1 << 1,    // a signal frame: the caller's pc is no return address
    RULE_ROOT_IN_CHILD = 1 << 2, // just past clone: the root if the result shows that this is the child
    RULE_OTHER_STACK = 1 << 3,   // the caller may be on another stack; the rule holds only at a call
};

// Where to find the canonical frame address (CFA, the caller's sp before the call), or one of the caller's registers.
struct location {
    uint8_t number;
    uint8_t first_operation, operation_count; // a DWARF expression; the count is 0 if there is none
    uint8_t unused;
    int32_t offset; // for the CFA, added to register `number`; for a register, its slot's offset from the CFA
};

struct rule {
    uint32_t preserved; // a bit for each register that still has the caller's value
    uint8_t flags;
    uint8_t saved_count, operation_count;
    uint8_t unused;
    struct location cfa;
    // In memory, `saved_count` locations follow, and then the operations.
};

#define MAX_RULE_OPERATIONS 128

struct rule_builder {
    struct rule rule;
    struct location saved[REGISTER_COUNT];
    struct operation operations[MAX_RULE_OPERATIONS];
};

// Starts a rule whose CFA is a register plus an offset, with every callee-saved register unchanged.
void rule_builder__start(struct rule_builder *builder, int cfa_register, int32_t cfa_offset);
// The same, with the return address where a call instruction leaves it.
void rule_builder__start_called(struct rule_builder *builder, int cfa_register, int32_t cfa_offset);
void rule_builder__root(struct rule_builder *builder);
// Records where a register is saved. Call it at most once for each register.
void rule_builder__save(struct rule_builder *builder, struct location location);
// The same, if `value` is a load from a slot of the frame. Otherwise returns false.
bool rule_builder__save_loaded(struct rule_builder *builder, int number, struct sym_value value);
// Where the register is saved, or NULL.
const struct location *rule_builder__location(const struct rule_builder *builder, int number);
// Records that the return address is in register `number`. This and the next function fail if the builder is full.
bool rule_builder__return_in(struct rule_builder *builder, int number);
bool rule_builder__add_expression(struct rule_builder *builder, const Dwarf_Op *operations, size_t count,
                                  struct location *location);

// A zeroed pool is empty.
struct rule_pool {
    struct map by_hash;
    size_t bytes;
};

// The pool owns the result. Returns NULL if the pool is full, which only a crafted file can cause.
const struct rule *rule_pool__intern(struct rule_pool *pool, const struct rule_builder *builder);
void rule_pool__free(struct rule_pool *pool);
