// Switches between call stacks, as swapcontext does, but leaves the signal mask alone. swapcontext sets that mask with
// a system call, and two of those around each read of a target made unwinding javac a fifth more expensive.
#pragma once

#include <stddef.h>

// Suspends the running stack, stores its stack pointer in `from`, and resumes the stack at `to`. Any thread may later
// resume a suspended stack, once.
void stack_switch(void **from, void *to);

// Makes `memory`, which is zeroed and aligned to 16 bytes, a suspended stack that starts in `entry`. Returns its stack
// pointer. `entry` must not return.
void *stack_prepare(void *memory, size_t size, void (*entry)(void));
