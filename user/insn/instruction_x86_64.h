// What an x86-64 instruction does to the general registers and the stack, and no more.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_INSTRUCTION_BYTES 15

enum action {
    ACTION_OTHER, // what it writes is unknown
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
    uint8_t number; // of the register, or of the one that the displacement is added to; other memory is OPERAND_OTHER
    bool is_word;
    bool written;
};

// It has no padding, so equal instructions are equal bytes.
struct instruction {
    int32_t displacement, constant;
    struct operand first, second;
    uint16_t spoiled; // a bit for each register that it writes without naming it first or second
    uint8_t action;
    uint8_t length;
};

// False if the bytes do not start with an instruction. It is much faster if it is given MAX_INSTRUCTION_BYTES.
// Only for the thread that walks stacks.
bool instruction__decode(struct instruction *instruction, const uint8_t *bytes, size_t size);
