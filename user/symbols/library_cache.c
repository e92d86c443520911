#include "symbols/library_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time_budget.h"
#include "base/units.h"
#include "model/frames.h"
#include "symbols/library_calls.h"
#include "symbols/perf_map.h"

#define LIBRARY_VDSO "linux-vdso.so.1"
#define LIBRARY_GENERATED "perf-map"
#define MAX_LOADS 8 // concurrent loads per target; each can take seconds, and all targets share the queue
#define MAX_SAMPLE_AGE_NS (2 * SECOND)
#define RELOAD_INTERVAL_NS (200 * MILLISECOND)

struct library_cache {
    struct dictionary *dict;
    struct workers *loaders;
    struct mapped_file vdso;
    struct library_calls *calls;
    struct map accounts; // struct target_view * -> struct account
    struct mem_budget budget;
    struct contents *all;
};

// Per-process state.
struct account {
    struct perf_map *perf_map; // or NULL
    // A token bucket, since a hostile target could force an expensive cache miss in every frame.
    struct time_budget time_budget;
    unsigned loads;
};

// The cache's entry for one file. The mapped_file owns it, through its `contents` pointer.
struct contents {
    struct library_cache *libraries;
    struct mapped_file *file;
    struct library *library; // NULL until loaded, or if loading failed
    struct library *exports; // an exports-only library for use while the full one loads, or NULL
    struct rule_pool rules;  // survives a reload
    struct stalls *stalls;
    struct file_version version;
    uint64_t loaded_ns;
    size_t room_left; // what the memory budget had left after this file was loaded
    bool loading;
    struct contents *prev, *next;
    const struct target_view *asker; // who asked for the load; only a map key, as it may be freed

    // The worker owns these fields during a load.
    int root;
    struct library *fresh;
};

static struct account *account_of(struct library_cache *libraries, const struct target_view *target)
{
    struct account *account = map__get(&libraries->accounts, (uintptr_t)target);
    if (!account)
        map__put(&libraries->accounts, (uintptr_t)target, account = mem_new(struct account));
    return account;
}

static bool lacks_tables(const struct contents *contents)
{
    return contents->library && library__lacks_tables(contents->library);
}

static void unload(struct contents *contents)
{
    if (contents->library)
        mem_budget__give_back(&contents->libraries->budget, library__bytes(contents->library));
    library__unref(contents->library);
    contents->library = NULL;
}

static void free_contents(void *argument)
{
    struct contents *contents = argument;
    unload(contents);
    DL_DELETE(contents->libraries->all, contents);
    rule_pool__free(&contents->rules);
    stalls__free(contents->stalls);
    free(contents);
}

static void load(void *argument)
{
    struct contents *contents = argument;
    contents->fresh =
        library__load(contents->file->fd, contents->file->path, contents->root, &contents->libraries->budget);
}

static void take_loaded(void *argument)
{
    struct contents *contents = argument;
    struct library_cache *libraries = contents->libraries;
    struct mapped_file *file = contents->file;
    file_close(&contents->root);
    contents->loading = false;
    struct account *account = map__get(&libraries->accounts, (uintptr_t)contents->asker);
    if (account && account->loads)
        account->loads--;
    library__unref(contents->exports);
    contents->exports = NULL;
    contents->loaded_ns = clock_now_ns();
    size_t bytes = contents->fresh ? library__bytes(contents->fresh) : 0;
    log_debug("%s: %s", file->path, bytes ? format_size(bytes).text : "not an ELF file for this CPU");
    contents->library = contents->fresh;
    contents->room_left = mem_budget__left(&libraries->budget);
    if (file != &libraries->vdso)
        mapped_file__unref(file);
}

static void start_loading(struct contents *contents, const struct target_view *target)
{
    unload(contents);
    struct account *account = account_of(contents->libraries, target);
    if (account->loads >= MAX_LOADS)
        return;
    contents->asker = target;
    contents->root = fcntl(target->root, F_DUPFD_CLOEXEC, 0);
    contents->loading = workers__submit(contents->libraries->loaders, load, take_loaded, contents);
    account->loads += contents->loading;
    if (!contents->loading)
        file_close(&contents->root);
    else if (contents->file != &contents->libraries->vdso)
        mapped_file__ref(contents->file);
}

