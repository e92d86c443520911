#include "recorder/span_source.h"

#include <sys/param.h>

#include "base/clock.h"
#include "otel/java_library.h"
#include "otel/process_context.h"
#include "otel/thread_context.h"

#define AFFECTS_SPANS "cpu, wall, offcpu, lock, alloc, perf"
#define LIBRARY_TOPIC "OpenTelemetry library"
#define CLASS_TOPIC "OpenTelemetry classes"
#define SCHEMA_TOPIC "OpenTelemetry schema"
#define MALFORMED_IN_A_ROW 3 // a torn read gives one
#define MAX_GC_WAIT_NS SECOND
#define MAX_MAPS_INTERVAL_NS (600 * SECOND)

// What a RECORD_SPAN said, until the record of its sample comes.
struct pending_span {
    struct event_context context; // its labels are referenced
    uint64_t time_ns;
    bool is_known;
};

struct span_source {
    struct process_state *process;
    struct span_layout layout, written;
    struct map pending; // by key_of

    struct java_library *library; // NULL until the process is a JVM whose objects can be read
    uint64_t jvm_found_ns;
    bool has_library_work, is_library_behind;
    uint64_t unknown_klass, named_klass;
    unsigned malformed;

    enum thread_context_search search;
    struct tls_variable variable;
    uint64_t mappings_seen;

    struct process_context context;
    uint64_t context_address, maps_due_ns, maps_interval_ns;
};

static void *open_spans(struct process_state *process)
{
    if (!process->session->capture || !capture__reads_spans(process->session->capture))
        return NULL;
    struct span_source *spans = process->spans = mem_new(struct span_source);
    spans->process = process;
    spans->context.root_key = NO_ROOT_KEY;
    return spans;
}

static bool is_recent(const struct map_slot *slot, void *now_ns)
{
    struct pending_span *pending = slot->value;
    if (now_ns && pending->time_ns + SECOND > *(uint64_t *)now_ns)
        return true;
    dictionary_unref(pending->context.labels);
    free(pending);
    return false;
}

static void free_spans(void *source)
{
    struct span_source *spans = source;
    map__filter(&spans->pending, is_recent, NULL);
    map__free(&spans->pending);
    java_library__free(spans->library);
    spans->process->spans = NULL;
    free(spans);
}

static bool has_spans(const struct span_layout *layout)
{
    return layout->thread_slot || layout->thread_context.is_known;
}

bool span_source__has_spans(const struct span_source *spans)
{
    return spans && has_spans(&spans->written);
}

static struct jvm *readable_jvm(const struct span_source *spans)
{
    struct jvm *jvm = process_state__jvm(spans->process);
    return jvm && jvm->heap && jvm->jvm_offsets.thread_slot ? jvm : NULL;
}

// The same class twice in a row is no torn read.
static void note_unknown_class(struct span_source *spans, uint64_t klass)
{
    struct jvm *jvm = readable_jvm(spans);
    bool is_repeated = klass == spans->unknown_klass;
    spans->unknown_klass = klass;
    spans->is_library_behind |= !is_repeated;
    if (!jvm || !is_repeated || klass == spans->named_klass)
        return;
    char name[256];
    spans->named_klass = klass;
    if (java_library__is_foreign(jvm, klass, name, sizeof(name)))
        process_sink__open_gap(spans->process->emitter, CLASS_TOPIC, AFFECTS_SPANS,
                               "some of its spans use the class %s, which weft cannot read, so their events have no "
                               "span ids; --no-spans stops the attempt",
                               name);
}

static bool decode(struct span_source *spans, const struct sampled_span *span, struct event_context *context)
{
    bool is_sound = sampled_span__decode(span, spans->context.root_key, spans->process->session->dict, context);
    if (span->state == SPAN_FOUND)
        spans->malformed = is_sound ? 0 : spans->malformed + 1;
    if (spans->malformed == MALFORMED_IN_A_ROW)
        process_sink__open_gap(spans->process->emitter, CLASS_TOPIC, AFFECTS_SPANS,
                               "its OpenTelemetry library keeps ids in a form that weft does not know, so events have "
                               "no span ids; a newer weft may know that version");
    if (span->state == SPAN_DOUBTED && span->unknown_klass)
        note_unknown_class(spans, span->unknown_klass);
    return event_context__is_set(context) || (is_sound && span->state != SPAN_DOUBTED);
}

static uint64_t key_of(uint32_t tid, uint64_t time_ns)
{
    return time_ns ^ (uint64_t)tid << 42;
}

