// Fuzzes the CFI parser, and the inference of rules from machine code. It gets deeper into both than fuzz_elf does.
#include "base/mem.h"
#include "native/cfi_entry.h"
#include "native/cfi_infer.h"

#define MAX_ENTRIES 32
#define LINKED_AT 0x1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void step(const struct rule_builder *builder, const struct file_range *input)
{
    struct rule_pool rules = { 0 };
    struct cursor cursor = { .known = (1 << REGISTER_COUNT) - 1, .interrupted = true };
    rule__step(rule_pool__intern(&rules, builder), &cursor,
               &(struct stack_bytes){ .bytes = input->copy, .size = input->size });
    rule_pool__free(&rules);
}

static void read_as_cfi(struct cfi_section section)
{
    struct cfi_entry entry = { 0 };
    struct rule_builder builder;
    uint64_t position = 0;
    for (int i = 0; i < MAX_ENTRIES && (position = cfi_section__next(&section, position)); i++) {
        if (cfi_entry__read(&entry, &section, position) &&
            cfi_entry__rule(&entry, entry.function.start + entry.function.size - 1, &builder))
            step(&builder, &section.range);
    }
    cfi_entry__free(&entry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct cfi_infer *infer_scratch;
    if (!infer_scratch)
        infer_scratch = cfi_infer__new();
    if (!size)
        return 0;
    struct file_range input = { .address = LINKED_AT, .size = size, .copy = mem_copy(data, size) };
    read_as_cfi((struct cfi_section){ .range = input, .is_debug_frame = size % 8 == 7 });

    struct cfi_infer_query query = { .code = &input,
                                     .address = LINKED_AT + data[size - 1] % size,
                                     .program_entry = LINKED_AT };
    struct rule_builder builder;
    if (cfi_infer__rule(infer_scratch, &query, &builder))
        step(&builder, &input);
    file_range__free(&input);
    return 0;
}
