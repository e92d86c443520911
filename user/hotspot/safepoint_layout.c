#include "hotspot/safepoint_layout.h"

#include <sys/param.h>

#include "base/units.h"
#include "hotspot/perf_data.h"
#include "hotspot/vm_operations.h"

#define MAX_VARIABLE_BYTES (2 * MIB)
#define VARIABLES_PAST_LAST (256 * KIB) // libjvm's variables go on past the last one that VMStructs lists
#define PAGE 4096
#define PAGE_WORDS (PAGE / WORD)
#define MAX_POINTERS 32768
#define LOG_OBJECT_BYTES 512
#define MAX_LOG_STRIDE 1024

struct search {
    struct safepoint_layout *layout;
    const struct vm_offsets *offsets;
    struct remote_mem *remote;
    const struct memory *memory;
    uint64_t libjvm_start;
    size_t pointers; // how many have been followed
    bool has_operations_log;
};

static bool is_in_libjvm(const struct search *search, uint64_t address)
{
    return address >= search->libjvm_start && address <= search->offsets->last_static;
}

static bool is_text(const struct search *search, uint64_t address, const char *wanted)
{
    char text[32];
    return strcmp(remote_mem__string(search->remote, address, text, sizeof(text)), wanted) == 0;
}

static void try_as_vm_thread(const struct search *search, uint64_t object)
{
    const struct vm_offsets *offsets = search->offsets;
    struct remote_mem *remote = search->remote;
    if (is_text(search, remote_mem__word(remote, object + offsets->named_thread_name), "VM Thread"))
        search->layout->offsets.vm_thread =
            remote_mem__int(remote, remote_mem__word(remote, object + offsets->thread_os) + offsets->os_thread_id);
}

// The text of an entry is a FormatBuffer: a pointer to its characters, and then those. So it is found by a word that
// points just past itself. Returns the offset of the next such text from `from` on, or 0.
static uint32_t find_text(const struct search *search, uint64_t entries, uint32_t from)
{
    for (uint32_t at = from; at < from + MAX_LOG_STRIDE; at += WORD) {
        if (remote_mem__word(search->remote, entries + at) == entries + at + WORD)
            return at + WORD;
    }
    return 0;
}

// An EventLogBase has a mutex of unknown size, its name, on newer JDKs a short name, and then this.
struct log_fields {
    int32_t length, index, count;
    uint64_t entries;
};

static bool take_log(const struct search *search, uint64_t after_name)
{
    uint64_t address = after_name + (is_in_libjvm(search, remote_mem__word(search->remote, after_name)) ? WORD : 0);
    struct log_fields log;
    if (!remote_mem__read(search->remote, address, &log, sizeof(log)) || log.length < LOG_ENTRIES || log.index < 0 ||
        log.index > log.length)
        return false;
    uint32_t text = find_text(search, log.entries, 0), next_text = find_text(search, log.entries, text);
    if (!text || text > LOG_ENTRY_BYTES / 2 || next_text < text + LOG_ENTRY_BYTES)
        return false;

    struct safepoint_offsets *found = &search->layout->offsets;
    found->log_index = address + offsetof(struct log_fields, index);
    found->log_entries = log.entries;
    found->log_length = log.length;
    found->log_stride = next_text - text;
    search->layout->log_text = text;
    return true;
}

// Newer JDKs have a log for VM operations alone. Older ones write them to the general log, which all have.
static void try_as_log(struct search *search, uint64_t object)
{
    for (uint64_t field = object + WORD; field < object + LOG_OBJECT_BYTES; field += WORD) {
        uint64_t name = remote_mem__word(search->remote, field);
        if (!is_in_libjvm(search, name))
            continue;
        if (is_text(search, name, "VM Operations"))
            search->has_operations_log = take_log(search, field + WORD);
        else if (is_text(search, name, "Events"))
            take_log(search, field + WORD);
        else
            continue;
        return;
    }
}

// Looks at the objects that one page of variables points to. Most are of no interest, and lie on as many pages as there
// are objects, so a first read takes one word of each: both kinds of object have a vtable.
static void search_page(struct search *search, uint64_t page)
{
    uint64_t words[PAGE_WORDS], vtables[PAGE_WORDS];
    struct memory_range objects[PAGE_WORDS];
    size_t count = 0;
    if (!memory__read(search->memory, page, words, sizeof(words)))
        return;
    for (size_t i = 0; i < PAGE_WORDS; i++) {
        if (words[i] >= MIB && words[i] < VMSTRUCTS_VALUE_LIMIT && words[i] % WORD == 0 &&
            !is_in_libjvm(search, words[i])) {
            objects[count] = (struct memory_range){ words[i], &vtables[count], WORD, false };
            count++;
        }
    }
    search->memory->read(search->memory->context, objects, count);
    search->pointers += count;
    for (size_t i = 0; i < count; i++) {
        if (!objects[i].ok || !is_in_libjvm(search, vtables[i]))
            continue;
        if (!search->has_operations_log)
            try_as_log(search, objects[i].address);
        if (!search->layout->offsets.vm_thread)
            try_as_vm_thread(search, objects[i].address);
    }
}

