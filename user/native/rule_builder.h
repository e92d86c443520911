// How rules are made. Whatever knows how a frame is laid out fills in a draft, and gets back the one rule that says
// the same: a library has thousands of sampled addresses and a few hundred layouts.
#pragma once

#include "base/map.h"
#include "insn/sym_value.h"
#include "native/expression.h"

enum rule_flag {
    RULE_ROOT = 1 << 0,
    RULE_INTERRUPTS = 1 << 1,    // the caller made no call: this is a signal frame
    RULE_ROOT_IN_CHILD = 1 << 2, // just past the system call that starts a thread, where its result tells which this is
    RULE_OTHER_STACK = 1 << 3,   // the caller may be on another stack, and only a call shows that the rule holds
};

// A value of the caller's: the CFA (its stack pointer before the call), or a register.
struct place {
    uint8_t number;
    uint8_t first_operation, operation_count; // none, unless it takes an expression
    uint8_t unused;
    int32_t offset; // the CFA is register `number` plus this; register `number` is stored at the CFA plus this
};

struct rule {
    uint32_t kept; // a bit for each register that still has the caller's value
    uint8_t flags;
    uint8_t saved_count, operation_count;
    uint8_t unused;
    struct place cfa;
    // `saved_count` places follow, and then the operations.
};

#define MAX_RULE_OPERATIONS 128

struct rule_builder {
    struct rule rule;
    struct place saved[REGISTER_COUNT];
    struct operation operations[MAX_RULE_OPERATIONS];
};

// Starts a draft in which the CFA is a register plus an offset, and no callee-saved register has been touched.
void rule_builder__start(struct rule_builder *builder, int cfa_register, int32_t cfa_offset);
// The same, with the return address where a call leaves it.
void rule_builder__start_called(struct rule_builder *builder, int cfa_register, int32_t cfa_offset);
void rule_builder__root(struct rule_builder *builder);
// At most once for each register.
void rule_builder__save(struct rule_builder *builder, struct place place);
// The same if the value is a word of the frame; else false.
bool rule_builder__save_loaded(struct rule_builder *builder, int number, struct sym_value value);
// NULL unless it has been saved.
const struct place *rule_builder__place(const struct rule_builder *builder, int number);
// The return address is in that register. This and the next are false if the draft has no room.
bool rule_builder__return_by(struct rule_builder *builder, int number);
bool rule_builder__add_expression(struct rule_builder *builder, const Dwarf_Op *operations, size_t count,
                                  struct place *place);

// A zeroed pool is empty.
struct rule_pool {
    struct map by_hash;
    size_t bytes;
};

// The pool owns the rule. NULL once it is full, which takes a file that was made to fill it.
const struct rule *rule_pool__intern(struct rule_pool *pool, const struct rule_builder *builder);
void rule_pool__free(struct rule_pool *pool);
