#include "symbols/symbol_table.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "elf/arch.h"

#define MAX_FUNCTIONS (2 * MIB)
#define MAX_LOOK_BACK 64 // how many symbols may lie inside one function, or share an address
#define MAX_ALIASES 12

struct row {
    uint32_t start; // offset from the table's `base`
    uint32_t size : 31;
    uint32_t is_local : 1;
    uint32_t name;
};

struct symbol_table {
    struct file_range names;
    uint64_t base;
    ARRAY(struct row) rows;
};

static bool is_code(const Elf64_Sym *symbol, const struct elf_file *program)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
        return false;
    // Skip arm64's mapping symbols ($x, $d). Names are not read here, but little else is local, untyped and of size 0.
    if (HAS_MAPPING_SYMBOLS && type == STT_NOTYPE && ELF64_ST_BIND(symbol->st_info) == STB_LOCAL && !symbol->st_size)
        return false;
    for (size_t i = 0; i < program->code_count; i++) {
        if (file_range__has(&program->code[i], symbol->st_value))
            return symbol->st_value - program->base <= UINT32_MAX && symbol->st_size <= program->code[i].size;
    }
    return false;
}

// Symbols with the same start are ordered so that a backward search meets the sized ones first, smallest first.
static int among_aliases(const void *left_row, const void *right_row)
{
    const struct row *left = left_row, *right = right_row;
    if (left->size != right->size)
        return COMPARE(right->size - 1U, left->size - 1U);
    return COMPARE(right->name, left->name);
}

// A radix sort, since qsort would take most of the time that libjvm's 60,000 symbols need to load.
static void sort_rows(struct row *rows, size_t count)
{
    struct row *from = rows, *to = mem_resize(NULL, count, sizeof(*rows));
    for (int shift = 0; shift < 32; shift += 8) {
        size_t places[256 + 1] = { 0 };
        for (size_t i = 0; i < count; i++)
            places[(from[i].start >> shift & 0xff) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[places[from[i].start >> shift & 0xff]++] = from[i];
        struct row *sorted = to;
        to = from;
        from = sorted;
    }
    free(to); // after an even number of passes, the result is in `rows`
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && rows[end].start == rows[first].start)
            end++;
        if (end - first > 1)
            qsort(rows + first, end - first, sizeof(*rows), among_aliases);
    }
}

struct symbol_table *symbol_table__new(const struct elf_file *file, uint32_t type, const struct elf_file *program)
{
    struct symbol_table table = { .base = program->base };
    struct elf_symbols symbols;
    elf_symbols__start(&symbols, file, type);
    for (const Elf64_Sym *symbol; table.rows.count < MAX_FUNCTIONS && (symbol = elf_symbols__next(&symbols));) {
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
    sort_rows(table.rows.items, table.rows.count);
    table.names = symbols.names;
    file_range__prefetch(&table.names, MAX_SECTION_BYTES);
    return mem_copy(&table, sizeof(table));
}

void symbol_table__free(struct symbol_table *table)
{
    if (!table)
        return;
    file_range__free(&table->names);
    array__free(&table->rows);
    free(table);
}

size_t symbol_table__bytes(const struct symbol_table *table)
{
    return table ? table->rows.capacity * sizeof(struct row) + file_range__bytes(&table->names) : 0;
}

// Ranks aliases. The name that a programmer would write ranks lowest: `read`, then `__read`, then `__GI___libc_read`.
static size_t alias_rank(const struct row *row, const char *name)
{
    return (row->is_local * MAX_NAME_BYTES + strspn(name, "_")) * MAX_NAME_BYTES + strlen(name);
}

static bool choose_alias(const struct symbol_table *table, size_t last, char name[MAX_NAME_BYTES])
{
    const struct row *found = &table->rows.items[last];
    size_t min = SIZE_MAX;
    for (size_t back = 0; back <= MIN(last, MAX_ALIASES); back++) {
        const struct row *row = found - back;
        char alias[MAX_NAME_BYTES];
        if (row->start != found->start || row->size != found->size)
            break;
        if (!file_range__string(&table->names, row->name, alias, sizeof(alias)))
            continue;
        *strchrnul(alias + 1, '@') = 0; // strip the symbol version
        if (alias_rank(row, alias) < min) {
            min = alias_rank(row, alias);
            memcpy(name, alias, strlen(alias) + 1);
        }
    }
    return min != SIZE_MAX;
}

bool symbol_table__find(const struct symbol_table *table, uint64_t address, struct span *span,
                        char name[MAX_NAME_BYTES])
{
    if (!table)
        return false;
    uint64_t position = address - table->base;
    size_t before = UPPER_BOUND_BY_START(table->rows.items, table->rows.count, position), found = SIZE_MAX;
    for (size_t back = 1; back <= MIN(before, MAX_LOOK_BACK); back++) {
        const struct row *row = &table->rows.items[before - back];
        if (position - row->start < row->size) {
            found = before - back;
            break;
        }
        // A symbol of size 0 is the answer only if no sized symbol covers the address.
        if (row->start == position && found == SIZE_MAX)
            found = before - back;
    }
    if (found == SIZE_MAX)
        return false;
    *span = (struct span){ table->base + table->rows.items[found].start, table->rows.items[found].size };
    return choose_alias(table, found, name);
}
