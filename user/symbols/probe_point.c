#include "symbols/probe_point.h"

#include "base/file.h"
#include "base/text.h"
#include "elf/debug_file.h"
#include "elf/elf_symbols.h"
#include "symbols/demangle.h"

#define MAX_NAMES_BYTES (512 * MIB)
#define VERSION_HIDDEN 0x8000

// How well a symbol matches the requested name, from worst to best.
enum match { MATCH_NONE, MATCH_DEMANGLED, MATCH_OLD_VERSION, MATCH_LOCAL, MATCH_EXACT };

struct search {
    const char *function;
    const char *last_word; // the name's last component, which every mangled form contains
    enum match match;
    Elf64_Sym symbol;
    char name[256], ambiguous[256]; // the best match, and an equally good one at another address
};

static enum match match_of(const struct search *search, const char *name, const Elf64_Sym *symbol)
{
    if (text_starts_with(name, search->function)) {
        const char *version = name + strlen(search->function);
        if (!*version || text_starts_with(version, "@@"))
            return ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ? MATCH_LOCAL : MATCH_EXACT;
        if (*version == '@')
            return MATCH_OLD_VERSION;
    }
    // Skip a function's cold part, which is jumped to and never called.
    char plain[MAX_NAME_BYTES];
    bool same = strstr(name, search->last_word) && !strstr(name, ".cold") && demangle(name, plain, sizeof(plain)) &&
                strcmp(plain, search->function) == 0;
    return same ? MATCH_DEMANGLED : MATCH_NONE;
}

static void search_table(struct search *search, const struct elf_file *file, uint32_t type)
{
    struct elf_symbols symbols;
    elf_symbols__start(&symbols, file, type);
    struct file_range versions = elf_file__range(file, elf_file__section_of_type(file, SHT_GNU_versym));
    char *names = file_range__load(&symbols.names, MAX_NAMES_BYTES);
    for (const Elf64_Sym *symbol; names && (symbol = elf_symbols__next(&symbols));) {
        int kind = ELF64_ST_TYPE(symbol->st_info);
        if ((kind != STT_FUNC && kind != STT_GNU_IFUNC) || symbol->st_name >= symbols.names.size)
            continue;
        const char *name = names + symbol->st_name;
        enum match match = strnlen(name, MAX_NAME_BYTES) < MAX_NAME_BYTES ? match_of(search, name, symbol) : MATCH_NONE;
        uint16_t version;
        if (match == MATCH_EXACT && type == SHT_DYNSYM &&
            file_range__read(&versions, (symbols.next - 1) * sizeof(version), &version, sizeof(version)) &&
            version & VERSION_HIDDEN)
            match = MATCH_OLD_VERSION;

        if (match > search->match) {
            search->match = match;
            search->symbol = *symbol;
            search->ambiguous[0] = 0;
            text_printable(name, search->name, sizeof(search->name));
        } else if (match && match == search->match && symbol->st_value != search->symbol.st_value) {
            text_printable(name, search->ambiguous, sizeof(search->ambiguous));
        }
    }
    free(names);
}

static void search_file(struct search *search, const struct elf_file *file, const char *path, int root)
{
    search_table(search, file, SHT_DYNSYM);
    if (search->match != MATCH_EXACT)
        search_table(search, file, SHT_SYMTAB);
    if (search->match)
        return;
    SCOPED_FD debug_fd = debug_file_open(file, path, root);
    struct elf_file debug;
    if (elf_file__open(&debug, debug_fd) == 0)
        search_table(search, &debug, SHT_SYMTAB);
    elf_file__close(&debug);
}

static int offset_of_match(const struct search *search, const struct elf_file *file, const char *path, uint64_t *offset,
                           struct error *error)
{
    if (!search->match)
        return error__set(error, ENOENT,
                          "%s has no function '%s'; 'nm -D' lists what it exports, and the rest need its debug file",
                          path, search->function);
    if (search->ambiguous[0])
        return error__set(error, ENOTUNIQ,
                          "%s has several functions '%s', such as %s and %s; name one by a symbol of its own", path,
                          search->function, search->name, search->ambiguous);
    if (ELF64_ST_TYPE(search->symbol.st_info) == STT_GNU_IFUNC)
        return error__set(error, ENOTSUP,
                          "'%s' in %s is an IFUNC, which only chooses among versions when the library is loaded; "
                          "probe the version that a CPU profile shows",
                          search->function, path);
    struct file_range code = elf_file__loaded_from(file, search->symbol.st_value);
    if (!code.size)
        return error__set(error, ENOEXEC, "%s has no code for '%s'; name the library rather than its debug file", path,
                          search->function);
    *offset = code.offset;
    return 0;
}

int probe_point_find(int fd, const char *path, int root, const char *function, uint64_t *offset, struct error *error)
{
    // Operators, destructors and templates do not appear literally in a mangled name, so they cannot be prefiltered.
    const char *colon = strrchr(function, ':'), *word = colon ? colon + 1 : function;
    bool is_plain = !strpbrk(function, "<~{") && !strstr(function, "operator");
    struct search search = { .function = function, .last_word = is_plain ? word : "" };

    struct elf_file file;
    int err = elf_file__open(&file, fd);
    if (err == 0) {
        search_file(&search, &file, path, root);
        err = offset_of_match(&search, &file, path, offset, error);
    } else {
        err = error__set(error, ENOEXEC, "%s is not a 64-bit ELF program or library for this CPU", path);
    }
    elf_file__close(&file);
    return err;
}