// Finds or creates the file's entry, and starts a load if the file is new, has changed, or might now fit the budget.
static enum lookup consult(struct library_cache *libraries, const struct target_view *target, struct mapped_file *file,
                           struct contents **found)
{
    if (file->fd < 0)
        return file->is_deferred ? LOOKUP_LOADING : LOOKUP_ABSENT;
    if (!file->contents) {
        const struct contents empty = { .libraries = libraries, .file = file, .stalls = stalls__new() };
        file->contents = mem_copy(&empty, sizeof(empty));
        file->free_contents = free_contents;
        DL_APPEND(libraries->all, (struct contents *)file->contents);
    }
    struct contents *contents = *found = file->contents;
    if (contents->loading)
        return LOOKUP_LOADING;

    struct file_version version = file_version_of(file->fd);
    bool may_fit_now = lacks_tables(contents) && mem_budget__left(&libraries->budget) > 2 * contents->room_left + MIB;
    bool has_changed = memcmp(&version, &contents->version, sizeof(version)) != 0 ||
                       (contents->library && library__debug_file_has_changed(contents->library));
    if (contents->loaded_ns && !may_fit_now && !has_changed)
        return contents->library ? LOOKUP_FOUND : LOOKUP_ABSENT;
    if (!contents->loaded_ns || clock_now_ns() - contents->loaded_ns >= RELOAD_INTERVAL_NS) {
        contents->version = version;
        contents->loaded_ns = 0;
        start_loading(contents, target);
    }
    return LOOKUP_LOADING;
}

// The kernel gives every 64-bit process the same vDSO, so a copy of weft's own serves all targets, even exited ones.
static int copy_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create(LIBRARY_VDSO, MFD_CLOEXEC) : -1;
    if (fd >= 0 && file_write_all(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) != 0)
        file_close(&fd);
    return fd;
}

static struct mapped_file *file_of(struct library_cache *libraries, const struct mapping *mapping)
{
    if (mapping->kind == MAPPING_VDSO)
        return mapping->start > UINT32_MAX ? &libraries->vdso : NULL;
    return mapping->kind == MAPPING_FILE ? mapping->file : NULL;
}

static enum lookup locate(struct library_cache *libraries, const struct target_view *target,
                          const struct mapping *mapping, struct contents **contents, uint64_t *bias)
{
    struct mapped_file *file = file_of(libraries, mapping);
    enum lookup lookup = file ? consult(libraries, target, file, contents) : LOOKUP_ABSENT;
    if (lookup != LOOKUP_FOUND)
        return lookup;
    return library__bias((*contents)->library, mapping->start, mapping->end - mapping->start, mapping->offset, bias)
               ? LOOKUP_FOUND
               : LOOKUP_ABSENT;
}

static void free_account(struct account *account)
{
    if (account)
        perf_map__free(account->perf_map);
    free(account);
}

struct library_cache *library_cache__new(struct dictionary *dict, struct workers *loaders)
{
    struct library_cache *libraries = mem_new(struct library_cache);
    libraries->dict = dict;
    libraries->loaders = loaders;
    libraries->calls = library_calls__new();
    libraries->vdso = (struct mapped_file){ .path = LIBRARY_VDSO, .fd = copy_vdso() };
    return libraries;
}

void library_cache__free(struct library_cache *libraries)
{
    if (!libraries)
        return;
    map__each (slot, &libraries->accounts)
        free_account(slot->value);
    map__free(&libraries->accounts);
    library_calls__free(libraries->calls);
    if (libraries->vdso.contents)
        free_contents(libraries->vdso.contents);
    file_close(&libraries->vdso.fd);
    free(libraries);
}

static const struct frame *unnamed_frame(struct library_cache *libraries, const struct type *library, uint64_t address)
{
    char name[NAME_MAX + 32];
    snprintf(name, sizeof(name), "%.*s+0x%" PRIx64, NAME_MAX, library->name->text, address);
    return dictionary__library_frame(libraries->dict, library, name, FRAME_NATIVE);
}

