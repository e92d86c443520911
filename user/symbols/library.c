#include "symbols/library.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/watchdog.h"
#include "elf/arch.h"
#include "elf/debug_file.h"
#include "elf/exports.h"
#include "elf/plt.h"
#include "native/cfi_table.h"
#include "native/insn_patterns.h"
#include "symbols/demangle.h"
#include "symbols/go_table.h"
#include "symbols/symbol_table.h"
#include "symbols/table_sizes.h"

#define MAX_QUICK_BYTES MIB
#define PLT_SUFFIX "@plt"

struct library {
    _Atomic unsigned refs;
    struct file_range code[MAX_CODE_SEGMENTS], readable_code[MAX_CODE_SEGMENTS];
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
    struct mem_budget *budget;
    size_t reserved;
};

// Shrinks the reservation in the memory budget to what the tables loaded so far really use.
static void trim_reservation(struct loading *loading)
{
    size_t bytes = library__bytes(loading->library);
    loading->budget->taken += bytes;
    mem_budget__release(loading->budget, loading->reserved);
    loading->reserved = bytes;
}

static bool reserve(struct loading *loading, size_t bytes, enum table_share share)
{
    trim_reservation(loading);
    bool has_room = mem_budget__take(loading->budget, bytes, share);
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
    // If the CFI does not fit, the code is left unreadable too. Otherwise rules would be inferred from it in place of
    // the CFI.
    if (!reserve(loading, peak_bytes_of_unwinding(file), SHARE_FOR_UNWINDING))
        return;
    for (size_t i = 0; i < file->code_count; i++) {
        library->readable_code[i] = file->code[i];
        file_range__copy_if_network_fs(&library->readable_code[i], MAX_CODE_COPY_BYTES);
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
    library->refs = 1;
    library->debug_fd = -1;
    return library;
}

struct library *library__load_exports(int fd)
{
    struct elf_file file;
    struct library *library = NULL;
    if (elf_file__open(&file, fd) == 0) {
        GElf_Shdr symbols = elf_file__section_of_type(&file, SHT_DYNSYM);
        if (symbols.sh_size <= MAX_QUICK_BYTES &&
            elf_file__section_at(&file, symbols.sh_link).sh_size <= MAX_QUICK_BYTES) {
            library = without_tables(&file);
            library->exports = exports__new(&file);
        }
    }
    elf_file__close(&file);
    return library;
}

// A file without a build id gets a substitute: a hash of its size and of both ends of each code segment.
static struct build_id build_id_of(const struct elf_file *file)
{
    struct build_id id = elf_file__build_id(file);
    if (id.hex[0])
        return id;
    uint8_t bytes[16 * KIB];
    uint64_t hash = file->size;
    for (const struct file_range *code = file->code; code < file->code + file->code_count; code++) {
        hash = XXH3_64bits_withSeed(bytes, file_range__read_some(code, 0, bytes, sizeof(bytes)), hash);
        uint64_t last = code->size - MIN(code->size, sizeof(bytes));
        hash = XXH3_64bits_withSeed(bytes, file_range__read_some(code, last, bytes, sizeof(bytes)), hash);
    }
    snprintf(id.hex, sizeof(id.hex), "hash:%016" PRIx64, hash);
    return id;
}

struct library *library__load(int fd, const char *path, int root, struct mem_budget *budget)
{
    struct elf_file file;
    if (elf_file__open(&file, fd) != 0) {
        elf_file__close(&file);
        return NULL;
    }
    struct library *library = without_tables(&file);
    library->build_id = build_id_of(&file);
    struct loading loading = { library, budget, 0 };
    if (reserve(&loading, peak_bytes_of_exports(&file), SHARE_FOR_UNWINDING))
        library->exports = exports__new(&file);
    load_unwinding(&loading, &file);
    library->dynamic_symbols = load_symbols(&loading, &file, SHT_DYNSYM, &file);
    library->all_symbols = load_symbols(&loading, &file, SHT_SYMTAB, &file);
    load_debug_file(&loading, &file, path, root);
    trim_reservation(&loading);
    elf_file__close(&file);
    return library;
}

struct library *library__ref(struct library *library)
{
    library->refs++;
    return library;
}

void library__unref(struct library *library)
{
    if (!library || --library->refs > 0)
        return;
    symbol_table__free(library->all_symbols);
    symbol_table__free(library->dynamic_symbols);
    cfi_table__free(library->eh_frame);
    cfi_table__free(library->debug_frame);
    go_table__free(library->go);
    plt__free(library->plt);
    exports__free(library->exports);
    for (size_t i = 0; i < library->code_count; i++)
        file_range__free(&library->readable_code[i]);
    watchdog_close(&library->debug_fd);
    free(library);
}

size_t library__bytes(const struct library *library)
{
    size_t bytes = sizeof(*library) + library->unpacked_bytes;
    for (size_t i = 0; i < library->code_count; i++)
        bytes += file_range__bytes(&library->readable_code[i]);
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
        const struct file_range *code = &library->code[i];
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

static const struct file_range *code_at(const struct library *library, uint64_t address)
{
    for (size_t i = 0; i < library->code_count; i++) {
        if (file_range__has(&library->readable_code[i], address))
            return &library->readable_code[i];
    }
    return NULL;
}

static void set_name(struct code_info *info, const char *name, const char *suffix)
{
    size_t room = sizeof(info->name) - strlen(suffix);
    info->was_mangled = demangle(name, info->name, room);
    if (!info->was_mangled)
        snprintf(info->name, room, "%s", name);
    memcpy(info->name + strlen(info->name), suffix, strlen(suffix) + 1);
}

// Finds a symbol of size 0 at `function`. Such a label can name a function whose bounds are known from another source.
static bool find_label(const struct library *library, uint64_t function, char *name)
{
    struct span span;
    return function && find_symbol(library, function, &span, name) && !span.size;
}

// Fills in the name. Also sets `function` if a sized symbol or a PLT entry covers the address.
static void find_name(const struct library *library, uint64_t address, struct code_info *info)
{
    char name[MAX_NAME_BYTES];
    struct span span;
    struct plt_entry entry;
    if (find_symbol(library, address, &span, name) && span.size) {
        info->function = span.start;
        set_name(info, name, "");
    } else if (plt__find(library->plt, address, &entry, name)) {
        info->function = entry.span.start;
        if (!entry.resolver || find_symbol(library, entry.resolver, &span, name))
            set_name(info, name, PLT_SUFFIX);
    } else if (find_label(library, info->function, name)) {
        set_name(info, name, "");
    }
}

// For code without CFI: infers an unwind rule from the instructions.
static void infer(const struct library *library, struct cfi_infer *infer_scratch, uint64_t address,
                  struct code_info *info)
{
    // Cold parts and outlined fragments run in a frame that already exists, so their start is no function entry.
    // Demangling drops the suffix that marks them, so no demangled name counts as an entry either.
    bool has_entry_point =
        !strstr(info->name, ".cold") && !strstr(info->name, "OUTLINED_FUNCTION_") && !info->was_mangled;
    struct cfi_infer_query query = { .code = code_at(library, address),
                                     .address = address,
                                     .program_entry = library->entry,
                                     .function = has_entry_point ? info->function : 0 };
    info->has_rule = query.code && cfi_infer__rule(infer_scratch, &query, &info->builder);
    if (info->function)
        return;
    info->function = query.function;
    char name[MAX_NAME_BYTES];
    if (find_label(library, info->function, name))
        set_name(info, name, "");
}

static bool find_cfi_entry(const struct library *library, uint64_t address, struct cfi_entry *entry)
{
    return cfi_table__find(library->eh_frame, address, entry) || cfi_table__find(library->debug_frame, address, entry);
}

// Whether the rule only gives the CFA from sp or fp, and the slots of saved registers.
static bool is_plain(const struct rule_builder *builder)
{
    const struct location *pc = rule_builder__location(builder, REGISTER_PC);
    bool by_link = pc && pc->operation_count == 1 && builder->operations[pc->first_operation].number == REGISTER_RETURN;
    int base = builder->rule.cfa.number;
    return !builder->rule.flags && builder->rule.operation_count == by_link &&
           !rule_builder__location(builder, REGISTER_SP) && (base == REGISTER_SP || base == REGISTER_FP);
}

static bool rule_from_cfi(const struct cfi_entry *entry, const struct file_range *code, struct cfi_infer *infer_scratch,
                          uint64_t address, struct rule_builder *builder)
{
    if (CFI_MAY_BE_SYNCHRONOUS && code && entry->row_count <= 1) {
        struct sync_cfi_function function = { .code = code, .span = entry->function, .prologue_end = entry->last_row };
        if (cfi_entry__rule(entry, entry->last_row, &function.framed) && is_plain(&function.framed))
            return cfi_infer__refine(infer_scratch, &function, address, builder);
    }
    return cfi_entry__rule(entry, address, builder);
}

static void lookup_pc(const struct library *library, struct cfi_infer *infer_scratch, uint64_t address,
                      struct code_info *info)
{
    if (go_table__lookup_pc(library->go, address, info))
        return;

    struct cfi_entry entry = { 0 };
    const struct file_range *code = code_at(library, address);
    bool has_entry = find_cfi_entry(library, address, &entry);
    uint64_t original = !has_entry && code ? insn_veneer_origin(code, address) : 0;
    if (original && file_range__has(code, original)) {
        address = original;
        has_entry = find_cfi_entry(library, address, &entry);
    }
    info->function = has_entry ? entry.function.start : 0;
    info->has_rule = (code && insn_override_rule(code, address, &info->builder)) ||
                     (has_entry && rule_from_cfi(&entry, code, infer_scratch, address, &info->builder));
    cfi_entry__free(&entry);

    set_name(info, "", "");
    find_name(library, address, info);
    if (!has_entry && !info->has_rule)
        infer(library, infer_scratch, address, info);
    // A signal trampoline's first byte is used as a return address, so `address`, one byte earlier, is outside its
    // symbol.
    bool is_signal_return = info->has_rule && info->builder.rule.flags & RULE_INTERRUPTS;
    if (is_signal_return && !info->name[0])
        find_name(library, address + 1, info);
    if (is_signal_return && !info->name[0])
        set_name(info, "__restore_rt", "");
}

// Returns the start of a named function if it is at `address` or one byte before, since a uprobe may be there.
// Otherwise 0.
static uint64_t entry_near(const struct library *library, uint64_t address, const struct code_info *info)
{
    if (info->name[0])
        return address - info->function <= 1 ? info->function : 0;
    // A function of a single `ret` has no second byte, so `address` itself has no symbol.
    char name[MAX_NAME_BYTES];
    struct span span;
    return find_symbol(library, address - 1, &span, name) && span.start == address - 1 ? span.start : 0;
}

void library__lookup_pc(const struct library *library, struct cfi_infer *infer_scratch, uint64_t address,
                        struct code_info *info)
{
    lookup_pc(library, infer_scratch, address, info);
    uint64_t entry = entry_near(library, address, info);
    const struct file_range *code = entry ? code_at(library, entry) : NULL;
    if (!code)
        return;
    struct code_info at_entry = *info;
    if (entry != address)
        lookup_pc(library, infer_scratch, entry, &at_entry);
    if (at_entry.has_rule && !at_entry.builder.rule.flags &&
        insn_allow_for_uprobe(code, entry, address, &at_entry.builder))
        *info = at_entry;
}

bool library__ends_system_call(const struct library *library, uint64_t address)
{
    const struct file_range *code = code_at(library, address);
    return !code || insn_ends_system_call(code, address);
}

uint64_t library__jump_at(const struct library *library, uint64_t address)
{
    const struct file_range *code = code_at(library, address);
    return code ? insn_jump_target(code, address) : 0;
}

bool library__export(const struct library *library, const char *name, uint64_t *address)
{
    return exports__find(library->exports, name, address);
}
