#include "symbols/library_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/array.h"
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
    struct map processes; // struct target_view * -> struct per_process
    struct mem_budget budget;
    ARRAY(struct cache_entry *) all;
};

// Per-process state.
struct per_process {
    struct perf_map *perf_map; // or NULL
    // A token bucket, since a hostile target could force an expensive cache miss in every frame.
    struct time_budget time_budget;
    unsigned loads;
};

// The cache's entry for one file. The mapped_file owns it, through its `contents` pointer.
struct cache_entry {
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
    const struct target_view *requester; // who asked for the load; only a map key, as it may be freed

    // The worker owns these fields during a load.
    int root;
    struct library *fresh;
};

static struct per_process *per_process_of(struct library_cache *libraries, const struct target_view *target)
{
    struct per_process *per_process = map__get(&libraries->processes, (uintptr_t)target);
    if (!per_process)
        map__put(&libraries->processes, (uintptr_t)target, per_process = mem_new(struct per_process));
    return per_process;
}

static bool lacks_tables(const struct cache_entry *entry)
{
    return entry->library && library__lacks_tables(entry->library);
}

static void unload(struct cache_entry *entry)
{
    if (entry->library)
        mem_budget__release(&entry->libraries->budget, library__bytes(entry->library));
    library__unref(entry->library);
    entry->library = NULL;
}

static void free_contents(void *argument)
{
    struct cache_entry *entry = argument;
    unload(entry);
    size_t index = 0;
    while (entry->libraries->all.items[index] != entry)
        index++;
    array__swap_remove(&entry->libraries->all, index);
    rule_pool__free(&entry->rules);
    stalls__free(entry->stalls);
    free(entry);
}

static void load(void *argument)
{
    struct cache_entry *entry = argument;
    entry->fresh = library__load(entry->file->fd, entry->file->path, entry->root, &entry->libraries->budget);
}

static void finish_load(void *argument)
{
    struct cache_entry *entry = argument;
    struct library_cache *libraries = entry->libraries;
    struct mapped_file *file = entry->file;
    file_close(&entry->root);
    entry->loading = false;
    struct per_process *per_process = map__get(&libraries->processes, (uintptr_t)entry->requester);
    if (per_process && per_process->loads)
        per_process->loads--;
    library__unref(entry->exports);
    entry->exports = NULL;
    entry->loaded_ns = clock_now_ns();
    size_t bytes = entry->fresh ? library__bytes(entry->fresh) : 0;
    log_debug("%s: %s", file->path, bytes ? format_size(bytes).text : "not an ELF file for this CPU");
    entry->library = entry->fresh;
    entry->room_left = mem_budget__left(&libraries->budget);
    if (file != &libraries->vdso)
        mapped_file__unref(file);
}

static void start_loading(struct cache_entry *entry, const struct target_view *target)
{
    unload(entry);
    struct per_process *per_process = per_process_of(entry->libraries, target);
    if (per_process->loads >= MAX_LOADS)
        return;
    entry->requester = target;
    entry->root = fcntl(target->root, F_DUPFD_CLOEXEC, 0);
    entry->loading = workers__submit(entry->libraries->loaders, load, finish_load, entry);
    per_process->loads += entry->loading;
    if (!entry->loading)
        file_close(&entry->root);
    else if (entry->file != &entry->libraries->vdso)
        mapped_file__ref(entry->file);
}

// Finds or creates the file's entry, and starts a load if the file is new, has changed, or might now fit the budget.
static enum lookup get_entry(struct library_cache *libraries, const struct target_view *target,
                             struct mapped_file *file, struct cache_entry **found)
{
    if (file->fd < 0)
        return file->is_deferred ? LOOKUP_LOADING : LOOKUP_ABSENT;
    if (!file->contents) {
        const struct cache_entry empty = { .libraries = libraries, .file = file, .stalls = stalls__new() };
        file->contents = mem_copy(&empty, sizeof(empty));
        file->free_contents = free_contents;
        array__push(&libraries->all, file->contents);
    }
    struct cache_entry *entry = *found = file->contents;
    if (entry->loading)
        return LOOKUP_LOADING;