static enum lookup generated_pc(struct library_cache *libraries, struct account *account,
                                const struct target_view *target, uint64_t address, struct native_pc *pc_info)
{
    if (!account->perf_map)
        account->perf_map = perf_map__new(libraries->loaders, &libraries->budget);
    struct perf_map *map = account->perf_map;

    struct span span;
    const char *name = perf_map__find(map, target, address, &span);
    *pc_info = (struct native_pc){
        .frame = dictionary__native_frame(libraries->dict, LIBRARY_GENERATED, name ? name : "[generated code]",
                                          FRAME_NATIVE),
        .function = name ? span.start : 0,
    };
    if (name)
        return LOOKUP_FOUND;
    return perf_map__loading(map) ? LOOKUP_LOADING : LOOKUP_ABSENT;
}

// Whether a sample in this mapping may be older than the file's current contents, which must then not symbolize it. A
// sample taken after the write ran the new contents, no matter when the file was mapped.
static bool may_predate(const struct contents *contents, const struct target_view *target,
                        const struct mapping *mapping, uint64_t now_ns)
{
    uint64_t written_ns = contents->version.written_ns - clock_epoch_offset_ns();
    return mapping->kind == MAPPING_FILE && written_ns > MAX(mapping->since_ns, target->first_scan_ns) &&
           written_ns <= now_ns && (mapping->until_ns != MAPPING_FOREVER || now_ns - written_ns < MAX_SAMPLE_AGE_NS);
}

// Some vDSO exports only jump to a body that has no symbol. Name that body after the export.
static void name_vdso_body(const struct library *vdso, struct code_info *info)
{
    static const char *const exports[] = { "clock_gettime", "gettimeofday", "clock_getres", "getrandom" };
    for (size_t i = 0; i < COUNT_OF(exports) && info->function; i++) {
        uint64_t address;
        if (library__export(vdso, exports[i], &address) && library__jump_at(vdso, address) == info->function)
            snprintf(info->name, sizeof(info->name), "%s", exports[i]);
    }
}

enum lookup library_cache__lookup_pc(struct library_cache *libraries, const struct target_view *target,
                                     const struct mapping *mapping, uint64_t address, struct native_pc *pc_info)
{
    struct account *account = account_of(libraries, target);
    const struct mapped_file *file = file_of(libraries, mapping);
    if (!file)
        return generated_pc(libraries, account, target, address, pc_info);

    struct dictionary *dict = libraries->dict;
    const struct symbol *file_name = dictionary__text(dict, text_base_name(file->path));
    struct contents *contents = NULL;
    uint64_t bias = 0;
    uint64_t start_ns = clock_now_ns();
    bool has_time = time_budget__is_left(&account->time_budget, start_ns);
    enum lookup lookup = has_time ? locate(libraries, target, mapping, &contents, &bias) : LOOKUP_LOADING;
    struct code_info info;
    bool ends_system_call = false,
         is_described = lookup == LOOKUP_FOUND && !may_predate(contents, target, mapping, start_ns);
    if (is_described && !library_calls__describe(libraries->calls, contents->stalls, contents->library, address - bias,
                                                 &info, &ends_system_call))
        lookup = LOOKUP_LOADING;
    if (lookup != LOOKUP_FOUND || !is_described) {
        // Some JITs generate code into a file that they map twice, for W^X, so try the perf map.
        bool may_be_generated = lookup == LOOKUP_ABSENT && file->fd >= 0;
        if (may_be_generated && (lookup = generated_pc(libraries, account, target, address, pc_info)) == LOOKUP_FOUND)
            return lookup;
        *pc_info = (struct native_pc){
            .frame = unnamed_frame(libraries, dictionary__library(dict, file_name, NULL),
                                   address - mapping->start + mapping->offset),
            .lasting = file->fd < 0 && !file->is_deferred,
        };
        return lookup == LOOKUP_LOADING ? LOOKUP_LOADING : LOOKUP_FOUND;
    }

    time_budget__charge(&account->time_budget, start_ns);
    if (file == &libraries->vdso && !info.name[0])
        name_vdso_body(contents->library, &info);
    *pc_info = (struct native_pc){
        .rule = info.has_rule ? rule_pool__intern(&contents->rules, &info.builder) : NULL,
        .function = info.function ? info.function + bias : 0,
        .ends_system_call = ends_system_call,
        .rule_is_unread = library__lacks_unwinding(contents->library),
        .lasting = true,
    };
    const struct type *library =
        dictionary__library(dict, file_name, dictionary__text_if_any(dict, library__build_id(contents->library)));
    if (info.name[0])
        pc_info->frame =
            dictionary__library_frame(dict, library, info.name, info.was_mangled ? FRAME_CPP : FRAME_NATIVE);
    else
        pc_info->frame = unnamed_frame(libraries, library, (pc_info->function ? pc_info->function : address) - bias);
    return LOOKUP_FOUND;
}

