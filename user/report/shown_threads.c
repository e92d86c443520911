#include "report/shown_threads.h"

#include "report/frame_names.h"

static const struct thread *group_of(struct dictionary *dict, const struct thread_info *info)
{
    struct thread_info group = {
        .process = info->process,
        .os_name = dictionary__text(dict, ""),
        .java_name = dictionary__group_name(dict, info->java_name ? info->java_name->text : ""),
        .is_virtual = true,
    };
    return dictionary__thread(dict, &group);
}

// Other tools' recordings name no process, so in those the same tid may be another file's thread. The name decides.
static uint64_t identity_of(struct dictionary *dict, const struct thread *thread)
{
    const struct process *process = thread->info.process;
    return process ? (uint64_t)process->entry.id << 32 | thread->info.tid : thread_frame(dict, thread)->entry.id;
}

static const struct thread *find(struct shown_threads *shown, struct dictionary *dict, const struct thread *thread,
                                 bool renames)
{
    if (!thread || thread->info.is_virtual || !thread->info.tid)
        return thread && thread->info.is_virtual ? group_of(dict, &thread->info) : thread;
    const struct thread_info *info = &thread->info;
    struct thread *copy = map__get(&shown->by_entry, (uintptr_t)thread);
    if (!copy) {
        // With another Java id, the tid has been reused, or its thread has left the JVM and attached again.
        uint64_t identity = identity_of(dict, thread);
        copy = map__get(&shown->by_identity, identity);
        if (!copy || (copy->info.java_id && info->java_id && copy->info.java_id != info->java_id)) {
            array__push(&shown->owned, copy = mem_copy(thread, sizeof(*thread)));
            map__put(&shown->by_identity, identity, copy);
        }
        map__put(&shown->by_entry, (uintptr_t)thread, copy);
    }
    if (renames && (info->java_name || !copy->info.java_name))
        copy->info = *info;
    return copy;
}

const struct thread *shown_threads__get(struct shown_threads *shown, struct dictionary *dict,
                                        const struct thread *thread)
{
    return find(shown, dict, thread, true);
}

const struct thread *shown_threads__peek(struct shown_threads *shown, struct dictionary *dict,
                                         const struct thread *thread)
{
    return find(shown, dict, thread, false);
}

void shown_threads__free(struct shown_threads *shown)
{
    array__each (thread, &shown->owned)
        free(*thread);
    array__free(&shown->owned);
    map__free(&shown->by_entry);
    map__free(&shown->by_identity);
}
