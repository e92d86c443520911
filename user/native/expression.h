// DWARF expressions, as call-frame information has them for PLT entries, signal frames and realigned stacks.
#pragma once

#include <elfutils/libdw.h>

#include "native/rule.h"

struct operation {
    uint8_t atom;   // a DW_OP_*; all constants are DW_OP_consts, and all registers DW_OP_bregx or DW_OP_regx
    uint8_t number; // of the register
    uint16_t unused;
    int32_t operand; // of a branch, the index of the operation that it leads to
};

struct expression_scope {
    const struct cursor *cursor;
    const struct stack_bytes *stack; // the only memory there is
    uint64_t cfa;
};

struct expression_result {
    uint64_t number;
    bool is_value; // rather than the value's address
};

// Writes `count` operations. False if one cannot be expressed.
bool expression_compile(const Dwarf_Op *source, size_t count, struct operation *operations);
// STEP_CALLER on success.
enum step expression_evaluate(const struct operation *operations, size_t count, const struct expression_scope *scope,
                              struct expression_result *result);
