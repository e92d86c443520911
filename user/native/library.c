#include "native/library.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/watchdog.h"
#include "native/cfi_table.h"
#include "native/debug_file.h"
#include "native/demangle.h"
#include "native/exports.h"
#include "native/go_table.h"
#include "native/idioms.h"
#include "native/machine.h"
#include "native/plt.h"
#include "native/symbol_table.h"
#include "native/table_sizes.h"

#define QUICK_MOST_BYTES MIB
#define PLT_SUFFIX "@plt"

struct library {
    _Atomic unsigned holds;
    struct extent code[CODE_SEGMENTS_MOST], readable_code[CODE_SEGMENTS_MOST];
    size_t code_count;
    uint64_t entry;
    struct build_id build_id;
    int debug_fd;
    struct file_version debug_version;
    size_t unpacked_bytes;
    bool lacks_tables, lacks_unwinding;
    struct symbol_table *all_symbols, *dynamic_symbols;
    struct cfi_table *eh_frame, *debug_frame;
    struct go_table *go;
    struct plt *plt;
    struct exports *exports;
};

struct loading {
    struct library *library;
    struct allowance *allowance;
    size_t reserved;
};

// Gives back what the tables so far have turned out not to need.
static void settle(struct loading *loading)
{
    size_t bytes = library__bytes(loading->library);
    loading->allowance->taken += bytes;
    allowance__give_back(loading->allowance, loading->reserved);
    loading->reserved = bytes;
}

static bool reserve(struct loading *loading, size_t bytes, enum table_share share)
{
    settle(loading);
    bool has_room = allowance__take(loading->allowance, bytes, share);
    loading->reserved += has_room ? bytes : 0;
    loading->library->lacks_tables |= !has_room;
    loading->library->lacks_unwinding |= !has_room && share == SHARE_FOR_UNWINDING;
    return has_room;
}

static struct symbol_table *load_symbols(struct loading *loading, const struct elf_file *file, uint32_t type,
                                         const struct elf_file *program)
{
    bool has_room = reserve(loading, peak_bytes_of_symbols(file, type), SHARE_FOR_NAMES);
    return has_room ? symbol_table__new(file, type, program) : NULL;
}

static void load_debug_frame(struct loading *loading, const struct elf_file *file, const struct elf_file *program)
{
    if (!loading->library->debug_frame && reserve(loading, peak_bytes_of_debug_frame(file), SHARE_FOR_UNWINDING))
        loading->library->debug_frame = cfi_table__from_debug_frame(file, program->base);
}

static void load_debug_file(struct loading *loading, const struct elf_file *program, const char *path, int root)
{
    struct library *library = loading->library;
    if ((library->debug_fd = debug_file_open(program, path, root)) < 0 && !library->all_symbols &&
        reserve(loading, peak_bytes_of_embedded_debug_file(program), SHARE_FOR_NAMES))
        library->debug_fd = debug_file_unpack(program, &library->unpacked_bytes);
    if (library->debug_fd < 0)
        return;
    library->debug_version = file_version_of(library->debug_fd);
    struct elf_file debug;
    if (elf_file__open(&debug, library->debug_fd) == 0) {
        struct symbol_table *symbols = load_symbols(loading, &debug, SHT_SYMTAB, program);
        if (symbols) {
            symbol_table__free(library->all_symbols);
            library->all_symbols = symbols;
        }
        load_debug_frame(loading, &debug, program);
    }
    elf_file__close(&debug);
}

static void load_unwinding(struct loading *loading, const struct elf_file *file)
{
    struct library *library = loading->library;
    // Without its call-frame information, the code is not made readable either: rules would be inferred from it.
    if (!reserve(loading, peak_bytes_of_unwinding(file), SHARE_FOR_UNWINDING))
        return;
    for (size_t i = 0; i < file->code_count; i++) {
        library->readable_code[i] = file->code[i];
        extent__make_safe(&library->readable_code[i], CODE_COPY_MOST_BYTES);
    }
    library->go = go_table__new(file);
    library->plt = plt__new(file);
    library->eh_frame = cfi_table__from_eh_frame(file);
    if (!library->go)
        load_debug_frame(loading, file, file);
}

static struct library *without_tables(const struct elf_file *file)
{
    struct library *library = mem_new(struct library);
    memcpy(library->code, file->code, sizeof(file->code));
    library->code_count = file->code_count;
    library->entry = file->header.e_entry;
    library->holds = 1;
    library->debug_fd = -1;
    return library;
}

struct library *library__load_exports(int fd)
{
    struct elf_file file;
    struct library *library = NULL;
    if (elf_file__open(&file, fd) == 0) {
        GElf_Shdr symbols = elf_file__section_of_type(&file, SHT_DYNSYM);
        if (symbols.sh_size <= QUICK_MOST_BYTES &&
            elf_file__section_at(&file, symbols.sh_link).sh_size <= QUICK_MOST_BYTES) {
            library = without_tables(&file);
            library->exports = exports__new(&file);
        }
    }
    elf_file__close(&file);
    return library;
}

