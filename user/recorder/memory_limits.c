#include "recorder/memory_limits.h"

#include <sys/param.h>

#include "host/procfs.h"
#include "symbols/library_cache.h"

void memory_limits_apply(struct session *session, const struct memory_guard *guard)
{
    struct library_cache *libraries = session->unwind ? unwind_shared__library_cache(session->unwind) : NULL;
    size_t used = session->backlog_bytes + (libraries ? library_cache__bytes(libraries) : 0);
    struct memory_budget budget = memory_guard__budget(guard, used);
    session->memory_is_short = budget.is_short;
    session->max_backlog_bytes = MIN(session->usual_backlog_bytes, budget.backlog);
    output_writer__limit(session->output, budget.unwritten);
    if (libraries)
        library_cache__limit(libraries, budget.tables);
}

void memory_limits_report_tables(struct session *session, const struct memory_guard *guard)
{
    const char *path = library_cache__lacking_tables(unwind_shared__library_cache(session->unwind));
    if (!path)
        output_writer__close_gap(session->output, "tables");
    else if (!session->lacks_tables)
        output_writer__open_gap(
            session->output, "tables", AFFECTS_BPF_EVENTS,
            "some native code, such as that of %s, has no names or no callers, to keep weft within its "
            "memory; %srecord fewer processes",
            path, memory_guard__has_limit(guard) ? "raise its cgroup's limit, or " : "");
    session->lacks_tables = path;
}

void memory_limits_check_sharing(struct memory_guard *guard, const struct process_manager *manager)
{
    bool is_shared = false;
    struct profiled_process *profiled;
    for (size_t i = 0; memory_guard__has_limit(guard) && !is_shared && (profiled = process_manager__at(manager, i));
         i++) {
        // A recording of the host has weft itself, its helpers, and any `weft dump` beside it.
        is_shared = memory_guard__is_shared_with(guard, profiled_process__cgroup(profiled)) &&
                    !procfs_runs_own_program(target__proc(profiled_process__target(profiled)));
    }
    memory_guard__offer_to_die_first(guard, is_shared);
}
