// The structs here mirror pcHeader, functab and _func in Go's runtime package.
#include "symbols/go_table.h"

#include "elf/byte_reader.h"
#include "elf/span.h"
#include "native/insn_patterns.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MAX_FUNCTIONS (2 * MIB)
#define MAX_FRAME_SIZES_BYTES (4 * KIB)
#define MODULE_TEXT_POSITION 176 // moduledata.text
#define MAX_TEXT_PADDING 64

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

struct header {
    uint32_t magic;
    uint8_t padding[2], instruction_unit, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions; // offsets in .gopclntab
};

struct functab_entry {
    uint32_t start;    // offset of the code from `text`
    uint32_t position; // offset of the struct function from the header's `functions`
};

struct function {
    uint32_t start, name, arguments, defer_return, frame_sizes, files, lines, data_count, unit;
    uint8_t rest[8]; // the start line (from Go 1.20 on), then funcID, then the flags
};

struct go_table {
    struct file_range range;
    struct header header;
    struct functab_entry *functab; // function_count + 1 entries: the last marks the end of the code
};

// Returns the start of the Go code, or 0. Up to Go 1.25 it is in the header, and later in moduledata. In a
// position-independent file either field may be left to a relocation; the start is then known only if .text holds
// nothing but Go code.
static uint64_t find_text(const struct go_table *table, const struct elf_file *file)
{
    uint64_t text = table->header.text;
    struct file_range module = elf_file__range(file, elf_file__section_named(file, ".go.module"));
    if (text || (file_range__read(&module, MODULE_TEXT_POSITION, &text, sizeof(text)) && text))
        return text;
    GElf_Shdr code = elf_file__section_named(file, ".text");
    return code.sh_size - table->functab[table->header.function_count].start <= MAX_TEXT_PADDING ? code.sh_addr : 0;
}

struct go_table *go_table__new(const struct elf_file *file)
{
    GElf_Shdr section = elf_file__section_named(file, ".gopclntab");
    if (!section.sh_size)
        section = elf_file__section_named(file, ".data.rel.ro.gopclntab");
    struct go_table table = { .range = elf_file__range(file, section) };
    struct header *header = &table.header;
    if (!file_range__read(&table.range, 0, header, sizeof(*header)) ||
        (header->magic != MAGIC_1_18 && header->magic != MAGIC_1_20) || header->function_count > MAX_FUNCTIONS)
        return NULL;

    table.functab = mem_zeroed(header->function_count + 1, sizeof(struct functab_entry));
    size_t size = header->function_count * sizeof(struct functab_entry) + sizeof(table.functab->start);
    if (!file_range__read(&table.range, header->functions, table.functab, size) ||
        !(header->text = find_text(&table, file))) {
        free(table.functab);
        return NULL;
    }
    file_range__prefetch(&table.range, MAX_SECTION_BYTES);
    return mem_copy(&table, sizeof(table));
}

void go_table__free(struct go_table *table)
{
    if (!table)
        return;
    file_range__free(&table->range);
    free(table->functab);
    free(table);
}

size_t go_table__bytes(const struct go_table *table)
{
    return table ? table->header.function_count * sizeof(struct functab_entry) + file_range__bytes(&table->range) : 0;
}

// Returns how far sp is below its value on entry, or -1. Go's pcsp table is a series of (sp delta, pc delta) varints.
static int64_t frame_size(const struct go_table *table, const struct function *function, uint64_t into_function)
{
    uint8_t bytes[MAX_FRAME_SIZES_BYTES];
    size_t count =
        file_range__read_some(&table->range, table->header.values + function->frame_sizes, bytes, sizeof(bytes));
    struct byte_reader pairs = { .next = bytes, .end = bytes + count };
    int64_t size = -1;
    for (uint64_t reached = 0; function->frame_sizes;) {
        uint32_t change = byte_reader__uleb128(&pairs);
        if (!change && reached)
            break;
        size += change & 1 ? -(int64_t)(change >> 1) - 1 : change >> 1;
        reached += byte_reader__uleb128(&pairs) * table->header.instruction_unit;
        if (pairs.failed)
            break;
        if (into_function < reached)
            return size < INT32_MAX / 2 ? size : -1;
    }
    return -1;
}

static bool build_rule(const char *name, uint8_t flags, int64_t size, struct rule_builder *builder)
{
    // mcall and morestack suspend a goroutine and start again on the scheduler's stack, so they have no caller there.
    if (flags & FLAG_TOP_FRAME || strcmp(name, "runtime.mcall") == 0 || strcmp(name, "runtime.morestack") == 0) {
        rule_builder__root(builder);
        return true;
    }
    if (size < 0 || (flags & FLAG_WRITES_SP && !size))
        return false;

    bool switches_stacks = flags & FLAG_WRITES_SP;
    // Go's signal handler injects calls to these two, so their return address is an interrupted pc.
    bool injected = strcmp(name, "runtime.asyncPreempt") == 0 || strcmp(name, "runtime.sigpanic") == 0;
    insn_build_go_frame((int32_t)size, switches_stacks, injected, builder);
    builder->rule.flags = switches_stacks ? RULE_OTHER_STACK : injected ? RULE_INTERRUPTS : 0;
    return true;
}

bool go_table__lookup_pc(const struct go_table *table, uint64_t address, struct code_info *info)
{
    if (!table)
        return false;
    const struct header *header = &table->header;
    size_t before = UPPER_BOUND_BY_START(table->functab, header->function_count + 1, address - header->text);
    if (!before || before > header->function_count)
        return false;

    const struct functab_entry *functab_entry = &table->functab[before - 1];
    struct function function = { 0 };
    file_range__read_some(&table->range, header->functions + functab_entry->position, &function, sizeof(function));
    if (function.start != functab_entry->start ||
        !file_range__string(&table->range, header->names + function.name, info->name, sizeof(info->name)))
        return false;
    // A function without a pcsp table is C code or padding that Go's linker placed among the Go functions.
    if (!function.frame_sizes)
        return false;
    info->function = header->text + functab_entry->start;
    info->was_mangled = false;
    info->has_rule = build_rule(info->name, function.rest[header->magic == MAGIC_1_20 ? 5 : 1],
                                frame_size(table, &function, address - info->function), &info->builder);
    return true;
}
