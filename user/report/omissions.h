// What one set of recordings lacks: counted losses, gaps, kinds of event that were asked for and never came, and
// types of event that weft does not read.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

struct reported_gap {
    const struct symbol *description, *affects;
    const struct process *process; // the first that has it, or NULL
    struct map pids;               // of all that have it
};

// A zeroed one is empty.
struct omissions {
    struct map losses;                       // the symbol of a reason -> count
    struct map unread_stacks, unread_others; // the symbol of a type, with and without a stack -> its events
    ARRAY(struct reported_gap) gaps;
    struct map gap_positions;               // the symbol of a description -> its index in `gaps`, plus one
    ARRAY(const struct symbol *) requested; // the names of the kinds that were asked for
    bool awaits_end; // the recording that is being read says that it has a last chunk, which has not come
    bool is_part;    // see SETTING_IS_PART
};

// Takes a loss, a gap or a setting.
void omissions__take(struct omissions *omissions, struct dictionary *dict, const struct event *event);
// Adds a gap of the input itself, such as a file that is cut short.
void omissions__add_gap(struct omissions *omissions, struct dictionary *dict, const char *description);
void omissions__add_unread(struct omissions *omissions, const struct symbol *type, bool has_stacks, uint64_t count);
void omissions__free(struct omissions *omissions);

// Whether the gap affects the kind that -e calls `kind`, or for NULL any kind that the recording may have.
bool omissions__affects(const struct omissions *omissions, const struct reported_gap *gap, const char *kind);
// Appends a line for each loss, and for each gap that affects the kind that -e calls `kind`. If `kind` is NULL, it
// lists the gaps of any kind, and adds a line for the event types that were not read. `label` follows the first word of
// each line.
void omissions__describe(const struct omissions *omissions, struct buffer *out, const char *label, const char *kind);