// A file without a build id gets a stand-in: a hash of its size, and of both ends of each segment of code.
static struct build_id identify(const struct elf_file *file)
{
    struct build_id id = elf_file__build_id(file);
    if (id.hex[0])
        return id;
    uint8_t bytes[16 * KIB];
    uint64_t hash = file->size;
    for (const struct extent *code = file->code; code < file->code + file->code_count; code++) {
        hash = XXH3_64bits_withSeed(bytes, extent__read_some(code, 0, bytes, sizeof(bytes)), hash);
        uint64_t last = code->size - MIN(code->size, sizeof(bytes));
        hash = XXH3_64bits_withSeed(bytes, extent__read_some(code, last, bytes, sizeof(bytes)), hash);
    }
    snprintf(id.hex, sizeof(id.hex), "hash:%016" PRIx64, hash);
    return id;
}

struct library *library__load(int fd, const char *path, int root, struct allowance *allowance)
{
    struct elf_file file;
    if (elf_file__open(&file, fd) != 0) {
        elf_file__close(&file);
        return NULL;
    }
    struct library *library = without_tables(&file);
    library->build_id = identify(&file);
    struct loading loading = { library, allowance, 0 };
    if (reserve(&loading, peak_bytes_of_exports(&file), SHARE_FOR_UNWINDING))
        library->exports = exports__new(&file);
    load_unwinding(&loading, &file);
    library->dynamic_symbols = load_symbols(&loading, &file, SHT_DYNSYM, &file);
    library->all_symbols = load_symbols(&loading, &file, SHT_SYMTAB, &file);
    load_debug_file(&loading, &file, path, root);
    settle(&loading);
    elf_file__close(&file);
    return library;
}

struct library *library__hold(struct library *library)
{
    library->holds++;
    return library;
}

void library__free(struct library *library)
{
    if (!library || --library->holds > 0)
        return;
    symbol_table__free(library->all_symbols);
    symbol_table__free(library->dynamic_symbols);
    cfi_table__free(library->eh_frame);
    cfi_table__free(library->debug_frame);
    go_table__free(library->go);
    plt__free(library->plt);
    exports__free(library->exports);
    for (size_t i = 0; i < library->code_count; i++)
        extent__free(&library->readable_code[i]);
    watchdog_close(&library->debug_fd);
    free(library);
}

size_t library__bytes(const struct library *library)
{
    size_t bytes = sizeof(*library) + library->unpacked_bytes;
    for (size_t i = 0; i < library->code_count; i++)
        bytes += extent__bytes(&library->readable_code[i]);
    return bytes + go_table__bytes(library->go) + plt__bytes(library->plt) + symbol_table__bytes(library->all_symbols) +
           symbol_table__bytes(library->dynamic_symbols) + cfi_table__bytes(library->eh_frame) +
           cfi_table__bytes(library->debug_frame) + exports__bytes(library->exports);
}

const char *library__build_id(const struct library *library)
{
    return library->build_id.hex;
}

bool library__debug_file_has_changed(const struct library *library)
{
    if (library->debug_fd < 0 || library->unpacked_bytes)
        return false;
    struct file_version version = file_version_of(library->debug_fd);
    return memcmp(&version, &library->debug_version, sizeof(version)) != 0;
}

bool library__lacks_tables(const struct library *library)
{
    return library->lacks_tables;
}

bool library__lacks_unwinding(const struct library *library)
{
    return library->lacks_unwinding;
}

