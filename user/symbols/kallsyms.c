#include "symbols/kallsyms.h"

#include <stdio.h>

#include "base/buffer.h"
#include "base/text.h"

#define MAX_SYMBOLS (2 * MIB)
// /proc/kallsyms gives no sizes. Code outside any real module, such as a trampoline, is taken to span at most a page.
#define MAX_UNSIZED_CODE_BYTES 4096

struct ksym {
    uint64_t start;
    uint32_t name;
    uint32_t module; // index into `modules`; 0 is the core kernel
};

struct module {
    uint32_t name;
    struct span span; // empty for a pseudo-module such as [bpf]
};

struct kallsyms {
    ARRAY(struct ksym) ksyms;
    ARRAY(struct module) modules;
    struct buffer names;
};

static const char *text_at(const struct kallsyms *symbols, uint32_t position)
{
    return (const char *)symbols->names.bytes + position;
}

static uint32_t add_text(struct kallsyms *symbols, const char *text)
{
    uint32_t position = symbols->names.size;
    buffer__append(&symbols->names, text, strlen(text) + 1);
    return position;
}

// Finds a module's range in the text of /proc/modules, whose lines are "NAME SIZE USERS DEPENDENTS STATE ADDRESS".
static struct span span_of_module(const char *modules, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = modules, *end; *line; line = end + (*end != 0)) {
        end = strchrnul(line, '\n');
        const char *address = memmem(line, end - line, " 0x", 3);
        if (address && strncmp(line, name, length) == 0 && line[length] == ' ')
            return (struct span){ strtoull(address, NULL, 16), strtoull(line + length, NULL, 10) };
    }
    return (struct span){ 0 };
}

// A module's symbols are consecutive in the file, so only the last module needs comparing.
static uint32_t module_index(struct kallsyms *symbols, const char *name, const char *modules)
{
    size_t last = symbols->modules.count - 1;
    if (last && strcmp(text_at(symbols, symbols->modules.items[last].name), name) == 0)
        return last;
    struct module module = { add_text(symbols, name), span_of_module(modules, name) };
    array__push(&symbols->modules, module);
    return last + 1;
}

static uint64_t last_code_below(const struct kallsyms *symbols, uint64_t address)
{
    size_t count = symbols->ksyms.count;
    while (count > 0 && symbols->ksyms.items[count - 1].start >= address)
        count--;
    return count ? symbols->ksyms.items[count - 1].start : address;
}

// A line is "ADDRESS TYPE NAME", optionally followed by "\t[MODULE]".
static void parse_line(struct kallsyms *symbols, char *line, const char *modules)
{
    char *rest;
    uint64_t address = strtoull(line, &rest, 16);
    if (!address || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return;
    if (!strchr("tTwW", rest[1]) && strcmp(rest + 3, "_etext\n") != 0)
        return;
    rest += 3;
    char *name = strsep(&rest, "\t\n");
    // Skip the extra symbol that names the padding before each function.
    if (text_starts_with(name, "__pfx_") || text_starts_with(name, "__cfi_"))
        return;

    struct span *core = &symbols->modules.items[0].span;
    if (strcmp(name, "_stext") == 0)
        core->start = address;
    else if (strcmp(name, "_etext") == 0)
        core->size = address - core->start;
    // On arm64 _etext is a data symbol, and seldom listed. The core text then ends with the last function before the
    // init text, which ran only at boot.
    else if (strcmp(name, "_sinittext") == 0 && !core->size)
        core->size = last_code_below(symbols, address) + MAX_UNSIZED_CODE_BYTES - core->start;

    uint32_t module = 0;
    if (rest && *rest == '[')
        module = module_index(symbols, strsep(&rest, "]") + 1, modules);
    struct ksym ksym = { .start = address, .name = add_text(symbols, name), .module = module };
    array__push(&symbols->ksyms, ksym);
}

static int by_start(const void *left_ksym, const void *right_ksym)
{
    const struct ksym *left = left_ksym, *right = right_ksym;
    return left->start != right->start ? COMPARE(left->start, right->start) : COMPARE(right->name, left->name);
}

static struct kallsyms *read_table(const char *path, const char *modules, size_t max_symbols)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    struct kallsyms *symbols = mem_new(struct kallsyms);
    array__push(&symbols->modules, (struct module){ 0 });
    char line[1024], block[64 * KIB];
    setvbuf(file, block, _IOFBF, sizeof(block));
    while (symbols->ksyms.count < max_symbols && fgets_unlocked(line, sizeof(line), file))
        parse_line(symbols, line, modules);
    fclose(file);

    if (!symbols->ksyms.count) {
        kallsyms__free(symbols);
        return NULL;
    }
    qsort(symbols->ksyms.items, symbols->ksyms.count, sizeof(struct ksym), by_start);
    return symbols;
}

struct kallsyms *kallsyms__read(const char *path, const char *modules)
{
    return read_table(path, modules, MAX_SYMBOLS);
}

bool kallsyms_shows_addresses(const char *path)
{
    struct kallsyms *first = read_table(path, "", 1);
    bool is_shown = first;
    kallsyms__free(first);
    return is_shown;
}

void kallsyms__free(struct kallsyms *symbols)
{
    if (!symbols)
        return;
    array__free(&symbols->ksyms);
    array__free(&symbols->modules);
    buffer__free(&symbols->names);
    free(symbols);
}

// Whether this is a linker symbol that marks a section's boundary. It shares its address with a real function.
static bool is_boundary(const char *name)
{
    return name[0] == '_' && (strcmp(name, "_stext") == 0 || strcmp(name, "_text") == 0 ||
                              text_ends_with(name, "_text_start") || text_ends_with(name, "_text_end"));
}

bool kallsyms__find(const struct kallsyms *symbols, uint64_t address, struct kernel_symbol *found)
{
    size_t before = symbols ? UPPER_BOUND_BY_START(symbols->ksyms.items, symbols->ksyms.count, address) : 0;
    if (!before)
        return false;
    const struct ksym *ksym = &symbols->ksyms.items[before - 1];
    while (ksym > symbols->ksyms.items && ksym[-1].start == ksym->start && is_boundary(text_at(symbols, ksym->name)))
        ksym--;

    const struct module *module = &symbols->modules.items[ksym->module];
    struct span extent = module->span.size ? module->span : (struct span){ ksym->start, MAX_UNSIZED_CODE_BYTES };
    *found =
        (struct kernel_symbol){ text_at(symbols, ksym->name), ksym->module ? text_at(symbols, module->name) : NULL };
    return span__has(extent, address);
}

bool kallsyms__is_core(const struct kallsyms *symbols, uint64_t address)
{
    return symbols && span__has(symbols->modules.items[0].span, address);
}
