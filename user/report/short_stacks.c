#include "report/short_stacks.h"

#include "base/text.h"
#include "report/phrases.h"
#include "report/ranking.h"

// A stack is shortened to this many of the innermost frames of each run of Java or other code, and to ALL_FRAMES in
// all.
#define JAVA_FRAMES 6
#define OTHER_FRAMES 3
#define ALL_FRAMES 14
#define OWN_FRAMES 6 // more, however deep they lie

enum code code_of(const struct frame *frame)
{
    enum frame_category category = frame_category(frame);
    return category <= CATEGORY_INTERPRETED ? CODE_JAVA
           : category <= CATEGORY_KERNEL    ? CODE_NATIVE + (category - CATEGORY_NATIVE)
                                            : CODE_OTHER;
}

const char *code_suffix(const struct frame *frame)
{
    static const char *const suffixes[CODE_COUNT] = { "", "  [native]", "  [JVM]", "  [kernel]", "" };
    return suffixes[code_of(frame)];
}

static bool is_library_class(const char *class)
{
    static const char *const packages[] = {
        "akka/",
        "ch/qos/",
        "clojure/",
        "com/fasterxml/",
        "com/google/",
        "com/mysql/",
        "com/zaxxer/",
        "groovy/",
        "io/grpc/",
        "io/micrometer/",
        "io/micronaut/",
        "io/netty/",
        "io/opentelemetry/",
        "io/quarkus/",
        "io/undertow/",
        "io/vertx/",
        "jakarta/",
        "kotlin",
        "okhttp3/",
        "okio/",
        "org/apache/",
        "org/codehaus/",
        "org/eclipse/",
        "org/glassfish/",
        "org/h2/",
        "org/hibernate/",
        "org/jboss/",
        "org/postgresql/",
        "org/rocksdb/",
        "org/slf4j/",
        "org/springframework/",
        "org/sqlite/",
        "reactor/",
        "scala/",
        "tools/jackson/",
    };
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        if (text_starts_with(class, packages[i]))
            return true;
    }
    return false;
}

