// Puts a file's bytes into the executable. The makefile must name the file as a prerequisite of the object.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Declares `name`, terminated by a NUL that EMBEDDED_SIZE does not count.
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n" \
            ".byte 0\n.popsection");                                                               \
    extern const char name[] __attribute__((visibility("hidden"))), name##_end[] __attribute__((visibility("hidden")))

#define EMBEDDED_SIZE(name) ((size_t)((uintptr_t)name##_end - (uintptr_t)(name)))