    struct file_version version = file_version_of(file->fd);
    bool may_fit_now = lacks_tables(entry) && mem_budget__left(&libraries->budget) > 2 * entry->room_left + MIB;
    bool has_changed = memcmp(&version, &entry->version, sizeof(version)) != 0 ||
                       (entry->library && library__debug_file_has_changed(entry->library));
    if (entry->loaded_ns && !may_fit_now && !has_changed)
        return entry->library ? LOOKUP_FOUND : LOOKUP_ABSENT;
    if (!entry->loaded_ns || clock_now_ns() - entry->loaded_ns >= RELOAD_INTERVAL_NS) {
        entry->version = version;
        entry->loaded_ns = 0;
        start_loading(entry, target);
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
                          const struct mapping *mapping, struct cache_entry **entry, uint64_t *bias)
{
    struct mapped_file *file = file_of(libraries, mapping);
    enum lookup lookup = file ? get_entry(libraries, target, file, entry) : LOOKUP_ABSENT;
    if (lookup != LOOKUP_FOUND)
        return lookup;
    return library__bias((*entry)->library, mapping->start, mapping->end - mapping->start, mapping->offset, bias)
               ? LOOKUP_FOUND
               : LOOKUP_ABSENT;
}

static void free_per_process(struct per_process *per_process)
{
    if (per_process)
        perf_map__free(per_process->perf_map);
    free(per_process);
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
    map__each (slot, &libraries->processes)
        free_per_process(slot->value);
    map__free(&libraries->processes);
    library_calls__free(libraries->calls);
    if (libraries->vdso.contents)
        free_contents(libraries->vdso.contents);
    file_close(&libraries->vdso.fd);
    array__free(&libraries->all);
    free(libraries);
}

// `address` is an ELF virtual address if the file could be read, and otherwise a file offset, which only the name
// keeps.
static const struct frame *unnamed_frame(struct library_cache *libraries, const struct type *library, uint64_t address,
                                         bool is_virtual)
{
    char name[NAME_MAX + 32];
    snprintf(name, sizeof(name), "%.*s+0x%" PRIx64, NAME_MAX, library->name->text, address);
    return dictionary__library_frame(libraries->dict, library, name, is_virtual ? address : 0, FRAME_NATIVE);
}

static enum lookup generated_pc(struct library_cache *libraries, struct per_process *per_process,
                                const struct target_view *target, uint64_t address, struct native_pc *native)
{
    if (!per_process->perf_map)
        per_process->perf_map = perf_map__new(libraries->loaders, &libraries->budget);
    struct perf_map *map = per_process->perf_map;

    struct span span;
    const char *name = perf_map__find(map, target, address, &span);
    *native = (struct native_pc){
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
static bool may_predate(const struct cache_entry *entry, const struct target_view *target,
                        const struct mapping *mapping, uint64_t now_ns)
{
    uint64_t written_ns = entry->version.written_ns - clock_epoch_offset_ns();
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
                                     const struct mapping *mapping, uint64_t address, struct native_pc *native)
{
    struct per_process *per_process = per_process_of(libraries, target);
    const struct mapped_file *file = file_of(libraries, mapping);
    if (!file)
        return generated_pc(libraries, per_process, target, address, native);

    struct dictionary *dict = libraries->dict;
    const struct symbol *file_name = dictionary__text(dict, text_base_name(file->path));
    struct cache_entry *entry = NULL;
    uint64_t bias = 0;
    uint64_t start_ns = clock_now_ns();
    bool has_time = time_budget__is_left(&per_process->time_budget, start_ns);
    enum lookup lookup = has_time ? locate(libraries, target, mapping, &entry, &bias) : LOOKUP_LOADING;
    struct code_info info;
    bool ends_system_call = false, is_usable = lookup == LOOKUP_FOUND && !may_predate(entry, target, mapping, start_ns);
    if (is_usable && !library_calls__lookup_pc(libraries->calls, entry->stalls, entry->library, address - bias, &info,
                                               &ends_system_call))
        lookup = LOOKUP_LOADING;
    if (lookup != LOOKUP_FOUND || !is_usable) {
        // Some JITs generate code into a file that they map twice, for W^X, so try the perf map.
        bool may_be_generated = lookup == LOOKUP_ABSENT && file->fd >= 0;
        if (may_be_generated &&
            (lookup = generated_pc(libraries, per_process, target, address, native)) == LOOKUP_FOUND)
            return lookup;
        *native = (struct native_pc){
            .frame = unnamed_frame(libraries, dictionary__library(dict, file_name, NULL),
                                   address - mapping->start + mapping->offset, false),
            .cacheable = file->fd < 0 && !file->is_deferred,
        };
        return lookup == LOOKUP_LOADING ? LOOKUP_LOADING : LOOKUP_FOUND;
    }

    time_budget__charge(&per_process->time_budget, start_ns);
    if (file == &libraries->vdso && !info.name[0])
        name_vdso_body(entry->library, &info);
    *native = (struct native_pc){
        .rule = info.has_rule ? rule_pool__intern(&entry->rules, &info.builder) : NULL,
        .function = info.function ? info.function + bias : 0,
        .ends_system_call = ends_system_call,
        .rule_not_loaded = library__lacks_unwinding(entry->library),
        .cacheable = true,
    };
    const struct type *library =
        dictionary__library(dict, file_name, dictionary__text_if_any(dict, library__build_id(entry->library)));
    if (info.name[0])
        native->frame = dictionary__library_frame(dict, library, info.name, info.function,
                                                  info.was_mangled ? FRAME_CPP : FRAME_NATIVE);
    else
        native->frame = unnamed_frame(libraries, library, (native->function ? native->function : address) - bias, true);
    return LOOKUP_FOUND;
}

void library_cache__preload(struct library_cache *libraries, const struct target_view *target,
                            const struct mapping *mapping)
{
    struct cache_entry *entry;
    uint64_t bias;
    locate(libraries, target, mapping, &entry, &bias);
}

enum lookup library_cache__export(struct library_cache *libraries, const struct target_view *target,
                                  const struct mapping *mapping, const char *name, uint64_t *address)
{
    struct mapped_file *file = file_of(libraries, mapping);
    struct cache_entry *entry = NULL;
    enum lookup lookup = file ? get_entry(libraries, target, file, &entry) : LOOKUP_ABSENT;
    if (!entry || lookup == LOOKUP_ABSENT)
        return lookup;
    // A short-lived JVM's VMStructs must be read before it exits, so load the exports now, however busy the loaders
    // are.
    if (entry->loading && !entry->exports)
        entry->exports = library_calls__load_exports(libraries->calls, entry->stalls, file->fd);
    struct library *library = lookup == LOOKUP_FOUND ? entry->library : entry->exports;
    if (!library || !library_calls__export(libraries->calls, entry->stalls, library, name, address) ||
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
    struct cache_entry *entry = NULL;
    uint64_t bias;
    enum lookup lookup = locate(libraries, target, mapping, &entry, &bias);
    return lookup == LOOKUP_FOUND && !library__has_all_symbols(entry->library) ? LOOKUP_ABSENT : lookup;
}

size_t library_cache__bytes(const struct library_cache *libraries)
{
    return libraries->budget.taken;
}

static struct cache_entry *largest_loaded(const struct library_cache *libraries)
{
    struct cache_entry *largest = NULL;
    array__each (item, &libraries->all) {
        struct cache_entry *entry = *item;
        if (entry->library && (!largest || library__bytes(entry->library) > library__bytes(largest->library)))
            largest = entry;
    }
    return largest;
}

void library_cache__limit(struct library_cache *libraries, size_t bytes)
{
    bytes = MIN(bytes, MAX_TABLE_BYTES);
    libraries->budget.withheld = MAX_TABLE_BYTES - bytes;
    if (libraries->budget.taken <= bytes + bytes / 4)
        return;
    for (struct cache_entry *largest;
         libraries->budget.taken > bytes * 3 / 4 && (largest = largest_loaded(libraries));) {
        unload(largest);
        largest->loaded_ns = 0;
    }
}

const char *library_cache__lacking_tables(const struct library_cache *libraries)
{
    array__each (item, &libraries->all) {
        const struct cache_entry *entry = *item;
        if (lacks_tables(entry))
            return entry->file->path;
    }
    return NULL;
}

void library_cache__forget(struct library_cache *libraries, const struct target_view *target)
{
    free_per_process(map__remove(&libraries->processes, (uintptr_t)target));
}
