#include "native/library.h"

#include "base/file.h"
#include "native/cfi_table.h"
#include "native/debug_file.h"
#include "native/demangle.h"
#include "native/exports.h"
#include "native/symbol_table.h"

struct library {
    struct extent code[CODE_SEGMENTS_MOST];
    size_t code_count;
    int debug_fd;
    struct symbol_table *all_symbols, *dynamic_symbols;
    struct cfi_table *eh_frame, *debug_frame;
    struct exports *exports;
};

static void load_debug_file(struct library *library, const struct elf_file *program, const char *path, int root)
{
    if ((library->debug_fd = debug_file_open(program, path, root)) < 0)
        return;
    struct elf_file debug;
    if (elf_file__open(&debug, library->debug_fd) == 0) {
        struct symbol_table *symbols = symbol_table__new(&debug, SHT_SYMTAB, program);
        if (symbols) {
            symbol_table__free(library->all_symbols);
            library->all_symbols = symbols;
        }
        if (!library->debug_frame)
            library->debug_frame = cfi_table__from_debug_frame(&debug, program->base);
    }
    elf_file__close(&debug);
}

struct library *library__load(int fd, const char *path, int root)
{
    struct elf_file file;
    if (elf_file__open(&file, fd) != 0) {
        elf_file__close(&file);
        return NULL;
    }
    struct library *library = mem_new(struct library);
    memcpy(library->code, file.code, sizeof(file.code));
    library->code_count = file.code_count;
    library->all_symbols = symbol_table__new(&file, SHT_SYMTAB, &file);
    library->dynamic_symbols = symbol_table__new(&file, SHT_DYNSYM, &file);
    library->exports = exports__new(&file);
    library->eh_frame = cfi_table__from_eh_frame(&file);
    library->debug_frame = cfi_table__from_debug_frame(&file, file.base);
    load_debug_file(library, &file, path, root);
    elf_file__close(&file);
    return library;
}

void library__free(struct library *library)
{
    if (!library)
        return;
    symbol_table__free(library->all_symbols);
    symbol_table__free(library->dynamic_symbols);
    cfi_table__free(library->eh_frame);
    cfi_table__free(library->debug_frame);
    exports__free(library->exports);
    file_close(&library->debug_fd);
    free(library);
}

size_t library__bytes(const struct library *library)
{
    return sizeof(*library) + symbol_table__bytes(library->all_symbols) +
           symbol_table__bytes(library->dynamic_symbols) + cfi_table__bytes(library->eh_frame) +
           cfi_table__bytes(library->debug_frame) + exports__bytes(library->exports);
}

bool library__bias(const struct library *library, uint64_t start, uint64_t size, uint64_t offset, uint64_t *bias)
{
    for (size_t i = 0; i < library->code_count; i++) {
        const struct extent *code = &library->code[i];
        if (code->offset < offset + size && offset < code->offset + code->size) {
            *bias = start - offset + code->offset - code->address;
            return true;
        }
    }
    return false;
}

static bool find_symbol(const struct library *library, uint64_t address, struct span *span, char *name)
{
    return symbol_table__find(library->all_symbols, address, span, name) ||
           symbol_table__find(library->dynamic_symbols, address, span, name);
}

void library__describe(struct library *library, uint64_t address, struct code_facts *facts)
{
    struct cfi_entry entry = { 0 };
    bool has_entry =
        cfi_table__find(library->eh_frame, address, &entry) || cfi_table__find(library->debug_frame, address, &entry);
    facts->function = has_entry ? entry.function : (struct span){ 0 };
    facts->has_rule = has_entry && cfi_entry__rule(&entry, address, &facts->draft);
    cfi_entry__free(&entry);

    char name[NAME_MOST_BYTES];
    struct span span;
    if (find_symbol(library, address, &span, name) && span.size)
        facts->function = span;
    else if (!has_entry || !find_symbol(library, facts->function.start, &span, name) || span.size)
        name[0] = 0;
    facts->was_mangled = demangle(name, facts->name, sizeof(facts->name));
    if (!facts->was_mangled)
        memcpy(facts->name, name, strlen(name) + 1);
}

bool library__export(const struct library *library, const char *name, uint64_t *address)
{
    return exports__find(library->exports, name, address);
}
