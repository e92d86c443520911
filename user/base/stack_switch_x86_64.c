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
        ".globl stack_start\n"
        ".type stack_start, @function\n"
        "stack_start:\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined %rip\n"
        "    call *%rbx\n"
        "    ud2\n"
        "    .cfi_endproc\n"
        ".size stack_start, . - stack_start\n"
        ".popsection");

// The root of a prepared stack, which tells profilers and debuggers that it has no caller. It calls what is in rbx.
__attribute__((visibility("hidden"))) void stack_start(void);

void *stack_prepare(void *memory, size_t size, void (*entry)(void))
{
    uintptr_t *top = (uintptr_t *)((char *)memory + size);
    top[-1] = (uintptr_t)stack_start;
    top[-3] = (uintptr_t)entry;
    return top - 7;
}
