// Tells the recording's listener of a JVM that has ended abnormally, and records the cause as a setting of the process.
// It is the last of the sources, so that the others have emitted their final events by then.
#include "base/clock.h"
#include "recorder/source.h"

struct death_source {
    struct process_state *process;
    struct exit_record exit; // its status is 0 until it has come
    bool is_done;
};

static void *open_death(struct process_state *process)
{
    if (!process->session->options.death_listener.take)
        return NULL;
    return mem_copy(&(struct death_source){ .process = process }, sizeof(struct death_source));
}

static void take(void *context, const struct record *record, __attribute__((unused)) const struct thread *waker)
{
    struct death_source *source = context;
    if (record->type == RECORD_EXIT)
        source->exit = *(const struct exit_record *)record;
}

static enum poll_urgency poll_death(void *context, __attribute__((unused)) enum retry retry,
                                    __attribute__((unused)) uint64_t now_ns)
{
    struct death_source *source = context;
    const struct process_state *process = source->process;
    // The agent's client emits the last live objects as it goes.
    if (source->is_done || !source->exit.status || !process->ended_ns || process->agent)
        return POLL_IDLE;
    source->is_done = true;

    struct death death = {
        .pid = (pid_t)source->exit.record.pid,
        .program = process->config.name,
        .container_info = process->config.container_info,
        .start_ns = source->exit.record.process_start_ns,
        .time_ns = source->exit.record.time_ns,
        .status = (int)source->exit.status,
        .is_oom_victim = source->exit.is_oom_victim,
    };
    if (!process->is_jvm || process->config.is_forked_without_exec || death__cause(&death) == NO_DEATH)
        return POLL_IDLE;
    process_sink__set(process->emitter, "death", death__phrase(&death).text);
    death.last_event_ns = clock_now_ns();
    const struct death_listener *listener = &process->session->options.death_listener;
    listener->take(listener->context, &death);
    return POLL_IDLE;
}

const struct source_ops death_source = { .open = open_death, .free = free, .take = take, .poll = poll_death };
