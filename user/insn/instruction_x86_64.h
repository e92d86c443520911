// Decodes an x86-64 instruction into just what symbolic execution needs: its effect on the general registers, the stack
// and the flow of control.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "insn/decode_cache.h"

#define MAX_INSTRUCTION_BYTES 15

enum action {
    ACTION_OTHER, // whatever it writes becomes unknown
    ACTION_MOVE,
    ACTION_ADDRESS,
    ACTION_ADD,
    ACTION_SUBTRACT,
    ACTION_AND,
    ACTION_PUSH,
    ACTION_POP,
    ACTION_LEAVE,
    ACTION_CALL,
    ACTION_JUMP,
    ACTION_BRANCH,
    ACTION_RETURN,
    ACTION_TRAP,
};

enum operand_kind { OPERAND_OTHER, OPERAND_REGISTER, OPERAND_MEMORY, OPERAND_CONSTANT };

struct operand {
    uint8_t kind;
    uint8_t number; // the register, or the base of [base + displacement]; other addressing is OPERAND_OTHER
    bool is_word;
    bool written;
};

// The struct has no padding, so instructions can be compared with memcmp.
struct instruction {
    int32_t displacement, constant;
    struct operand first, second;
    uint16_t clobbered; // a bit for each register that it writes besides `first` and `second`
    uint8_t action;
    uint8_t length;
};

// Returns false if the bytes do not start with an instruction. It is much faster with a `cache`, which may be NULL, and
// a `size` of at least MAX_INSTRUCTION_BYTES.
bool instruction__decode(struct instruction *instruction, const uint8_t *bytes, size_t size,
                         struct decode_cache *cache);
