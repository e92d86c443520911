#include "symbols/kernel_symbols.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/param.h>

#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "elf/arch.h"
#include "insn/cpu.h"
#include "model/frames.h"
#include "symbols/bpf_programs.h"
#include "symbols/kallsyms.h"

#define LIBRARY_BPF "bpf"
#define UNKNOWN_CODE "[kernel]"
#define UNKNOWN_PROGRAM "[bpf program]"
#define KALLSYMS "/proc/kallsyms"
#define HIDDEN                                                              \
    KALLSYMS " hides its addresses, so kernel frames show as " UNKNOWN_CODE \
             "; give weft CAP_SYSLOG, as root has, and set the sysctl kernel.kptr_restrict to 0 or 1"
#define MAX_CACHED 65536
#define PROGRAMS_INTERVAL_NS (5 * MILLISECOND)
#define MODULES_INTERVAL_NS SECOND
#define MAX_RELOAD_INTERVAL_NS (600 * SECOND)

// Classifies a frame, so that the frames which weft's own tracing causes can be dropped. The role is stored in the low
// bits of the cached frame pointer.
enum role { ROLE_ORDINARY, ROLE_OWN_PROGRAM, ROLE_TRACING, ROLE_INTERRUPT_ENTRY, ROLE_UNKNOWN, ROLE_MASK = 7 };

struct kernel_symbols {
    struct dictionary *dict;
    struct workers *loaders;
    struct kernel_namer namer; // serves until there is a table
    struct span named_core;    // from the lowest to the highest address that the namer has found in the core kernel
    struct kallsyms *table;
    struct bpf_programs programs;
    struct map frames; // address -> struct frame (a reference), tagged with its role
    uint64_t programs_checked_ns, modules_checked_ns, loaded_ns, reload_interval_ns;
    bool working, saw_unknown, warned;

    // The worker owns these fields while a load is in progress.
    bool must_reload, reloaded;
    uint64_t modules_hash;
    struct kallsyms *fresh;
    struct bpf_programs first_programs;
};

int kernel_symbols_check(struct error *error)
{
    return kallsyms_shows_addresses(KALLSYMS) ? 0 : error__set(error, EPERM, HIDDEN);
}

static void forget_frames(struct kernel_symbols *symbols)
{
    map__each (slot, &symbols->frames)
        dictionary_unref((const void *)(slot->number & ~(uint64_t)ROLE_MASK));
    map__clear(&symbols->frames);
}

// Hashes the names and addresses in /proc/modules, but not the use counts, which change all the time.
static uint64_t hash_of_modules(const char *modules)
{
    uint64_t hash = 0;
    for (const char *word = modules; *word; word += strspn(word, " \n")) {
        size_t length = strcspn(word, " \n");
        if (word == modules || word[-1] == '\n' || text_starts_with(word, "0x"))
            hash = XXH3_64bits_withSeed(word, length, hash);
        word += length;
    }
    return hash;
}

static void load(void *argument)
{
    struct kernel_symbols *symbols = argument;
    struct buffer modules = { 0 };
    file_read_at(AT_FDCWD, "/proc/modules", 4 * MIB, &modules);
    uint64_t hash = hash_of_modules(buffer__text(&modules));
    symbols->reloaded = symbols->must_reload || !symbols->loaded_ns || hash != symbols->modules_hash;
    symbols->modules_hash = hash;
    if (symbols->must_reload || (symbols->reloaded && symbols->table))
        symbols->fresh = kallsyms__read(KALLSYMS, buffer__text(&modules));
    if (!symbols->loaded_ns)
        bpf_programs__update(&symbols->first_programs);
    buffer__free(&modules);
}

static void finish_load(void *argument)
{
    struct kernel_symbols *symbols = argument;
    symbols->working = false;
    symbols->modules_checked_ns = clock_now_ns();
    if (!symbols->reloaded)
        return;
    if (!symbols->loaded_ns)
        symbols->programs = symbols->first_programs;
    if (symbols->fresh) {
        kallsyms__free(symbols->table);
        symbols->table = symbols->fresh;
    }
    symbols->loaded_ns = symbols->modules_checked_ns;
    symbols->saw_unknown = false;
    forget_frames(symbols);
}

static void start_loading(struct kernel_symbols *symbols, bool must_reload)
{
    symbols->must_reload = must_reload;
    symbols->working = workers__submit(symbols->loaders, load, finish_load, symbols);
}

struct kernel_symbols *kernel_symbols__new(struct dictionary *dict, struct workers *loaders, struct kernel_namer namer)
{
    struct kernel_symbols *symbols = mem_new(struct kernel_symbols);
    symbols->dict = dict;
    symbols->loaders = loaders;
    // Where the administrator hides the kernel's symbols, weft does not ask for them in another way.
    if (namer.name && kallsyms_shows_addresses(KALLSYMS))
        symbols->namer = namer;
    start_loading(symbols, !symbols->namer.name);
    return symbols;
}

void kernel_symbols__free(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    forget_frames(symbols);
    map__free(&symbols->frames);
    kallsyms__free(symbols->table);
    bpf_programs__free(&symbols->programs);
    free(symbols);
}

