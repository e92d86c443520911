#include "unwind/unwinder.h"

#include "base/clock.h"
#include "hotspot/identify.h"
#include "symbols/kernel_symbols.h"
#include "unwind/walk.h"

#define WALKS_PER_TRIM 4000
#define TRIM_WITHIN_NS (300 * SECOND)

struct unwind_shared {
    struct dictionary *dict;
    struct unwind_options options;
    struct library_cache *libraries;
    struct kernel_symbols *kernel;
    struct remote_mem *remote, *heap_remote;
    struct symexec *symexec;
    struct pc_info_builder builder;
    const struct frame **frames;
};

struct unwinder {
    struct unwind_shared *shared;
    struct process_sink *sink; // NULL in a reader
    struct pc_cache cache;
    enum jvm_status state;
    uint64_t changes_seen; // the address space's change count plus 1, so that 0 means never
    uint64_t changed_ns, identified_ns;
    struct vmstructs structs;
    bool has_libraries, has_warned_of_heap;
    uint64_t failed_reads_seen;
    uint64_t trimmed_ns, walks_since_trim;
};

struct unwind_shared *unwind_shared__new(struct dictionary *dict, struct workers *loaders,
                                         struct unwind_options options)
{
    struct unwind_shared *shared = mem_new(struct unwind_shared);
    *shared = (struct unwind_shared){
        .dict = dict,
        .options = options,
        .libraries = library_cache__new(dict, loaders),
        .kernel = options.no_kernel ? NULL : kernel_symbols__new(dict, loaders, options.kernel_namer),
        .remote = remote_mem__new(),
        .heap_remote = remote_mem__new(),
        .symexec = symexec__new(),
        // The 2 extra slots are for a marker frame and for the frame that names the process.
        .frames = (const struct frame **)mem_zeroed(MAX_KERNEL_FRAMES + options.max_frames + THREAD_START_FRAMES + 2,
                                                    sizeof(struct frame *)),
    };
    return shared;
}

void unwind_shared__free(struct unwind_shared *shared)
{
    if (!shared)
        return;
    library_cache__free(shared->libraries);
    kernel_symbols__free(shared->kernel);
    remote_mem__free(shared->remote);
    remote_mem__free(shared->heap_remote);
    symexec__free(shared->symexec);
    array__free(&shared->builder.frames);
    free((void *)shared->frames);
    free(shared);
}

struct library_cache *unwind_shared__library_cache(const struct unwind_shared *shared)
{
    return shared->libraries;
}

struct unwinder *unwinder__new(struct unwind_shared *shared, const struct target_view *target,
                               struct process_sink *sink)
{
    struct unwinder *unwinder = mem_new(struct unwinder);
    unwinder->shared = shared;
    unwinder->sink = sink;
    unwinder->trimmed_ns = clock_now_ns();
    unwinder->cache.sources = (struct pc_sources){
        .target = target,
        .libraries = shared->libraries,
        .dict = shared->dict,
        .remote = shared->remote,
        .symexec = shared->symexec,
        .builder = &shared->builder,
    };
    return unwinder;
}

struct unwinder *unwinder__new_reader(struct unwind_shared *shared, const struct target_view *target)
{
    struct unwinder *unwinder = unwinder__new(shared, target, NULL);
    unwinder->has_libraries = true; // it needs none but libjvm
    return unwinder;
}

void unwinder__free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    pc_cache__free(&unwinder->cache);
    jvm__free(unwinder->cache.sources.jvm);
    vmstructs__free(&unwinder->structs);
    library_cache__forget(unwinder->shared->libraries, unwinder->cache.sources.target);
    free(unwinder);
}

