// A suspended stack holds the System V ABI's six callee-saved registers, and above them the address to resume at.
#include "base/stack_switch.h"

#include <stdint.h>

__asm__(".pushsection .text\n"
        ".globl stack_switch\n"
        ".type stack_switch, @function\n"
        "stack_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".size stack_switch, . - stack_switch\n"
        ".popsection");

void *stack_prepare(void *memory, size_t size, void (*entry)(void))
{
    // The top word is a null return address for `entry`, which also aligns the stack as a call would.
    uintptr_t *top = (uintptr_t *)((char *)memory + size);
    top[-2] = (uintptr_t)entry;
    return top - 8;
}
