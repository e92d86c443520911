#include "unwind/unwinder.h"

#include "base/clock.h"
#include "hotspot/identify.h"
#include "native/kernel_symbols.h"
#include "unwind/walk.h"

#define WALKS_PER_TRIM 4000
#define TRIM_WITHIN_NS (300 * SECOND)

struct unwind_shared {
    struct profile *profile;
    struct unwind_options options;
    struct libraries *libraries;
    struct kernel_symbols *kernel;
    struct pages *pages;
    struct flow *flow;
    struct site_draft draft;
    const struct frame **frames;
};

struct unwinder {
    struct unwind_shared *shared;
    struct feed *feed;
    struct sites sites;
    enum jvm_state state;
    uint64_t changes_seen; // of the address space, plus 1
    uint64_t changed_ns, identified_ns;
    struct vmstructs structs;
    bool has_libraries;
    uint64_t failed_reads_seen;
    uint64_t trimmed_ns, walks_since_trim;
};

struct unwind_shared *unwind_shared__new(struct profile *profile, struct workers *loaders,
                                         struct unwind_options options)
{
    struct unwind_shared *shared = mem_new(struct unwind_shared);
    *shared = (struct unwind_shared){
        .profile = profile,
        .options = options,
        .libraries = libraries__new(profile, loaders),
        .kernel = kernel_symbols__new(profile, loaders),
        .pages = pages__new(),
        .flow = flow__new(),
        // With room for a marker and for the frame that names the process.
        .frames = (const struct frame **)mem_zeroed(KERNEL_FRAMES_MOST + options.most_frames + THREAD_START_FRAMES + 2,
                                                    sizeof(struct frame *)),
    };
    return shared;
}

void unwind_shared__free(struct unwind_shared *shared)
{
    if (!shared)
        return;
    libraries__free(shared->libraries);
    kernel_symbols__free(shared->kernel);
    pages__free(shared->pages);
    flow__free(shared->flow);
    array__free(&shared->draft.frames);
    free((void *)shared->frames);
    free(shared);
}

struct libraries *unwind_shared__libraries(const struct unwind_shared *shared)
{
    return shared->libraries;
}

struct unwinder *unwinder__new(struct unwind_shared *shared, const struct target_view *target, struct feed *feed)
{
    struct unwinder *unwinder = mem_new(struct unwinder);
    unwinder->shared = shared;
    unwinder->feed = feed;
    unwinder->trimmed_ns = clock_now_ns();
    unwinder->sites.sources = (struct site_sources){
        .target = target,
        .libraries = shared->libraries,
        .profile = shared->profile,
        .pages = shared->pages,
        .flow = shared->flow,
        .draft = &shared->draft,
    };
    return unwinder;
}

void unwinder__free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    sites__free(&unwinder->sites);
    jvm__free(unwinder->sites.sources.jvm);
    vmstructs__free(&unwinder->structs);
    libraries__forget(unwinder->shared->libraries, unwinder->sites.sources.target);
    free(unwinder);
}

// A read that the watchdog gave up looks like memory that is gone, so nothing that was learned of the JVM is trusted
// after one. The JVM is identified afresh, and its samples wait for that. Returns whether there has been such a read.
static bool forget_jvm_if_stalled(struct unwinder *unwinder)
{
    struct site_sources *sources = &unwinder->sites.sources;
    uint64_t failed_reads = stalls__failures(sources->target->memory_stalls);
    bool has_failed = failed_reads != unwinder->failed_reads_seen;
    unwinder->failed_reads_seen = failed_reads;
    if (!has_failed || unwinder->state == JVM_ABSENT || sources->foreign)
        return false;
    sites__free(&unwinder->sites);
    jvm__free(sources->jvm);
    sources->jvm = NULL;
    vmstructs__free(&unwinder->structs);
    unwinder->state = JVM_LOADING;
    sources->awaiting = true;
    return true;
}