// A read that the watchdog abandoned looks like a read of unmapped memory, so anything cached about the JVM may be
// wrong after one. This drops all of it; the JVM is identified again, and its samples wait until then. Returns whether
// it did.
static bool forget_jvm_if_stalled(struct unwinder *unwinder)
{
    struct pc_sources *sources = &unwinder->cache.sources;
    uint64_t failed_reads = stalls__failures(sources->target->memory_stalls);
    bool has_failed = failed_reads != unwinder->failed_reads_seen;
    unwinder->failed_reads_seen = failed_reads;
    if (!has_failed || unwinder->state == JVM_ABSENT || sources->is_unsupported_jvm)
        return false;
    pc_cache__free(&unwinder->cache);
    jvm__free(sources->jvm);
    sources->jvm = NULL;
    vmstructs__free(&unwinder->structs);
    unwinder->state = JVM_LOADING;
    sources->jvm_pending = true;
    return true;
}

static void report_diagnosis(const struct unwinder *unwinder, const struct jvm_diagnosis *diagnosis)
{
    if (diagnosis->version[0]) {
        process_sink__set(unwinder->sink, "jvm", diagnosis->version);
        process_sink__set(unwinder->sink, "DebugNonSafepoints", diagnosis->debug_non_safepoints ? "true" : "false");
    }
    if (diagnosis->state == JVM_UNREADABLE && !unwinder->shared->options.skip_java)
        process_sink__open_gap(
            unwinder->sink, "Java frames", AFFECTS_BPF_EVENTS,
            "%s; its stacks have native and kernel frames only. For Java frames, try --java-stacks=agent",
            diagnosis->obstacle);
    if (diagnosis->state == JVM_READABLE && diagnosis->limitations[0] && !unwinder->shared->options.skip_java)
        process_sink__open_gap(unwinder->sink, "Java frames", AFFECTS_BPF_EVENTS, "%s. A newer weft may know this JDK",
                               diagnosis->limitations);
}

static void identify_jvm(struct unwinder *unwinder)
{
    struct unwind_shared *shared = unwinder->shared;
    struct pc_sources *sources = &unwinder->cache.sources;
    const struct target_view *target = sources->target;
    struct vm vm = {
        .dict = shared->dict, .remote = shared->remote, .heap_remote = shared->heap_remote, .symexec = shared->symexec
    };
    struct jvm_diagnosis diagnosis;
    jvm_identify(shared->libraries, target, shared->remote, &unwinder->structs, &vm.offsets, &diagnosis);
    unwinder->state = diagnosis.state;
    if (forget_jvm_if_stalled(unwinder))
        return;

    // A JVM that is still starting has run no Java code, unless it ran and exited before weft could read it.
    sources->jvm_pending = diagnosis.state == JVM_LOADING || (diagnosis.state == JVM_STARTING && target->ended_ns);
    if (diagnosis.state != JVM_READABLE && diagnosis.state != JVM_UNREADABLE)
        return;

    if (unwinder->sink)
        report_diagnosis(unwinder, &diagnosis);
    vm.debug_non_safepoints = diagnosis.debug_non_safepoints;
    sources->is_unsupported_jvm = diagnosis.state == JVM_UNREADABLE || (shared->options.skip_java && unwinder->sink);
    // Drop the cached pages, which may have been read before the JVM was initialized.
    remote_mem__begin(shared->remote, &target->memory);
    if (!sources->is_unsupported_jvm)
        sources->jvm = jvm__new(vm, &target->memory, &unwinder->structs);
    vmstructs__free(&unwinder->structs);
    pc_cache__forget_native(&unwinder->cache);
}

static bool is_time_to_identify(struct unwinder *unwinder)
{
    if (unwinder->state == JVM_READABLE || unwinder->state == JVM_UNREADABLE)
        return false;
    uint64_t now_ns = clock_now_ns(), changes = address_space__changes(unwinder->cache.sources.target->space) + 1;
    bool changed = changes != unwinder->changes_seen;
    if (changed)
        unwinder->changed_ns = now_ns;
    unwinder->changes_seen = changes;
    // A program may load libjvm and never start it, so retries back off while the process maps nothing new.
    bool due =
        unwinder->state == JVM_STARTING && now_ns - unwinder->identified_ns >= (now_ns - unwinder->changed_ns) / 32;
    if (!changed && !due && unwinder->state != JVM_LOADING)
        return false;
    unwinder->identified_ns = now_ns;
    return true;
}