void library_cache__preload(struct library_cache *libraries, const struct target_view *target,
                            const struct mapping *mapping)
{
    struct contents *contents;
    uint64_t bias;
    locate(libraries, target, mapping, &contents, &bias);
}

enum lookup library_cache__export(struct library_cache *libraries, const struct target_view *target,
                                  const struct mapping *mapping, const char *name, uint64_t *address)
{
    struct mapped_file *file = file_of(libraries, mapping);
    struct contents *contents = NULL;
    enum lookup lookup = file ? consult(libraries, target, file, &contents) : LOOKUP_ABSENT;
    if (!contents || lookup == LOOKUP_ABSENT)
        return lookup;
    // A short-lived JVM's VMStructs must be read before it exits, so load the exports now, however busy the loaders
    // are.
    if (contents->loading && !contents->exports)
        contents->exports = library_calls__load_exports(libraries->calls, contents->stalls, file->fd);
    struct library *library = lookup == LOOKUP_FOUND ? contents->library : contents->exports;
    if (!library || !library_calls__export(libraries->calls, contents->stalls, library, name, address) ||
        (!*address && library__lacks_unwinding(library)))
        return LOOKUP_LOADING;
    uint64_t bias;
    if (!*address || !library__bias(library, mapping->start, mapping->end - mapping->start, mapping->offset, &bias))
        return LOOKUP_ABSENT;
    *address += bias;
    return LOOKUP_FOUND;
}

enum lookup library_cache__has_all_symbols(struct library_cache *libraries, const struct target_view *target,
                                           const struct mapping *mapping)
{
    struct contents *contents = NULL;
    uint64_t bias;
    enum lookup lookup = locate(libraries, target, mapping, &contents, &bias);
    return lookup == LOOKUP_FOUND && !library__has_all_symbols(contents->library) ? LOOKUP_ABSENT : lookup;
}

size_t library_cache__bytes(const struct library_cache *libraries)
{
    return libraries->budget.taken;
}

static struct contents *largest_loaded(const struct library_cache *libraries)
{
    struct contents *contents, *largest = NULL;
    DL_FOREACH(libraries->all, contents)
    {
        if (contents->library && (!largest || library__bytes(contents->library) > library__bytes(largest->library)))
            largest = contents;
    }
    return largest;
}

void library_cache__limit(struct library_cache *libraries, size_t bytes)
{
    bytes = MIN(bytes, MAX_TABLE_BYTES);
    libraries->budget.withheld = MAX_TABLE_BYTES - bytes;
    if (libraries->budget.taken <= bytes + bytes / 4)
        return;
    for (struct contents *largest; libraries->budget.taken > bytes * 3 / 4 && (largest = largest_loaded(libraries));) {
        unload(largest);
        largest->loaded_ns = 0;
    }
}

const char *library_cache__lacking_tables(const struct library_cache *libraries)
{
    const struct contents *contents;
    DL_FOREACH(libraries->all, contents)
    {
        if (lacks_tables(contents))
            return contents->file->path;
    }
    return NULL;
}

void library_cache__forget(struct library_cache *libraries, const struct target_view *target)
{
    free_account(map__remove(&libraries->accounts, (uintptr_t)target));
}
