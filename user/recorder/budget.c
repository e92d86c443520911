#include "recorder/budget.h"

#include <sys/param.h>

#include "host/procfs.h"
#include "native/libraries.h"

void budget_apply(struct wiring *wiring, const struct headroom *headroom)
{
    struct libraries *libraries = wiring->unwind ? unwind_shared__libraries(wiring->unwind) : NULL;
    size_t used = wiring->backlog_bytes + (libraries ? libraries__bytes(libraries) : 0);
    struct memory_budget budget = headroom__budget(headroom, used);
    wiring->memory_is_short = budget.is_short;
    wiring->backlog_most_bytes = MIN(wiring->usual_backlog_bytes, budget.backlog);
    journal__limit(wiring->journal, budget.unwritten);
    if (libraries)
        libraries__limit(libraries, budget.tables);
}

void budget_report_tables(struct wiring *wiring, const struct headroom *headroom)
{
    const char *path = libraries__lacking_tables(unwind_shared__libraries(wiring->unwind));
    if (!path)
        journal__close_gap(wiring->journal, "tables");
    else if (!wiring->lacks_tables)
        journal__open_gap(wiring->journal, "tables", AFFECTS_BPF_EVENTS,
                          "some native code, such as that of %s, has no names or no callers, to keep weft within its "
                          "memory; %srecord fewer processes",
                          path, headroom__has_limit(headroom) ? "raise its cgroup's limit, or " : "");
    wiring->lacks_tables = path;
}

void budget_check_sharing(struct headroom *headroom, const struct census *census)
{
    bool is_shared = false;
    struct subject *subject;
    for (size_t i = 0; headroom__has_limit(headroom) && !is_shared && (subject = census__subject(census, i)); i++) {
        // A recording of the host has weft itself, its helpers, and any `weft dump` beside it.
        is_shared = headroom__is_shared_with(headroom, subject__cgroup(subject)) &&
                    !procfs_runs_own_program(target__proc(subject__target(subject)));
    }
    headroom__offer_to_die_first(headroom, is_shared);
}
