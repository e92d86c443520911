// Compiles and evaluates DWARF expressions, which CFI uses for PLT entries, signal frames and realigned stacks.
#pragma once

#include <elfutils/libdw.h>

#include "native/rule.h"

struct operation {
    uint8_t atom;   // a DW_OP_*; constants become DW_OP_consts, and registers DW_OP_bregx or DW_OP_regx
    uint8_t number; // the register's number
    uint16_t unused;
    int32_t operand; // for a branch, the index of its target
};

struct expression_scope {
    const struct cursor *cursor;
    const struct stack_bytes *stack; // the only memory that an expression can read
    uint64_t cfa;
};

struct expression_result {
    uint64_t number;
    bool is_value; // otherwise `number` is the value's address
};

// Converts libdw's operations to `count` compact ones. Returns false if one cannot be represented.
bool expression_compile(const Dwarf_Op *source, size_t count, struct operation *operations);
// Returns STEP_CALLER on success.
enum step_result expression_evaluate(const struct operation *operations, size_t count,
                                     const struct expression_scope *scope, struct expression_result *result);
