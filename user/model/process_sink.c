#include "model/process_sink.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "model/frames.h"
#include "model/process_name.h"

#define MAX_THREADS 131072

struct process_sink {
    struct dictionary *dict;
    struct event_sink output;
    bool name_process;
    // The sink has a reference to each interned object below.
    const struct process *process;
    const struct frame *outermost;
    struct map threads;  // tid -> thread
    struct map settings; // the name's symbol -> the value's
    gap_list gaps;
};

static const struct frame *process_frame(struct dictionary *dict, const struct process_info *info)
{
    struct buffer name = { 0 };
    process_name__whole(&name, info);
    const struct frame *frame = dictionary__native_frame(dict, LIBRARY_PROCESS, buffer__text(&name), FRAME_NATIVE);
    buffer__free(&name);
    return frame;
}

void process_sink__describe(struct process_sink *sink, const struct process_info *info)
{
    dictionary_unref(sink->process);
    dictionary_unref(sink->outermost);
    sink->process = dictionary__process(sink->dict, info);
    sink->outermost = sink->name_process ? process_frame(sink->dict, info) : NULL;
    dictionary_ref(sink->process);
    dictionary_ref(sink->outermost);
}

struct process_sink *process_sink__new(struct dictionary *dict, const struct process_info *info, bool name_process,
                                       struct event_sink output)
{
    struct process_sink *sink = mem_new(struct process_sink);
    *sink = (struct process_sink){ .dict = dict, .output = output, .name_process = name_process };
    process_sink__describe(sink, info);
    return sink;
}

static const struct symbol *setting_name(const struct map_slot *slot)
{
    return (const struct symbol *)(uintptr_t)slot->key;
}

void process_sink__free(struct process_sink *sink)
{
    if (!sink)
        return;
    map__each (slot, &sink->threads)
        dictionary_unref(slot->value);
    map__each (slot, &sink->settings) {
        dictionary_unref(setting_name(slot));
        dictionary_unref(slot->value);
    }
    map__free(&sink->threads);
    map__free(&sink->settings);
    gap_list__free(&sink->gaps);
    dictionary_unref(sink->process);
    dictionary_unref(sink->outermost);
    free(sink);
}

struct dictionary *process_sink__dictionary(const struct process_sink *sink)
{
    return sink->dict;
}

const struct process *process_sink__process(const struct process_sink *sink)
{
    return sink->process;
}

static const struct thread *replace_thread(struct process_sink *sink, const struct thread *old, struct thread_info info)
{
    info.process = sink->process;
    const struct thread *thread = dictionary__thread(sink->dict, &info);
    dictionary_ref(thread);
    dictionary_unref(old);
    map__put(&sink->threads, info.tid, thread);
    return thread;
}

const struct thread *process_sink__thread(struct process_sink *sink, uint32_t tid, const char *os_name)
{
    const struct thread *known = map__get(&sink->threads, tid);
    if (known && known->info.process == sink->process && (!os_name || strcmp(os_name, known->info.os_name->text) == 0))
        return known;

    struct thread_info info = known ? known->info : (struct thread_info){ .tid = tid };
    if (os_name || !known)
        info.os_name = dictionary__text(sink->dict, os_name ? os_name : "");
    return replace_thread(sink, known, info);
}

const struct thread *process_sink__java_thread(struct process_sink *sink, uint32_t tid, const struct symbol *name,
                                               uint64_t java_id)
{
    const struct thread *known = map__get(&sink->threads, tid);
    struct thread_info info = { .tid = tid, .java_name = name, .java_id = java_id };
    // The JVM gives the kernel the first 15 bytes of the name.
    info.os_name = known ? known->info.os_name : dictionary__symbol(sink->dict, name->text, strnlen(name->text, 15));
    return replace_thread(sink, known, info);
}

const struct thread *process_sink__find_thread(const struct process_sink *sink, uint32_t tid)
{
    return map__get(&sink->threads, tid);
}

