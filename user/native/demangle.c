#include "native/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define ELLIPSIS "..."

struct output {
    char *text;
    size_t length, most;
    jmp_buf full;
};

// Back references let a short name stand for an endless one, and libiberty has no other way to be stopped.
static void take(const char *piece, size_t size, void *context)
{
    struct output *output = context;
    size_t taken = MIN(size, output->most - output->length);
    memcpy(output->text + output->length, piece, taken);
    output->length += taken;
    output->text[output->length] = 0;
    if (taken < size)
        longjmp(output->full, 1);
}

bool demangle(const char *name, char *out, size_t capacity)
{
    if (!text_starts_with(name, "_Z") && !text_starts_with(name, "_R"))
        return false;

    struct output output = { .text = out, .most = capacity - sizeof(ELLIPSIS) };
    if (setjmp(output.full)) {
        memcpy(out + capacity - sizeof(ELLIPSIS), ELLIPSIS, sizeof(ELLIPSIS));
        return true;
    }
    // Rust first, because its older names are also valid C++.
    if (rust_demangle_callback(name, DMGL_NO_OPTS, take, &output))
        return output.length;
    output.length = 0;
    return cplus_demangle_v3_callback(name, DMGL_NO_OPTS, take, &output) && output.length;
}