bool kernel_symbols__loading(const struct kernel_symbols *symbols)
{
    return symbols->working && (symbols->must_reload || !symbols->loaded_ns);
}

static bool has_names(const struct kernel_symbols *symbols)
{
    return symbols->table || symbols->namer.name;
}

// The kernel prints no module after the name of code that BPF has generated.
static bool is_generated_by_bpf(const char *name)
{
    return (text_starts_with(name, "bpf_prog_") && strspn(name + strlen("bpf_prog_"), "0123456789abcdef") >= 16) ||
           fnmatch("bpf_trampoline_[0-9]*", name, 0) == 0 || text_starts_with(name, "bpf__") ||
           strcmp(name, "bpf_dispatcher_xdp") == 0;
}

// The names in `found` point into `text`.
static bool ask_kernel(struct kernel_symbols *symbols, uint64_t address, char text[KERNEL_NAME_BYTES],
                       struct kernel_symbol *found)
{
    const char *answer = symbols->namer.name ? symbols->namer.name(symbols->namer.context, address) : NULL;
    if (!answer || text_starts_with(answer, "0x"))
        return false;
    snprintf(text, KERNEL_NAME_BYTES, "%s", answer);
    found->name = strsep(&text, " ");
    found->module = text ? strsep(&text, " ]") + 1 : is_generated_by_bpf(found->name) ? LIBRARY_BPF : NULL;
    struct span *core = &symbols->named_core;
    if (!found->module) {
        uint64_t start = core->size ? MIN(core->start, address) : address;
        *core = (struct span){ start, MAX(core->start + core->size, address + 1) - start };
    }
    return true;
}

static bool is_core(const struct kernel_symbols *symbols, uint64_t address)
{
    return symbols->table ? kallsyms__is_core(symbols->table, address) : span__has(symbols->named_core, address);
}

// Refreshes the BPF programs and the modules, at a limited rate. Called for addresses outside the core kernel.
// Rereading /proc/kallsyms takes about 100 ms, so reloads for an address that stays unknown back off exponentially.
static void refresh(struct kernel_symbols *symbols)
{
    uint64_t now_ns = clock_now_ns();
    if (has_names(symbols) && now_ns - symbols->programs_checked_ns >= PROGRAMS_INTERVAL_NS) {
        symbols->programs_checked_ns = now_ns;
        if (bpf_programs__update(&symbols->programs))
            forget_frames(symbols);
    }
    if (symbols->working)
        return;
    if (!symbols->loaded_ns) {
        start_loading(symbols, true);
    } else if (has_names(symbols) && symbols->saw_unknown &&
               now_ns - symbols->loaded_ns >= symbols->reload_interval_ns) {
        symbols->reload_interval_ns = MIN(2 * symbols->reload_interval_ns + SECOND, MAX_RELOAD_INTERVAL_NS);
        start_loading(symbols, true);
    } else if (has_names(symbols) && now_ns - symbols->modules_checked_ns >= MODULES_INTERVAL_NS) {
        start_loading(symbols, false);
    }
}

static enum role role_of(const char *name)
{
    static const char *const tracing[] = {
        "bpf_trace_run",         "__bpf_trace_",
        "__traceiter_",          "__probestub_",
        "bpf_trampoline_",       "__bpf_prog_enter",
        "__bpf_prog_exit",       "bpf_get_stack",
        "__bpf_get_stack",       "trace_call_bpf",
        "perf_trace_",           "perf_tp_event",
        "perf_swevent_",         "___perf_sw_event",
        "__perf_sw_event",       "__perf_event_overflow",
        "perf_event_overflow",   "bpf_overflow_handler",
        "kprobe_perf_func",      "kprobe_dispatcher",
        "kprobe_ftrace_handler", "ftrace_trampoline",
        "perf_syscall_",         "trace_syscall_e",
        "syscall_trace_e",       "__perf_event_task_sched_in",
    };
    static const char program[] = "bpf_prog_0123456789abcdef_";

    if (text_starts_with(name, "bpf_prog_") && strlen(name) > strlen(program) &&
        text_starts_with(name + strlen(program), "weft_"))
        return ROLE_OWN_PROGRAM;
    for (size_t i = 0; i < COUNT_OF(tracing); i++) {
        if (text_starts_with(name, tracing[i]))
            return ROLE_TRACING;
    }
    if (strcmp(name, UNKNOWN_CODE) == 0)
        return ROLE_UNKNOWN;
    return text_starts_with(name, INTERRUPT_ENTRY_PREFIX) ? ROLE_INTERRUPT_ENTRY : ROLE_ORDINARY;
}

