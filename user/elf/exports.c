#include "elf/exports.h"

#include <string.h>

#include <xxhash.h>

#include "base/array.h"
#include "base/map.h"
#include "elf/elf_symbols.h"

#define MAX_EXPORTS MIB

struct row {
    uint32_t hash;
    uint32_t index;
};

struct exports {
    struct file_range entries, names;
    ARRAY(struct row) rows;
};

static uint32_t hash_of(const char *name)
{
    return XXH3_64bits_withSeed(name, strnlen(name, MAX_NAME_BYTES), map_multiplier);
}

struct exports *exports__new(const struct elf_file *file)
{
    struct elf_symbols symbols;
    elf_symbols__start(&symbols, file, SHT_DYNSYM);
    char *names = file_range__load(&symbols.names, MAX_SECTION_BYTES);
    if (!names)
        return NULL;

    struct exports *exports = mem_new(struct exports);
    for (const Elf64_Sym *symbol; exports->rows.count < MAX_EXPORTS && (symbol = elf_symbols__next(&symbols));) {
        if (symbol->st_name < symbols.names.size && ELF64_ST_TYPE(symbol->st_info) != STT_TLS)
            array__push(&exports->rows, (struct row){ hash_of(names + symbol->st_name), symbols.next - 1 });
    }
    free(names);
    exports->entries = symbols.entries;
    exports->names = symbols.names;
    file_range__prefetch(&exports->entries, MAX_SECTION_BYTES);
    file_range__prefetch(&exports->names, MAX_SECTION_BYTES);
    return exports;
}

void exports__free(struct exports *exports)
{
    if (!exports)
        return;
    file_range__free(&exports->entries);
    file_range__free(&exports->names);
    array__free(&exports->rows);
    free(exports);
}

size_t exports__bytes(const struct exports *exports)
{
    if (!exports)
        return 0;
    return exports->rows.capacity * sizeof(struct row) + file_range__bytes(&exports->entries) +
           file_range__bytes(&exports->names);
}

bool exports__find(const struct exports *exports, const char *name, uint64_t *address)
{
    if (!exports)
        return false;
    uint32_t hash = hash_of(name);
    for (size_t i = 0; i < exports->rows.count; i++) {
        const struct row *row = &exports->rows.items[i];
        Elf64_Sym symbol;
        char found[MAX_NAME_BYTES];
        if (row->hash != hash)
            continue;
        if (!file_range__read(&exports->entries, row->index * sizeof(symbol), &symbol, sizeof(symbol)) ||
            !file_range__string(&exports->names, symbol.st_name, found, sizeof(found)))
            return false;
        if (strcmp(found, name) == 0) {
            *address = symbol.st_value;
            return true;
        }
    }
    return false;
}
