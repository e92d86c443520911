#include "native/symbol_table.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "native/machine.h"

#define FUNCTIONS_MOST (2 * MIB)
#define LOOK_BACK_MOST 64 // symbols that may lie within a function, or share an address
#define ALIASES_MOST 12

struct row {
    uint32_t start; // from the base
    uint32_t size : 31;
    uint32_t is_local : 1;
    uint32_t name;
};

struct symbol_table {
    struct extent names;
    uint64_t base;
    ARRAY(struct row) rows;
};

static bool is_code(const Elf64_Sym *symbol, const struct elf_file *program)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
        return false;
    // Mapping symbols are known by their names, which have not been read. Little else looks like this.
    if (HAS_MAPPING_SYMBOLS && type == STT_NOTYPE && ELF64_ST_BIND(symbol->st_info) == STB_LOCAL && !symbol->st_size)
        return false;
    for (size_t i = 0; i < program->code_count; i++) {
        if (extent__has(&program->code[i], symbol->st_value))
            return symbol->st_value - program->base <= UINT32_MAX && symbol->st_size <= program->code[i].size;
    }
    return false;
}

// Of symbols that start together, a search going backwards meets the sized ones first, and of those the smallest.
static int by_start(const void *left_row, const void *right_row)
{
    const struct row *left = left_row, *right = right_row;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    if (left->size != right->size)
        return COMPARE(right->size - 1U, left->size - 1U);
    return COMPARE(right->name, left->name);
}

struct symbol_table *symbol_table__new(const struct elf_file *file, uint32_t type, const struct elf_file *program)
{
    struct symbol_table table = { .base = program->base };
    struct elf_symbols symbols;
    elf_symbols__start(&symbols, file, type);
    for (const Elf64_Sym *symbol; table.rows.count < FUNCTIONS_MOST && (symbol = elf_symbols__next(&symbols));) {
        if (is_code(symbol, program))
            array__push(&table.rows, (struct row){ .start = symbol->st_value - table.base,
                                                   .size = MIN(symbol->st_size, INT32_MAX),
                                                   .is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
                                                   .name = symbol->st_name });
    }
    if (!table.rows.count)
        return NULL;

    table.rows.items = mem_resize(table.rows.items, table.rows.count, sizeof(struct row));
    table.rows.capacity = table.rows.count;
    qsort(table.rows.items, table.rows.count, sizeof(struct row), by_start);
    table.names = symbols.names;
    extent__make_ready(&table.names, SECTION_MOST_BYTES);
    return mem_copy(&table, sizeof(table));
}

void symbol_table__free(struct symbol_table *table)
{
    if (!table)
        return;
    extent__free(&table->names);
    array__free(&table->rows);
    free(table);
}

size_t symbol_table__bytes(const struct symbol_table *table)
{
    return table ? table->rows.capacity * sizeof(struct row) + extent__bytes(&table->names) : 0;
}

// Lower for the name that a programmer would have written: `read` before `__read` before `__GI___libc_read`.
static size_t obscurity(const struct row *row, const char *name)
{
    return (row->is_local * NAME_MOST_BYTES + strspn(name, "_")) * NAME_MOST_BYTES + strlen(name);
}

static bool choose_alias(const struct symbol_table *table, size_t last, char name[NAME_MOST_BYTES])
{
    const struct row *found = &table->rows.items[last];
    size_t least = SIZE_MAX;
    for (size_t back = 0; back <= MIN(last, ALIASES_MOST); back++) {
        const struct row *row = found - back;
        char alias[NAME_MOST_BYTES];
        if (row->start != found->start || row->size != found->size)
            break;
        if (!extent__string(&table->names, row->name, alias, sizeof(alias)))
            continue;
        *strchrnul(alias + 1, '@') = 0; // the version
        if (obscurity(row, alias) < least) {
            least = obscurity(row, alias);
            memcpy(name, alias, strlen(alias) + 1);
        }
    }
    return least != SIZE_MAX;
}

bool symbol_table__find(const struct symbol_table *table, uint64_t address, struct span *span,
                        char name[NAME_MOST_BYTES])
{
    if (!table)
        return false;
    uint64_t position = address - table->base;
    size_t before = COUNT_STARTING_BY(table->rows.items, table->rows.count, position), found = SIZE_MAX;
    for (size_t back = 1; back <= MIN(before, LOOK_BACK_MOST); back++) {
        const struct row *row = &table->rows.items[before - back];
        if (position - row->start < row->size) {
            found = before - back;
            break;
        }
        // Only if no function has it as a label.
        if (row->start == position && found == SIZE_MAX)
            found = before - back;
    }
    if (found == SIZE_MAX)
        return false;
    *span = (struct span){ table->base + table->rows.items[found].start, table->rows.items[found].size };
    return choose_alias(table, found, name);
}