// While a sample waits for a library to load, the classes on its stack may be unloaded. So the libraries that nearly
// every sample needs are loaded in advance. Returns true once they all are.
static bool load_common_libraries(struct unwinder *unwinder)
{
    const struct target_view *target = unwinder->cache.sources.target;
    size_t count;
    const struct mapping *mappings = address_space__mappings(target->space, &count);
    bool loaded = !kernel_symbols__loading(unwinder->shared->kernel);
    for (const struct mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        struct native_pc native;
        if (mapping->kind == MAPPING_VDSO || mapping__starts_threads(mapping))
            loaded &= library_cache__lookup_pc(unwinder->shared->libraries, target, mapping, mapping->start, &native) !=
                      LOOKUP_LOADING;
    }
    return loaded;
}

bool unwinder__prepare(struct unwinder *unwinder)
{
    const struct pc_sources *sources = &unwinder->cache.sources;
    remote_mem__begin(sources->remote, &sources->target->memory);
    forget_jvm_if_stalled(unwinder);
    if (is_time_to_identify(unwinder))
        identify_jvm(unwinder);
    if (unwinder->state != JVM_ABSENT && !unwinder->has_libraries)
        unwinder->has_libraries = load_common_libraries(unwinder);
    if (!sources->jvm)
        return unwinder->state == JVM_ABSENT || sources->is_unsupported_jvm;
    bool has_started = jvm__start(sources->jvm);
    if (sources->jvm->heap_obstacle && unwinder->sink && !unwinder->has_warned_of_heap) {
        unwinder->has_warned_of_heap = true;
        process_sink__open_gap(
            unwinder->sink, "Java objects", AFFECTS_BPF_EVENTS,
            "its Java objects cannot be read, because %s. Its stacks are kept, but threads have the "
            "kernel's short names, and virtual threads are not followed. A newer weft may know this JDK",
            sources->jvm->heap_obstacle);
    }
    return has_started && unwinder->has_libraries;
}

static void walk_one(struct unwinder *unwinder, struct walk *walk)
{
    struct unwind_shared *shared = unwinder->shared;
    const struct snapshot *snapshot = walk->snapshot;
    const struct frame **frames = shared->frames;
    walk->stack = NULL;
    walk->stack_end = 0;
    bool kernel_pending = snapshot->kernel_depth && !walk->last_chance && kernel_symbols__loading(shared->kernel);
    size_t depth =
        kernel_pending || !snapshot->kernel_depth ? 0 : kernel_symbols__symbolize(shared->kernel, snapshot, frames);
    // Symbolizing may have found the kernel's symbols out of date and started a reload.
    kernel_pending |= depth && !walk->last_chance && kernel_symbols__loading(shared->kernel);
    if (snapshot->flags & SNAPSHOT_IN_EXEC) {
        frames[depth++] = dictionary__marker(shared->dict, MARKER_BROKEN("between programs"));
        walk->outcome = WALK_INCOMPLETE;
    } else if (snapshot->flags & SNAPSHOT_USER) {
        size_t kernel_depth = depth;
        depth += walk_user_stack(&unwinder->cache, walk, frames + depth, shared->options.max_frames);
        walk->locking_frame += walk->locking_frame ? kernel_depth : 0;
    } else if (depth == 0) {
        frames[depth++] = dictionary__marker(shared->dict, MARKER_BROKEN("no stack"));
        walk->outcome = WALK_INCOMPLETE;
    } else {
        walk->outcome = WALK_WHOLE;
    }
    if (kernel_pending)
        walk->outcome = WALK_PENDING;
    if (walk->outcome != WALK_PENDING)
        walk->stack = process_sink__stack(unwinder->sink ?: walk->sink, frames, depth);
}