static void take(void *source, const struct record *record, __attribute__((unused)) const struct thread *waker)
{
    struct span_source *spans = source;
    uint64_t key = key_of(record->tid, record->time_ns + 1);
    if (record->type != RECORD_SPAN || map__get(&spans->pending, key))
        return;
    struct pending_span *pending = mem_new(struct pending_span);
    pending->time_ns = record->time_ns;
    pending->is_known = decode(spans, &((const struct span_record *)record)->span, &pending->context);
    dictionary_ref(pending->context.labels);
    map__put(&spans->pending, key, pending);
}

// Whether it is too early to tell where the process keeps its spans.
static bool is_searching(const struct span_source *spans)
{
    const struct process_state *process = spans->process;
    bool searches_jvm =
        spans->library ? !java_library__has_searched(spans->library) : !spans->jvm_found_ns || spans->has_library_work;
    return !process->ended_ns &&
           (spans->search == SEARCH_READING || process->is_preparing || (readable_jvm(spans) && searches_jvm));
}

// The task scan reads nothing from the heap. What weft reads now counts if the thread has not run since.
static bool read_blocked(struct span_source *spans, const struct record *record, struct event_context *context)
{
    const struct process_state *process = spans->process;
    const struct snapshot *snapshot = record__snapshot(record);
    if (!has_spans(&spans->written) || !snapshot)
        return !is_searching(spans);
    struct sampled_span span;
    sampled_span__read_blocked(&span, &spans->written, readable_jvm(spans), &target__view(process->target)->memory,
                               snapshot->tls);
    if (!capture__may_have_resumed(process->session->capture, record) && decode(spans, &span, context))
        return true;
    // Nothing more will be learned of a class that weft cannot read, or once the recording of the process has ended.
    return process->ended_ns || (span.unknown_klass && span.unknown_klass == spans->named_klass);
}

bool span_source__of_record(struct span_source *spans, const struct record *record, struct event_context *context)
{
    *context = (struct event_context){ 0 };
    if (spans && record->type == RECORD_WAIT_ONGOING)
        return read_blocked(spans, record, context);
    struct pending_span *pending = spans ? map__remove(&spans->pending, key_of(record->tid, record->time_ns)) : NULL;
    if (!pending)
        return true;
    bool is_known = pending->is_known;
    *context = pending->context;
    dictionary_unref(context->labels);
    free(pending);
    return is_known;
}

bool span_source__has_ended(struct span_source *spans, const struct blocked_span *blocked)
{
    if (!span_source__has_spans(spans) || !readable_jvm(spans))
        return false;
    const struct process_state *process = spans->process;
    struct sampled_span span;
    struct event_context context;
    sampled_span__read_blocked(&span, &spans->written, readable_jvm(spans), &target__view(process->target)->memory,
                               blocked->tls);
    struct record since = { .time_ns = blocked->seen_ns, .tid = blocked->tid };
    return !capture__may_have_resumed(process->session->capture, &since) && decode(spans, &span, &context) &&
           context.span_id != blocked->span_id;
}

struct event_context span_source__of_thread(struct span_source *spans, struct java_heap *heap, uint64_t thread)
{
    struct event_context context = { 0 };
    if (!spans || !spans->written.thread_slot)
        return context;
    struct sampled_span span;
    sampled_span__read_of_object(&span, &spans->written, heap, thread);
    sampled_span__decode(&span, NO_ROOT_KEY, spans->process->session->dict, &context);
    return context;
}

// A GC keeps weft from finding the fields of Thread. The next sample would try again, but the first task scan comes
// before it.
static bool knows_threads(struct span_source *spans, struct jvm *jvm, uint64_t now_ns)
{
    spans->jvm_found_ns = spans->jvm_found_ns ? spans->jvm_found_ns : now_ns;
    spans->has_library_work = now_ns < spans->jvm_found_ns + MAX_GC_WAIT_NS;
    if (!jvm->jvm_offsets.java.thread_id && spans->has_library_work)
        jvm__start(jvm);
    return jvm->jvm_offsets.java.thread_id;
}

static void follow_library(struct span_source *spans, uint64_t now_ns)
{
    struct process_state *process = spans->process;
    struct jvm *jvm = readable_jvm(spans);
    spans->has_library_work = false;
    if (!jvm || !knows_threads(spans, jvm, now_ns))
        return;
    spans->library = spans->library ? spans->library : java_library__new();
    bool is_urgent = spans->is_library_behind || (!process->session->has_started && process->config.asked_for);
    spans->is_library_behind = false;
    spans->has_library_work = java_library__poll(spans->library, jvm, &spans->layout, is_urgent, now_ns);
    const char *missing = java_library__missing_field(spans->library);
    if (missing)
        process_sink__open_gap(process->emitter, LIBRARY_TOPIC, AFFECTS_SPANS,
                               "its OpenTelemetry library has no field %s, so events have no span ids; a newer weft "
                               "may know that version",
                               missing);
    else
        process_sink__close_gap(process->emitter, LIBRARY_TOPIC);
}