const struct thread *process_sink__rename(struct process_sink *sink, const struct thread *thread,
                                          const struct symbol *name, uint64_t java_id)
{
    const struct thread *known = map__get(&sink->threads, thread->info.tid);
    if (thread == known && thread->info.java_name == name && thread->info.java_id == java_id)
        return thread;
    struct thread_info info = thread->info;
    info.java_name = name;
    info.java_id = java_id;
    return known ? replace_thread(sink, known, info) : dictionary__thread(sink->dict, &info);
}

const struct thread *process_sink__virtual_thread(struct process_sink *sink, const struct thread *carrier,
                                                  const struct symbol *name, uint64_t java_id)
{
    struct thread_info info = {
        .process = sink->process,
        .tid = carrier ? carrier->info.tid : 0,
        .os_name = carrier ? carrier->info.os_name : dictionary__text(sink->dict, ""),
        .java_name = name,
        .java_id = java_id,
        .is_virtual = true,
        .carrier_name = carrier ? carrier->info.java_name : NULL,
    };
    return dictionary__thread(sink->dict, &info);
}

bool process_sink__has_room(const struct process_sink *sink)
{
    return sink->threads.count < MAX_THREADS;
}

void process_sink__end_thread(struct process_sink *sink, uint32_t tid)
{
    dictionary_unref(map__remove(&sink->threads, tid));
}

const struct stack *process_sink__stack(struct process_sink *sink, const struct frame **frames, size_t depth)
{
    if (sink->outermost)
        frames[depth++] = sink->outermost;
    return dictionary__stack(sink->dict, frames, depth);
}

void process_sink__emit(struct process_sink *sink, struct event *event)
{
    event->process = sink->process;
    if (!event->count)
        event->count = 1;
    sink->output.take(sink->output.context, event);
}

void process_sink__count_loss(struct process_sink *sink, enum loss_reason reason, uint64_t count)
{
    if (count == 0)
        return;
    struct event loss = loss_event(sink->dict, reason, count, clock_now_ns());
    process_sink__emit(sink, &loss);
}

static void emit_setting(struct process_sink *sink, const struct symbol *name, const struct symbol *value,
                         uint64_t time_ns)
{
    process_sink__emit(
        sink, &(struct event){ .kind = EVENT_SETTING, .time_ns = time_ns, .name = name, .setting.value = value });
}

void process_sink__set(struct process_sink *sink, const char *name, const char *value)
{
    const struct symbol *name_symbol = dictionary__text(sink->dict, name);
    const struct symbol *value_symbol = dictionary__text(sink->dict, value);
    const struct symbol *old = map__get(&sink->settings, (uintptr_t)name_symbol);
    if (old == value_symbol)
        return;
    if (!old)
        dictionary_ref(name_symbol);
    dictionary_unref(old);
    dictionary_ref(value_symbol);
    map__put(&sink->settings, (uintptr_t)name_symbol, value_symbol);
    emit_setting(sink, name_symbol, value_symbol, clock_now_ns());
}

void process_sink__open_gap(struct process_sink *sink, const char *topic, const char *affects, const char *format, ...)
{
    struct event event;
    va_list arguments;
    va_start(arguments, format);
    bool is_new = gap_list__open(&sink->gaps, sink->dict, topic, affects, format, arguments, &event);
    va_end(arguments);
    if (!is_new)
        return;
    log_warning("pid %u: %s", sink->process->info.pid, event.name->text);
    process_sink__emit(sink, &event);
}

void process_sink__close_gap(struct process_sink *sink, const char *topic)
{
    gap_list__close(&sink->gaps, topic);
}

void process_sink__repeat_settings(struct process_sink *sink, uint64_t time_ns)
{
    map__each (slot, &sink->settings)
        emit_setting(sink, setting_name(slot), slot->value, time_ns);
    array__each (gap, &sink->gaps) {
        struct event event = open_gap__event(gap, time_ns);
        process_sink__emit(sink, &event);
    }
}