static bool has_prefix(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

// Whether the frame is only on the way from one frame that matters to the next.
static bool is_glue(const struct frame *frame)
{
    static const char *const classes[] = { "jdk/internal/reflect/",
                                           "sun/reflect/",
                                           "java/lang/reflect/Method",
                                           "java/lang/reflect/Constructor",
                                           "java/lang/invoke/LambdaForm",
                                           "java/lang/invoke/DirectMethodHandle$Holder",
                                           "java/lang/invoke/Invokers$Holder",
                                           "java/lang/invoke/DelegatingMethodHandle$Holder",
                                           NULL };
    static const char *const kernel[] = {
        "schedule", "do_syscall_",    "entry_SYSCALL",      "x64_sys_call",          "el0",
        "do_el0",   "invoke_syscall", "finish_task_switch", "perf_event_task_sched", NULL
    };
    static const char *const jvm[] = { "Parker::park",
                                       "Unsafe_Park",
                                       "PlatformEvent::park",
                                       "os::PlatformEvent::park",
                                       "PlatformMonitor::wait",
                                       "os::PlatformMonitor::wait",
                                       NULL };
    static const char *const native[] = {
        "pthread_", "lll_", "syscall_cancel", "internal_syscall_cancel", "GI_", NULL
    };
    const char *class = frame->method->type->name->text, *name = frame->method->name->text;
    name += strspn(name, "_");
    switch (code_of(frame)) {
    case CODE_JAVA:
        return has_prefix(class, classes) || strstr(class, "$$Lambda");
    case CODE_KERNEL:
        return has_prefix(name, kernel) || strstr(name, "futex");
    case CODE_JVM:
        return has_prefix(name, jvm);
    case CODE_NATIVE:
        return !frame_is_of_program(frame) && (has_prefix(name, native) || strstr(name, "futex"));
    default:
        return false;
    }
}

// Whether the frame's class is in or below the package of the process's main class. Under a framework, the call site
// is often a library's, and these frames say on whose behalf it ran.
static bool is_in_main_package(const struct frame *frame, const struct process *process)
{
    const char *class = frame->method->type->name->text;
    const char *main = process ? process->info.name->text : "", *end = strrchr(main, '.');
    size_t length = 0;
    while (end && main + length <= end && class[length] == (main[length] == '.' ? '/' : main[length]))
        length++;
    return end && main + length > end && frame__is_java(frame) && !is_glue(frame);
}

static bool is_outside_libraries(const struct frame *frame)
{
    return frame_is_of_application(frame) && !is_library_class(frame->method->type->name->text) && !is_glue(frame);
}

const struct frame *stack_own_frame(const struct stack *stack, const struct process *process)
{
    const struct frame *outside = NULL;
    for (size_t i = 0; i < stack->depth; i++) {
        if (!is_outside_libraries(stack->frames[i]))
            continue;
        if (is_in_main_package(stack->frames[i], process))
            return stack->frames[i];
        outside = outside ? outside : stack->frames[i];
    }
    return outside ? outside : stack->frames[stack_call_site(stack)];
}

static int by_value(const void *one, const void *other)
{
    const struct line *a = one, *b = other;
    if (a->value[0] != b->value[0])
        return a->value[0] < b->value[0] ? 1 : -1;
    return (a->stack->entry.id > b->stack->entry.id) - (a->stack->entry.id < b->stack->entry.id);
}

// The first frame seen that prints the same, or NULL for glue.
static const struct frame *stand_in(struct map *known, struct frame_names *naming, const struct frame *frame)
{
    const void *result = map__get(known, (uintptr_t)frame);
    if (!result) {
        uintptr_t name = (uintptr_t)frame_names__of(naming, frame) + code_of(frame);
        if (!map__get(known, name))
            map__put(known, name, frame);
        map__put(known, (uintptr_t)frame, result = is_glue(frame) ? (const void *)known : map__get(known, name));
    }
    return result == known ? NULL : result;
}

line_array lines__without_glue(const line_array *lines, struct frame_names *naming, bool keeps_innermost)
{
    struct map known = { 0 }, totals = { 0 };
    ARRAY(const struct frame *) frames = { 0 };
    array__each (line, lines) {
        frames.count = 0;
        for (size_t i = 0; i < line->stack->depth; i++) {
            const struct frame *frame = stand_in(&known, naming, line->stack->frames[i]);
            if (frame || (keeps_innermost && !i))
                array__push(&frames, frame ? frame : line->stack->frames[i]);
        }
        totals_add(&totals, frames.count ? dictionary__stack(naming->dict, frames.items, frames.count) : line->stack,
                   line->value[0]);
    }
    line_array merged = { 0 };
    array__reserve(&merged, totals.count);
    map__each (slot, &totals)
        array__push(&merged, (struct line){ (const void *)(uintptr_t)slot->key, { slot->number } });
    qsort(merged.items, merged.count, sizeof(*merged.items), by_value);
    array__free(&frames);
    map__free(&known);
    map__free(&totals);
    return merged;
}

// Marks the OWN_FRAMES innermost frames of the main class's package, and then others outside the known libraries.
static bool *find_own_frames(const struct report *report, const struct stack *stack)
{
    bool *is_own = mem_zeroed(stack->depth, sizeof(*is_own));
    size_t count = 0;
    for (size_t i = 0; i < stack->depth && count < OWN_FRAMES; i++) {
        map__each (slot, &report->processes)
            is_own[i] |= is_in_main_package(stack->frames[i], (const void *)(uintptr_t)slot->key);
        count += is_own[i];
    }
    for (size_t i = 0; i < stack->depth && count < OWN_FRAMES; i++) {
        if (!is_own[i] && is_outside_libraries(stack->frames[i])) {
            is_own[i] = true;
            count++;
        }
    }
    return is_own;
}

void print_short_stack(struct printer *printer, struct report *report, const struct stack *stack, int indent,
                       bool exact)
{
    struct buffer *line = &printer->line;
    bool *is_own = find_own_frames(report, stack);
    size_t shown = 0, skipped = 0, in_stretch = 0, site = stack_call_site(stack);
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        if (i && i != site && is_glue(frame))
            continue;
        in_stretch = i && code_of(frame) == code_of(stack->frames[i - 1]) ? in_stretch + 1 : 0;
        bool fits = shown < ALL_FRAMES && in_stretch < (code_of(frame) == CODE_JAVA ? JAVA_FRAMES : OTHER_FRAMES);
        // Below the Java frames is only how the thread was started.
        fits &= i <= site || frame__is_java(frame) || !frame__is_java(stack->frames[site]);
        if (!fits && !is_own[i] && i != site && frame_category(frame) < CATEGORY_OWNER) {
            skipped++;
            continue;
        }
        if (skipped)
            printer__line(printer, "%*s... %zu more", indent, "", skipped);
        skipped = 0;
        buffer__printf(line, "%*s", shown++ ? indent : 0, "");
        if (exact)
            phrase_frame(line, frame);
        buffer__printf(line, "%s%s", exact ? "" : frame_names__of(&report->naming, frame)->text, code_suffix(frame));
        size_t times = 1;
        for (; !exact && i + 1 < stack->depth && stack->frames[i + 1]->method == frame->method; i++)
            times++;
        if (times > 1)
            buffer__printf(line, "  (%zu times)", times);
        printer__line(printer, "%s", "");
    }
    if (skipped)
        printer__line(printer, "%*s... %zu more", indent, "", skipped);
    free(is_own);
}
