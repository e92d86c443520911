// The threads of a report's tables and frames. A recording has an entry for each name that a thread has had, and one
// for each virtual thread on each of its carriers. A report shows a platform thread once, under its latest name, and
// shows virtual threads in groups, since each lives for one task.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/dictionary.h"

// A zeroed one is empty.
struct shown_threads {
    struct map by_entry, by_identity;
    ARRAY(struct thread *) owned;
};

// NULL gives NULL. The result's name can change with later calls.
const struct thread *shown_threads__get(struct shown_threads *shown, struct dictionary *dict,
                                        const struct thread *thread);
// The same without changing its name, for an event that the filters leave out.
const struct thread *shown_threads__peek(struct shown_threads *shown, struct dictionary *dict,
                                         const struct thread *thread);
void shown_threads__free(struct shown_threads *shown);