static uint64_t look_up(struct kernel_symbols *symbols, uint64_t address)
{
    struct kernel_symbol symbol = { .module = LIBRARY_BPF };
    if (!is_core(symbols, address)) {
        if (bpf_programs__update(&symbols->programs))
            forget_frames(symbols);
        symbol.name = bpf_programs__find(&symbols->programs, address);
    }
    bool is_listed = symbol.name;
    char text[KERNEL_NAME_BYTES];
    if (!is_listed && !(symbols->table ? kallsyms__find(symbols->table, address, &symbol)
                                       : ask_kernel(symbols, address, text, &symbol))) {
        symbol = (struct kernel_symbol){ .name = UNKNOWN_CODE };
        symbols->saw_unknown = true;
    }
    // BPF programs are packed tightly, so the nearest kallsyms symbol below the address may belong to another program.
    enum role role = role_of(symbol.name);
    if (!is_listed && symbol.module && text_starts_with(symbol.name, "bpf_prog_"))
        symbol.name = UNKNOWN_PROGRAM;
    const struct frame *frame = dictionary__native_frame(symbols->dict, symbol.module ? symbol.module : LIBRARY_KERNEL,
                                                         symbol.name, FRAME_KERNEL);
    if (symbols->frames.count >= MAX_CACHED)
        forget_frames(symbols);
    dictionary_ref(frame);
    uint64_t entry = (uintptr_t)frame | role;
    map__put_number(&symbols->frames, address, entry);
    return entry;
}

static uint64_t entry_at(struct kernel_symbols *symbols, uint64_t address)
{
    uint64_t entry = map__number(&symbols->frames, address);
    return entry ? entry : look_up(symbols, address);
}

// The kernel's unwinder follows frame records, so it skips the caller of a function that has not pushed one. The link
// register then holds that caller. In any other case it holds addresses[1], an address in the function itself, or data.
static bool link_is_missing(struct kernel_symbols *symbols, const uint64_t *addresses, size_t depth, uint64_t link)
{
    if (!link || !depth || depth >= MAX_KERNEL_FRAMES || (depth > 1 && link == addresses[1]))
        return false;
    if (!symbols->table && !is_core(symbols, link))
        ask_kernel(symbols, link, (char[KERNEL_NAME_BYTES]){ 0 }, &(struct kernel_symbol){ 0 });
    if (!is_core(symbols, link) && !bpf_programs__find(&symbols->programs, link))
        return false;
    uint64_t caller = entry_at(symbols, link - 1);
    return caller == entry_at(symbols, link) && caller != entry_at(symbols, addresses[0]);
}

size_t kernel_symbols__symbolize(struct kernel_symbols *symbols, const struct snapshot *snapshot,
                                 const struct frame **frames)
{
    const uint64_t *addresses = (const uint64_t *)snapshot__kernel(snapshot);
    size_t depth = MIN(snapshot->kernel_depth, MAX_KERNEL_FRAMES);
    uint64_t link = snapshot->kernel_link;
    bool is_first_load = !symbols->reload_interval_ns;
    for (size_t i = 0; i < depth; i++) {
        if (!is_core(symbols, addresses[i])) {
            refresh(symbols);
            break;
        }
    }
    if (depth && !has_names(symbols)) {
        if (symbols->loaded_ns && !symbols->warned)
            log_warning(HIDDEN);
        symbols->warned = symbols->loaded_ns;
        frames[0] = dictionary__native_frame(symbols->dict, LIBRARY_KERNEL, UNKNOWN_CODE, FRAME_KERNEL);
        return 1;
    }

    uint64_t completed[MAX_KERNEL_FRAMES];
    if (link_is_missing(symbols, addresses, depth, code_address(link))) {
        completed[0] = addresses[0];
        completed[1] = code_address(link);
        memcpy(completed + 2, addresses + 1, (depth++ - 1) * sizeof(*addresses));
        addresses = completed;
    }

    // Drop the frames of weft's own BPF program, of its callees and of the tracing code that called it, but keep an
    // interrupt that arrived while it ran. The trampoline that calls the program may be newer than the symbol table,
    // and so unknown.
    size_t count = 0, interrupt_depth = 0;
    bool interrupted = true, dropping = true, may_be_trampoline = false;
    for (size_t i = 0; i < depth; i++) {
        uint64_t entry = entry_at(symbols, addresses[i] - !interrupted);
        enum role role = entry & ROLE_MASK;
        // An event that fired inside another weft's program keeps that frame, or it would seem to have fired elsewhere.
        if (role == ROLE_OWN_PROGRAM && snapshot->record.type >= RECORD_EVENT && count)
            role = ROLE_ORDINARY;
        if (role == ROLE_OWN_PROGRAM)
            count = interrupt_depth;
        dropping = role == ROLE_OWN_PROGRAM || (dropping && role == ROLE_TRACING) ||
                   (may_be_trampoline && role == ROLE_UNKNOWN);
        may_be_trampoline = role == ROLE_OWN_PROGRAM;
        if (!dropping)
            frames[count++] = (const struct frame *)(entry & ~(uint64_t)ROLE_MASK);
        if ((interrupted = role == ROLE_INTERRUPT_ENTRY))
            interrupt_depth = count;
    }
    // Start the first reload at once, so that this sample can wait for it. On arm64, the unknown trampoline is the top
    // frame of a blocked thread.
    if (symbols->saw_unknown && is_first_load)
        refresh(symbols);
    return count;
}