static void identify(struct unwinder *unwinder)
{
    struct unwind_shared *shared = unwinder->shared;
    struct site_sources *sources = &unwinder->sites.sources;
    const struct target_view *target = sources->target;
    struct vm vm = { .profile = shared->profile, .pages = shared->pages, .flow = shared->flow };
    struct jvm_diagnosis diagnosis;
    jvm_identify(shared->libraries, target, shared->pages, &unwinder->structs, &vm.layout, &diagnosis);
    unwinder->state = diagnosis.state;
    if (forget_jvm_if_stalled(unwinder))
        return;

    // A JVM that is still starting has run no Java, unless it did so and then exited before it could be read.
    sources->awaiting = diagnosis.state == JVM_LOADING || (diagnosis.state == JVM_STARTING && target->ended_ns);
    if (diagnosis.state != JVM_READABLE && diagnosis.state != JVM_UNREADABLE)
        return;

    if (diagnosis.version[0]) {
        feed__set(unwinder->feed, "jvm", diagnosis.version);
        feed__set(unwinder->feed, "DebugNonSafepoints", diagnosis.debug_non_safepoints ? "true" : "false");
    }
    if (diagnosis.state == JVM_UNREADABLE && !shared->options.skip_java)
        feed__open_gap(unwinder->feed, "Java frames", AFFECTS_BPF_EVENTS,
                       "%s; its stacks have native and kernel frames only. For Java frames, try --java-stacks=agent",
                       diagnosis.obstacle);
    if (diagnosis.state == JVM_READABLE && diagnosis.losses[0] && !shared->options.skip_java)
        feed__open_gap(unwinder->feed, "Java frames", AFFECTS_BPF_EVENTS, "%s. A newer weft may know this JDK",
                       diagnosis.losses);
    vm.debug_non_safepoints = diagnosis.debug_non_safepoints;
    sources->foreign = diagnosis.state == JVM_UNREADABLE || shared->options.skip_java;
    // Pages that were read before the JVM was found ready may be from a time when it was not.
    pages__begin(shared->pages, &target->memory);
    if (!sources->foreign)
        sources->jvm = jvm__new(vm, &target->memory, &unwinder->structs);
    vmstructs__free(&unwinder->structs);
    sites__forget_native(&unwinder->sites);
}

static bool is_time_to_identify(struct unwinder *unwinder)
{
    if (unwinder->state == JVM_READABLE || unwinder->state == JVM_UNREADABLE)
        return false;
    uint64_t now_ns = clock_now_ns(), changes = address_space__changes(unwinder->sites.sources.target->space) + 1;
    bool changed = changes != unwinder->changes_seen;
    if (changed)
        unwinder->changed_ns = now_ns;
    unwinder->changes_seen = changes;
    // A program may load libjvm and never start it, so one that maps nothing more is asked ever more rarely.
    bool due =
        unwinder->state == JVM_STARTING && now_ns - unwinder->identified_ns >= (now_ns - unwinder->changed_ns) / 32;
    if (!changed && !due && unwinder->state != JVM_LOADING)
        return false;
    unwinder->identified_ns = now_ns;
    return true;
}

// A sample that waits for a library may outlive its classes, so those that nearly every sample needs come first.
static bool load_common_libraries(struct unwinder *unwinder)
{
    const struct target_view *target = unwinder->sites.sources.target;
    size_t count;
    const struct mapping *mappings = address_space__mappings(target->space, &count);
    bool loaded = !kernel_symbols__loading(unwinder->shared->kernel);
    for (const struct mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        struct native_site site;
        if (mapping->kind == MAPPING_VDSO || mapping__starts_threads(mapping))
            loaded &=
                libraries__site(unwinder->shared->libraries, target, mapping, mapping->start, &site) != LOOKUP_LOADING;
    }
    return loaded;
}

bool unwinder__prepare(struct unwinder *unwinder)
{
    const struct site_sources *sources = &unwinder->sites.sources;
    pages__begin(sources->pages, &sources->target->memory);
    forget_jvm_if_stalled(unwinder);
    if (is_time_to_identify(unwinder))
        identify(unwinder);
    if (unwinder->state != JVM_ABSENT && !unwinder->has_libraries)
        unwinder->has_libraries = load_common_libraries(unwinder);
    if (sources->jvm)
        return jvm__start(sources->jvm) && unwinder->has_libraries;
    return unwinder->state == JVM_ABSENT || sources->foreign;
}

