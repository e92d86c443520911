// A suspended stack holds the callee-saved registers of AAPCS64: x19 to x30, and d8 to d15. It resumes at x30.
#include "base/stack_switch.h"

#include <stdint.h>

#define SAVED_WORDS 20
#define WORD_OF_X19 0
#define WORD_OF_X30 11

__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl stack_switch\n"
        ".type stack_switch, %function\n"
        "stack_switch:\n"
        "    stp x19, x20, [sp, #-160]!\n"
        "    stp x21, x22, [sp, #16]\n"
        "    stp x23, x24, [sp, #32]\n"
        "    stp x25, x26, [sp, #48]\n"
        "    stp x27, x28, [sp, #64]\n"
        "    stp x29, x30, [sp, #80]\n"
        "    stp d8, d9, [sp, #96]\n"
        "    stp d10, d11, [sp, #112]\n"
        "    stp d12, d13, [sp, #128]\n"
        "    stp d14, d15, [sp, #144]\n"
        "    mov x2, sp\n"
        "    str x2, [x0]\n"
        "    mov sp, x1\n"
        "    ldp d14, d15, [sp, #144]\n"
        "    ldp d12, d13, [sp, #128]\n"
        "    ldp d10, d11, [sp, #112]\n"
        "    ldp d8, d9, [sp, #96]\n"
        "    ldp x29, x30, [sp, #80]\n"
        "    ldp x27, x28, [sp, #64]\n"
        "    ldp x25, x26, [sp, #48]\n"
        "    ldp x23, x24, [sp, #32]\n"
        "    ldp x21, x22, [sp, #16]\n"
        "    ldp x19, x20, [sp], #160\n"
        "    ret\n"
        ".size stack_switch, . - stack_switch\n"
        ".globl stack_start\n"
        ".type stack_start, %function\n"
        "stack_start:\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined x30\n"
        "    blr x19\n"
        "    brk #0\n"
        "    .cfi_endproc\n"
        ".size stack_start, . - stack_start\n"
        ".popsection");

// The root of a prepared stack, which tells profilers and debuggers that it has no caller. It calls what is in x19.
__attribute__((visibility("hidden"))) void stack_start(void);

void *stack_prepare(void *memory, size_t size, void (*entry)(void))
{
    uintptr_t *saved = (uintptr_t *)((char *)memory + size) - SAVED_WORDS;
    saved[WORD_OF_X19] = (uintptr_t)entry;
    saved[WORD_OF_X30] = (uintptr_t)stack_start;
    return saved;
}
