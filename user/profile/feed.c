#include "profile/feed.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "profile/frames.h"
#include "profile/process_name.h"

struct feed {
    struct profile *profile;
    struct event_sink sink;
    bool name_process;
    // All that follows is held.
    const struct process *process;
    const struct frame *outermost;
    struct map threads;  // tid -> thread
    struct map settings; // the name's symbol -> the value's
    gap_list gaps;
};

static const struct frame *process_frame(struct profile *profile, const struct process_facts *facts)
{
    struct buffer name = { 0 };
    process_name__whole(&name, facts);
    const struct frame *frame = profile__native_frame(profile, LIBRARY_PROCESS, buffer__text(&name), FRAME_NATIVE);
    buffer__free(&name);
    return frame;
}

void feed__describe(struct feed *feed, const struct process_facts *facts)
{
    profile_release(feed->process);
    profile_release(feed->outermost);
    feed->process = profile__process(feed->profile, facts);
    feed->outermost = feed->name_process ? process_frame(feed->profile, facts) : NULL;
    profile_hold(feed->process);
    profile_hold(feed->outermost);
}

struct feed *feed__new(struct profile *profile, const struct process_facts *facts, bool name_process,
                       struct event_sink sink)
{
    struct feed *feed = mem_new(struct feed);
    *feed = (struct feed){ .profile = profile, .sink = sink, .name_process = name_process };
    feed__describe(feed, facts);
    return feed;
}

static const struct symbol *setting_name(const struct map_slot *slot)
{
    return (const struct symbol *)(uintptr_t)slot->key;
}

void feed__free(struct feed *feed)
{
    if (!feed)
        return;
    map__each (slot, &feed->threads)
        profile_release(slot->value);
    map__each (slot, &feed->settings) {
        profile_release(setting_name(slot));
        profile_release(slot->value);
    }
    map__free(&feed->threads);
    map__free(&feed->settings);
    gap_list__free(&feed->gaps);
    profile_release(feed->process);
    profile_release(feed->outermost);
    free(feed);
}

struct profile *feed__profile(const struct feed *feed)
{
    return feed->profile;
}

const struct process *feed__process(const struct feed *feed)
{
    return feed->process;
}

static const struct thread *replace_thread(struct feed *feed, const struct thread *old, struct thread_facts facts)
{
    facts.process = feed->process;
    const struct thread *thread = profile__thread(feed->profile, &facts);
    profile_hold(thread);
    profile_release(old);
    map__put(&feed->threads, facts.tid, thread);
    return thread;
}

const struct thread *feed__thread(struct feed *feed, uint32_t tid, const char *os_name)
{
    const struct thread *known = map__get(&feed->threads, tid);
    if (known && known->facts.process == feed->process &&
        (!os_name || strcmp(os_name, known->facts.os_name->text) == 0))
        return known;

    struct thread_facts facts = known ? known->facts : (struct thread_facts){ .tid = tid };
    if (os_name || !known)
        facts.os_name = profile__text(feed->profile, os_name ? os_name : "");
    return replace_thread(feed, known, facts);
}

const struct thread *feed__java_thread(struct feed *feed, uint32_t tid, const struct symbol *name, uint64_t java_id)
{
    const struct thread *known = map__get(&feed->threads, tid);
    struct thread_facts facts = { .tid = tid, .java_name = name, .java_id = java_id };
    // The JVM gives the kernel the first 15 bytes of the name.
    facts.os_name = known ? known->facts.os_name : profile__symbol(feed->profile, name->text, strnlen(name->text, 15));
    return replace_thread(feed, known, facts);
}

void feed__end_thread(struct feed *feed, uint32_t tid)
{
    profile_release(map__remove(&feed->threads, tid));
}

const struct stack *feed__stack(struct feed *feed, const struct frame **frames, size_t depth)
{
    if (feed->outermost)
        frames[depth++] = feed->outermost;
    return profile__stack(feed->profile, frames, depth);
}

void feed__emit(struct feed *feed, struct event *event)
{
    event->process = feed->process;
    if (!event->count)
        event->count = 1;
    feed->sink.take(feed->sink.context, event);
}

void feed__lose(struct feed *feed, const char *reason, uint64_t count)
{
    if (count == 0)
        return;
    struct event loss = { .kind = EVENT_LOSS, .time_ns = clock_now_ns(), .count = count };
    loss.name = profile__text(feed->profile, reason);
    feed__emit(feed, &loss);
}

static void emit_setting(struct feed *feed, const struct symbol *name, const struct symbol *value, uint64_t time_ns)
{
    feed__emit(feed,
               &(struct event){ .kind = EVENT_SETTING, .time_ns = time_ns, .name = name, .setting.value = value });
}

void feed__set(struct feed *feed, const char *name, const char *value)
{
    const struct symbol *name_symbol = profile__text(feed->profile, name);
    const struct symbol *value_symbol = profile__text(feed->profile, value);
    const struct symbol *old = map__get(&feed->settings, (uintptr_t)name_symbol);
    if (old == value_symbol)
        return;
    if (!old)
        profile_hold(name_symbol);
    profile_release(old);
    profile_hold(value_symbol);
    map__put(&feed->settings, (uintptr_t)name_symbol, value_symbol);
    emit_setting(feed, name_symbol, value_symbol, clock_now_ns());
}

void feed__open_gap(struct feed *feed, const char *topic, const char *affects, const char *format, ...)
{
    struct event event;
    va_list arguments;
    va_start(arguments, format);
    bool is_new = gap_list__open(&feed->gaps, feed->profile, topic, affects, format, arguments, &event);
    va_end(arguments);
    if (!is_new)
        return;
    log_warning("pid %u: %s", feed->process->facts.pid, event.name->text);
    feed__emit(feed, &event);
}

void feed__close_gap(struct feed *feed, const char *topic)
{
    gap_list__close(&feed->gaps, topic);
}

void feed__repeat_settings(struct feed *feed, uint64_t time_ns)
{
    map__each (slot, &feed->settings)
        emit_setting(feed, setting_name(slot), slot->value, time_ns);
    array__each (gap, &feed->gaps) {
        struct event event = open_gap__event(gap, time_ns);
        feed__emit(feed, &event);
    }
}