// Whether to read the JVM's epoch counters now: a sample came without them, or the newest sample shows that classes
// were unloaded since the last read.
static bool needs_counters(const struct epochs *epochs, const struct walk *walks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if ((walks[i].snapshot->flags & (SNAPSHOT_USER | SNAPSHOT_JVM_STATE)) == SNAPSHOT_USER)
            return true;
    }
    return epochs__of_sample(epochs, walks[count - 1].snapshot).class_epoch != epochs->latest.class_epoch;
}

static bool are_stack_copies(const struct walk *walks, size_t count)
{
    return count && walks->snapshot->flags & SNAPSHOT_AT_ANCHOR;
}

static void walk_all(struct unwinder *unwinder, struct walk *walks, size_t count)
{
    pc_cache__begin(&unwinder->cache);
    struct jvm *jvm = unwinder->cache.sources.jvm;
    // Each sample adds to the token bucket several times what a normal sample costs, so that a JVM on hundreds of CPUs
    // does not run out. The agent's samples add nothing, since the target chooses their number.
    if (jvm && !are_stack_copies(walks, count))
        time_budget__grant(&jvm->vm.time_budget, count * 100 * MICROSECOND);
    if (jvm && count && needs_counters(&jvm->vm.epochs, walks, count))
        epochs__now(&jvm->vm.epochs);
    do {
        for (size_t i = 0; i < count; i++)
            walk_one(unwinder, &walks[i]);
    } while (!pc_cache__end(&unwinder->cache));
}

void unwinder__walk(struct unwinder *unwinder, struct walk *walks, size_t count)
{
    unwinder__prepare(unwinder);
    // Allocation samples say nothing of which entries other samples still need.
    if (!are_stack_copies(walks, count))
        unwinder->walks_since_trim += count;
    walk_all(unwinder, walks, count);
    if (forget_jvm_if_stalled(unwinder))
        walk_all(unwinder, walks, count);
}

const struct jvm_offsets *unwinder__jvm_offsets(const struct unwinder *unwinder)
{
    const struct jvm *jvm = unwinder->cache.sources.jvm;
    return jvm && jvm->vm.epochs.started ? &jvm->jvm_offsets : NULL;
}

struct jvm *unwinder__jvm(const struct unwinder *unwinder)
{
    struct jvm *jvm = unwinder->cache.sources.jvm;
    return jvm && jvm->vm.epochs.started ? jvm : NULL;
}

bool unwinder__is_unsupported_jvm(const struct unwinder *unwinder)
{
    return unwinder->cache.sources.is_unsupported_jvm;
}

uint64_t unwinder__new_code_ns(const struct unwinder *unwinder)
{
    return unwinder->cache.new_code_ns;
}

uint64_t unwinder__unloading_ns(const struct unwinder *unwinder)
{
    const struct jvm *jvm = unwinder->cache.sources.jvm;
    if (!jvm)
        return 0;
    return jvm->vm.epochs.addresses[COUNTER_UNLOADED] ? jvm->vm.epochs.churn_ns : clock_now_ns();
}

bool unwinder__needs_fast_poll(const struct unwinder *unwinder)
{
    const struct jvm *jvm = unwinder->cache.sources.jvm;
    return jvm && epochs__is_unloading(&jvm->vm.epochs);
}

void unwinder__trim(struct unwinder *unwinder, bool memory_is_short)
{
    // At a low sampling rate, one chunk has too few samples to show which entries are in use, and the cache stays
    // small.
    uint64_t now_ns = clock_now_ns();
    if (!memory_is_short && unwinder->walks_since_trim < WALKS_PER_TRIM &&
        now_ns - unwinder->trimmed_ns < TRIM_WITHIN_NS)
        return;
    unwinder->trimmed_ns = now_ns;
    unwinder->walks_since_trim = 0;
    pc_cache__trim(&unwinder->cache);
}
