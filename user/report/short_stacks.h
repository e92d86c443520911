// Shortens stacks for text: keeps the application's own frames and the call site, and drops those that every wait or
// every reflective call has.
#pragma once

#include "report/printer.h"
#include "report/report.h"

// The innermost frame that the authors of the program wrote, as far as names tell: one in the package of the main
// class, or else one outside the JDK and the well-known libraries, or else the call site. `process` may be NULL.
const struct frame *stack_own_frame(const struct stack *stack, const struct process *process);

// The lines without futex, pthread, reflection and lambda frames, merged where that makes them equal, and the largest
// first. With `keeps_innermost`, that frame always stays.
line_array lines__without_glue(const line_array *lines, struct frame_names *naming, bool keeps_innermost);

// Prints a shortened stack, whose first frame completes the current line. With `exact`, all frames have their line
// numbers.
void print_short_stack(struct printer *printer, struct report *report, const struct stack *stack, int indent,
                       bool exact);

enum code { CODE_JAVA, CODE_NATIVE, CODE_JVM, CODE_KERNEL, CODE_OTHER, CODE_COUNT };

enum code code_of(const struct frame *frame);
// "  [kernel]"; nothing for Java.
const char *code_suffix(const struct frame *frame);