bool library__has_all_symbols(const struct library *library)
{
    return library->all_symbols || library->go;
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

static const struct extent *code_at(const struct library *library, uint64_t address)
{
    for (size_t i = 0; i < library->code_count; i++) {
        if (extent__has(&library->readable_code[i], address))
            return &library->readable_code[i];
    }
    return NULL;
}

static void set_name(struct code_facts *facts, const char *name, const char *suffix)
{
    size_t room = sizeof(facts->name) - strlen(suffix);
    facts->was_mangled = demangle(name, facts->name, room);
    if (!facts->was_mangled)
        snprintf(facts->name, room, "%s", name);
    memcpy(facts->name + strlen(facts->name), suffix, strlen(suffix) + 1);
}

// A symbol without a size names the function that starts at it, once something else has said where that ends.
static bool find_label(const struct library *library, uint64_t function, char *name)
{
    struct span span;
    return function && find_symbol(library, function, &span, name) && !span.size;
}

// Fills in the name, and the function if a symbol or a PLT entry says what that is.
static void find_name(const struct library *library, uint64_t address, struct code_facts *facts)
{
    char name[NAME_MOST_BYTES];
    struct span span;
    struct plt_entry entry;
    if (find_symbol(library, address, &span, name) && span.size) {
        facts->function = span.start;
        set_name(facts, name, "");
    } else if (plt__find(library->plt, address, &entry, name)) {
        facts->function = entry.span.start;
        if (!entry.resolver || find_symbol(library, entry.resolver, &span, name))
            set_name(facts, name, PLT_SUFFIX);
    } else if (find_label(library, facts->function, name)) {
        set_name(facts, name, "");
    }
}

static void infer(const struct library *library, struct inference *inference, uint64_t address,
                  struct code_facts *facts)
{
    // What the compiler split off a function runs in a frame that is already made. Demangling hides which that is.
    bool is_entered =
        !strstr(facts->name, ".cold") && !strstr(facts->name, "OUTLINED_FUNCTION_") && !facts->was_mangled;
    struct inference_question question = { .code = code_at(library, address),
                                           .address = address,
                                           .program_entry = library->entry,
                                           .function = is_entered ? facts->function : 0 };
    facts->has_rule = question.code && inference__rule(inference, &question, &facts->draft);
    if (facts->function)
        return;
    facts->function = question.function;
    char name[NAME_MOST_BYTES];
    if (find_label(library, facts->function, name))
        set_name(facts, name, "");
}

static bool find_entry(const struct library *library, uint64_t address, struct cfi_entry *entry)
{
    return cfi_table__find(library->eh_frame, address, entry) || cfi_table__find(library->debug_frame, address, entry);
}

// Whether it says no more than where the frame is, and what is saved in it.
static bool is_plain(const struct rule_draft *draft)
{
    const struct place *pc = rule_draft__place(draft, REGISTER_PC);
    bool by_link = pc && pc->operation_count == 1 && draft->operations[pc->first_operation].number == REGISTER_RETURN;
    int base = draft->rule.cfa.number;
    return !draft->rule.flags && draft->rule.operation_count == by_link && !rule_draft__place(draft, REGISTER_SP) &&
           (base == REGISTER_SP || base == REGISTER_FP);
}

static bool draft_by_entry(const struct cfi_entry *entry, const struct extent *code, struct inference *inference,
                           uint64_t address, struct rule_draft *draft)
{
    if (CFI_MAY_BE_COARSE && code && entry->step_count <= 1) {
        struct coarse_function function = { .code = code, .span = entry->function, .prologue_end = entry->last_step };
        if (cfi_entry__rule(entry, entry->last_step, &function.framed) && is_plain(&function.framed))
            return inference__refine(inference, &function, address, draft);
    }
    return cfi_entry__rule(entry, address, draft);
}

static void describe(const struct library *library, struct inference *inference, uint64_t address,
                     struct code_facts *facts)
{
    if (go_table__describe(library->go, address, facts))
        return;

    struct cfi_entry entry = { 0 };
    const struct extent *code = code_at(library, address);
    bool has_entry = find_entry(library, address, &entry);
    uint64_t home = !has_entry && code ? idiom_moved_from(code, address) : 0;
    if (home && extent__has(code, home)) {
        address = home;
        has_entry = find_entry(library, address, &entry);
    }
    facts->function = has_entry ? entry.function.start : 0;
    facts->has_rule = (code && idiom_overrules(code, address, &facts->draft)) ||
                      (has_entry && draft_by_entry(&entry, code, inference, address, &facts->draft));
    cfi_entry__free(&entry);

    set_name(facts, "", "");
    find_name(library, address, facts);
    if (!has_entry && !facts->has_rule)
        infer(library, inference, address, facts);
    // Its return address is its first byte, so the byte before has no symbol.
    bool is_signal_return = facts->has_rule && facts->draft.rule.flags & RULE_INTERRUPTS;
    if (is_signal_return && !facts->name[0])
        find_name(library, address + 1, facts);
    if (is_signal_return && !facts->name[0])
        set_name(facts, "__restore_rt", "");
}

// Where a uprobe can be: the start of a named function, at `address` or the byte before. Else 0.
static uint64_t entry_near(const struct library *library, uint64_t address, const struct code_facts *facts)
{
    if (facts->name[0])
        return address - facts->function <= 1 ? facts->function : 0;
    // A function that does nothing but return has no second byte.
    char name[NAME_MOST_BYTES];
    struct span span;
    return find_symbol(library, address - 1, &span, name) && span.start == address - 1 ? span.start : 0;
}

void library__describe(const struct library *library, struct inference *inference, uint64_t address,
                       struct code_facts *facts)
{
    describe(library, inference, address, facts);
    uint64_t entry = entry_near(library, address, facts);
    const struct extent *code = entry ? code_at(library, entry) : NULL;
    if (!code)
        return;
    struct code_facts at_entry = *facts;
    if (entry != address)
        describe(library, inference, entry, &at_entry);
    if (at_entry.has_rule && !at_entry.draft.rule.flags &&
        idiom_allow_for_uprobe(code, entry, address, &at_entry.draft))
        *facts = at_entry;
}

bool library__ends_system_call(const struct library *library, uint64_t address)
{
    const struct extent *code = code_at(library, address);
    return !code || idiom_ends_system_call(code, address);
}

uint64_t library__jump_at(const struct library *library, uint64_t address)
{
    const struct extent *code = code_at(library, address);
    return code ? idiom_jump_target(code, address) : 0;
}

bool library__export(const struct library *library, const char *name, uint64_t *address)
{
    return exports__find(library->exports, name, address);
}