static void follow_process_context(struct span_source *spans, uint64_t now_ns)
{
    struct process_state *process = spans->process;
    // The kernel reports only executable mappings, and a process publishes its context soon after it starts, or never.
    if (!spans->context_address && now_ns >= spans->maps_due_ns) {
        struct buffer maps = { 0 };
        if (target__read_proc(process->target, "maps", &maps) == 0)
            spans->context_address = process_context_find(buffer__text(&maps));
        buffer__free(&maps);
        spans->maps_interval_ns = MIN(MAX(2 * spans->maps_interval_ns, SECOND / 2), MAX_MAPS_INTERVAL_NS);
        spans->maps_due_ns = now_ns + spans->maps_interval_ns;
    }
    if (!spans->context_address ||
        !process_context__update(&spans->context, &target__view(process->target)->memory, spans->context_address))
        return;
    for (size_t i = 0; i < SERVICE_ATTRIBUTE_COUNT; i++) {
        if (spans->context.service[i][0])
            process_sink__set(process->emitter, service_attribute_names[i], spans->context.service[i]);
    }
    if (spans->context.unknown_schema[0])
        process_sink__open_gap(process->emitter, SCHEMA_TOPIC, AFFECTS_SPANS,
                               "it publishes its threads' spans in the schema '%s', which weft does not know, so "
                               "events have no span ids; a newer weft may know it",
                               spans->context.unknown_schema);
    else
        process_sink__close_gap(process->emitter, SCHEMA_TOPIC);
}

// With `again`, a variable that is known is checked too, since its library may have been unloaded.
static void follow_thread_context(struct span_source *spans, bool again, uint64_t now_ns)
{
    const struct process_state *process = spans->process;
    const struct target_view *view = target__view(process->target);
    uint64_t changes = address_space__changes(view->space);
    bool was_known = spans->variable.is_known;
    if (changes == spans->mappings_seen && spans->search == SEARCH_DONE && !(again && was_known))
        return;
    spans->mappings_seen = changes;
    spans->search = thread_context_find(view, process->session->loaders, &spans->variable);
    if (spans->variable.is_known && !was_known) {
        spans->maps_due_ns = spans->maps_interval_ns = 0;
        follow_process_context(spans, now_ns);
    }
}

static void tell_bpf(struct span_source *spans)
{
    struct process_state *process = spans->process;
    struct span_layout *layout = &spans->layout;
    layout->thread_context = spans->context.unknown_schema[0] ? (struct tls_variable){ 0 } : spans->variable;
    layout->exec_count = process->is_identified ? process->exec_count : EXEC_COUNT_ANY;
    if ((!has_spans(layout) && !has_spans(&spans->written)) || memcmp(layout, &spans->written, sizeof(*layout)) == 0)
        return;
    spans->written = *layout;
    process->session->has_spans |= has_spans(layout);
    if (!capture__set_spans(process->session->capture, target__view(process->target)->pid,
                            has_spans(layout) ? layout : NULL))
        process_sink__count_loss(process->emitter, LOSS_TOO_MANY_PROCESSES, 1);
}

// Most of a host's processes are never sampled, and are left alone.
static bool is_of_interest(const struct process_state *process)
{
    return !process->ended_ns && !process->config.before_command &&
           (process->is_identified || process->is_jvm || process->config.asked_for);
}

static enum poll_urgency poll_spans(void *source, __attribute__((unused)) enum retry retry, uint64_t now_ns)
{
    struct span_source *spans = source;
    if (!is_of_interest(spans->process))
        return POLL_IDLE;
    follow_library(spans, now_ns);
    follow_thread_context(spans, false, now_ns);
    tell_bpf(spans);
    return spans->has_library_work || spans->search == SEARCH_READING ? POLL_NORMAL : POLL_IDLE;
}

static bool is_busy(const void *source)
{
    const struct span_source *spans = source;
    return is_of_interest(spans->process) && !spans->process->session->has_started && is_searching(spans);
}

static void flush(void *source, uint64_t now_ns, __attribute__((unused)) bool end_of_chunk)
{
    struct span_source *spans = source;
    map__filter(&spans->pending, is_recent, &now_ns);
    if (!is_of_interest(spans->process))
        return;
    follow_library(spans, now_ns); // an idle process is not polled
    follow_thread_context(spans, true, now_ns);
    follow_process_context(spans, now_ns);
    tell_bpf(spans);
}

const struct source_ops span_source = {
    .open = open_spans,
    .free = free_spans,
    .take = take,
    .poll = poll_spans,
    .is_busy = is_busy,
    .flush = flush,
};
