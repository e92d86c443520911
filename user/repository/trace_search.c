#include "repository/trace_search.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"

struct chunk_search {
    struct trace_search *search;
    uint64_t file_ns;
};

static void take(void *context, const struct event *event)
{
    const struct chunk_search *chunk = context;
    struct trace_search *search = chunk->search;
    struct event part = *event;
    search->has_any_id |= event_context__has_trace(&event->context);
    if (!event->process || !trace_filter__wants(search->ids, &event->context) ||
        !event__clip(&part, search->from_ns, search->until_ns))
        return;
    map__put_number(&search->pids, event->process->info.pid, 1);
    // A sample stands for the time around it. An event may be written after its chunk has ended, into the next.
    uint64_t margin_ns = event_kinds[event->kind].unit == VALUE_SAMPLES && !event->duration_ns ? event->weight / 2 : 0;
    uint64_t start_ns = part.time_ns - MIN(margin_ns, part.time_ns);
    search->start_ns = search->end_ns ? MIN(search->start_ns, start_ns) : start_ns;
    search->end_ns = MAX(search->end_ns, MAX(event__end_ns(&part) + margin_ns, chunk->file_ns) + 1);
}

int trace_search__run(struct trace_search *search, int dir, const chunk_starts *starts)
{
    struct dictionary *dict = dictionary__new(0);
    int err = 0;
    for (size_t i = 0; i < starts->count && !err && (i == 0 || starts->items[i - 1] < search->until_ns); i++) {
        struct jfr_header header;
        SCOPED_FD fd = chunk_open(dir, starts->items[i], O_RDONLY, &header);
        err = fd == -EACCES ? fd : 0;
        if (fd < 0 || chunk_end_ns(&header) < search->from_ns)
            continue;
        struct chunk_search chunk = { search, starts->items[i] };
        chunk_read(fd, chunk.file_ns, dict, (struct event_sink){ take, &chunk }, &(struct error){ 0 });
        dictionary__sweep(dict);
    }
    dictionary__free(dict);
    return err;
}

bool trace_search__wants(const struct trace_search *search, const struct event *event)
{
    if (event->process && !map__number(&search->pids, event->process->info.pid))
        return false;
    return event_kinds[event->kind].class == EVENT_CLASS_META || event->kind == EVENT_SAFEPOINT ||
           trace_filter__wants(search->ids, &event->context);
}

void trace_search__free(struct trace_search *search)
{
    map__free(&search->pids);
}
