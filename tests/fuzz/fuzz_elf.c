// Fuzzes the ELF reader: loads the input as a library, then symbolizes and unwinds addresses throughout its code.
#include <sys/mman.h>

#include "base/file.h"
#include "elf/tls_symbol.h"
#include "symbols/library.h"
#include "symbols/probe_point.h"

#define ADDRESSES 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void look_up_code(const struct library *library, struct file_range code, struct stack_bytes stack)
{
    static struct cfi_infer *infer_scratch;
    if (!infer_scratch)
        infer_scratch = cfi_infer__new();
    struct rule_pool rules = { 0 };
    for (uint64_t i = 0; i < ADDRESSES; i++) {
        // The code is towards the end of a segment that starts with the headers.
        struct code_info info;
        library__lookup_pc(library, infer_scratch,
                           code.address + code.size - (i * 23 + stack.size) % (code.size / 2 + 1), &info);
        struct cursor cursor = { .known = (1 << REGISTER_COUNT) - 1, .interrupted = i & 1 };
        if (info.has_rule)
            rule__step(rule_pool__intern(&rules, &info.builder), &cursor, &stack);
    }
    rule_pool__free(&rules);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_FD fd = memfd_create("input", 0);
    if (file_write_all(fd, data, size) != 0)
        abort();

    struct elf_file file;
    struct library *library =
        elf_file__open(&file, fd) == 0 ? library__load(fd, "/input", -1, &(struct mem_budget){ 0 }) : NULL;
    uint64_t address;
    if (library) {
        look_up_code(library, file.code[0], (struct stack_bytes){ .bytes = data, .size = size });
        library__export(library, "exported_work", &address);
        library__bias(library, 0, size, 0, &address);
    }
    struct error error;
    probe_point_find(fd, "/input", -1, "shape::draw", &address, &error);
    if (library)
        tls_symbol__find(&file, "otel_thread_ctx_v1");
    library__unref(library);
    elf_file__close(&file);
    return 0;
}