static void walk_one(struct unwinder *unwinder, struct walk *walk)
{
    struct unwind_shared *shared = unwinder->shared;
    const struct snapshot *snapshot = walk->snapshot;
    const struct frame **frames = shared->frames;
    walk->stack = NULL;
    walk->stack_end = 0;
    bool kernel_waits = snapshot->kernel_depth && !walk->last_chance && kernel_symbols__loading(shared->kernel);
    size_t depth = kernel_waits ? 0 : kernel_symbols__name(shared->kernel, snapshot, frames);
    // Naming may have shown that the symbols are out of date.
    kernel_waits |= depth && !walk->last_chance && kernel_symbols__loading(shared->kernel);
    if (snapshot->flags & SNAPSHOT_IN_EXEC) {
        frames[depth++] = profile__marker(shared->profile, MARKER_BROKEN("between programs"));
        walk->outcome = WALK_INCOMPLETE;
    } else if (snapshot->flags & SNAPSHOT_USER) {
        depth += walk_user_stack(&unwinder->sites, walk, frames + depth, shared->options.most_frames);
    } else if (depth == 0) {
        frames[depth++] = profile__marker(shared->profile, MARKER_BROKEN("no stack"));
        walk->outcome = WALK_INCOMPLETE;
    } else {
        walk->outcome = WALK_WHOLE;
    }
    if (kernel_waits)
        walk->outcome = WALK_PENDING;
    if (walk->outcome != WALK_PENDING)
        walk->stack = feed__stack(unwinder->feed, frames, depth);
}

// Whether a sample came without the JVM's counters, or shows that classes have gone since they were last read.
static bool needs_counters(const struct history *history, const struct walk *walks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if ((walks[i].snapshot->flags & (SNAPSHOT_USER | SNAPSHOT_JVM_WORDS)) == SNAPSHOT_USER)
            return true;
    }
    return history__of_sample(history, walks[count - 1].snapshot).class_epoch != history->latest.class_epoch;
}

static void walk_all(struct unwinder *unwinder, struct walk *walks, size_t count)
{
    sites__begin(&unwinder->sites);
    struct jvm *jvm = unwinder->sites.sources.jvm;
    // Several times what an honest sample takes, so that a JVM on hundreds of CPUs does not run out.
    if (jvm)
        credit__earn(&jvm->vm.credit, count * 100 * MICROSECOND);
    if (jvm && count && needs_counters(&jvm->vm.history, walks, count))
        history__now(&jvm->vm.history);
    do {
        for (size_t i = 0; i < count; i++)
            walk_one(unwinder, &walks[i]);
    } while (!sites__end(&unwinder->sites));
}

void unwinder__walk(struct unwinder *unwinder, struct walk *walks, size_t count)
{
    unwinder__prepare(unwinder);
    unwinder->walks_since_trim += count;
    walk_all(unwinder, walks, count);
    if (forget_jvm_if_stalled(unwinder))
        walk_all(unwinder, walks, count);
}

const struct jvm_probe *unwinder__probe(const struct unwinder *unwinder)
{
    const struct jvm *jvm = unwinder->sites.sources.jvm;
    return jvm && jvm->vm.history.started ? &jvm->probe : NULL;
}

uint64_t unwinder__new_code_ns(const struct unwinder *unwinder)
{
    return unwinder->sites.new_code_ns;
}

bool unwinder__in_haste(const struct unwinder *unwinder)
{
    const struct jvm *jvm = unwinder->sites.sources.jvm;
    return jvm && history__churning(&jvm->vm.history);
}

void unwinder__trim(struct unwinder *unwinder, bool memory_is_short)
{
    // At a low rate a chunk has too few samples to show what is still in use, and too few to take much room.
    uint64_t now_ns = clock_now_ns();
    if (!memory_is_short && unwinder->walks_since_trim < WALKS_PER_TRIM &&
        now_ns - unwinder->trimmed_ns < TRIM_WITHIN_NS)
        return;
    unwinder->trimmed_ns = now_ns;
    unwinder->walks_since_trim = 0;
    sites__trim(&unwinder->sites);
}