// Both pointers are in .bss, at the end of libjvm, so the search goes backwards from the last variable that VMStructs
// lists.
static void follow_pointers(struct search *search)
{
    uint64_t last = search->offsets->last_static / PAGE * PAGE;
    bool has_one_log = search->offsets->release < JDK_SAFEPOINT_TRACING;
    for (uint64_t back = 0; back < MAX_VARIABLE_BYTES && search->pointers < MAX_POINTERS; back += PAGE) {
        search_page(search, last - back);
        if (has_one_log ? search->layout->log_text : search->has_operations_log)
            break;
    }
    for (uint64_t on = PAGE; on < VARIABLES_PAST_LAST && !search->layout->offsets.vm_thread; on += PAGE)
        search_page(search, last + on);
}

static void find_threads(struct safepoint_offsets *found, const struct vm_offsets *offsets)
{
    found->thread_count = MAX(offsets->static_thread_count, 0);
    if (!vm_offsets__has(offsets, FEATURE_THREADS) || offsets->thread_state < 0)
        return;
    found->thread_list = offsets->static_threads;
    found->thread_array = offsets->has_thread_array ? offsets->thread_list_threads : 0;
    found->thread_next = offsets->has_thread_array ? 0 : offsets->thread_next;
    found->thread_state = offsets->thread_state;
}

const char *safepoint_layout__find(struct safepoint_layout *layout, const struct vm_offsets *offsets,
                                   const struct memory *memory, uint64_t libjvm_start, struct remote_mem *remote)
{
    static const char *const counters[SAFEPOINT_COUNTERS] = {
        [SAFEPOINTS_BEGUN] = "sun.rt.safepoints",
        [SAFEPOINT_SYNC_TIME] = "sun.rt.safepointSyncTime",
        [SAFEPOINT_TIME] = "sun.rt.safepointTime",
        [SAFEPOINT_APP_TIME] = "sun.rt.applicationTime",
    };
    *layout = (struct safepoint_layout){ .is_old = offsets->release < JDK_SAFEPOINT_TRACING };
    struct safepoint_offsets *found = &layout->offsets;
    for (int i = 0; i < SAFEPOINT_COUNTERS; i++) {
        if (!(found->counters[i] = perf_data__find(offsets, remote, counters[i])))
            return "the JVM keeps no counters of them; start it with -XX:+PerfDisableSharedMem in place of "
                   "-XX:-UsePerfData";
    }
    layout->started_ms = remote_mem__word(remote, perf_data__find(offsets, remote, "sun.rt.createVmBeginTime"));
    found->gc_cause = perf_data__find(offsets, remote, "sun.gc.cause");
    found->last_gc_cause = perf_data__find(offsets, remote, "sun.gc.lastCause");
    if (vm_offsets__has(offsets, FEATURE_GC_COUNT))
        found->gc_count = remote_mem__word(remote, offsets->static_java_heap) + offsets->java_heap_gc_count;
    found->has_safepoint_lock = layout->is_old;
    find_threads(found, offsets);

    if (offsets->named_thread_name >= 0 && offsets->thread_os >= 0 && offsets->os_thread_id >= 0)
        follow_pointers(&(struct search){
            .layout = layout, .offsets = offsets, .remote = remote, .memory = memory, .libjvm_start = libjvm_start });
    return found->vm_thread ? NULL : "weft cannot find the JVM's VM thread. A newer weft may know this JDK";
}

void safepoint_layout__read_state(const struct safepoint_layout *layout, struct remote_mem *remote,
                                  struct safepoint_watch *watch)
{
    const struct safepoint_offsets *offsets = &layout->offsets;
    for (int i = 0; i < SAFEPOINT_COUNTERS; i++)
        watch->before[i] = remote_mem__word(remote, offsets->counters[i]);
    watch->gc_count_before = remote_mem__int(remote, offsets->gc_count);
    if (!layout->log_text)
        return;
    uint32_t index = remote_mem__int(remote, offsets->log_index), length = offsets->log_length;
    struct safepoint_record now = { .phase = PHASE_SYNCHRONIZING };
    for (uint32_t i = 0; i < LOG_ENTRIES; i++) {
        uint64_t entry = offsets->log_entries + (uint64_t)((index + length - 1 - i) % length) * offsets->log_stride;
        remote_mem__read(remote, entry, now.log[i], LOG_ENTRY_BYTES);
    }
    if (operation_log__read(&(struct operation_log){ .text_offset = layout->log_text }, &now, 0).name[0])
        watch->earlier_log_index = 1 + (uint64_t)index;
}
