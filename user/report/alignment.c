#include "report/alignment.h"

#include <ctype.h>

#include "base/text.h"
#include "model/process_name.h"
#include "report/phrases.h"
#include "report/text_frames.h"

struct alignment {
    struct report *report;
    struct dictionary *dict;
    struct map library_names; // the symbol of a build id -> the name under which it was first seen
    struct map known_frames;  // a frame as it was read -> the frame that is compared
    ARRAY(const struct frame *) frames;
};

// Returns the stack that results from applying `change` to each frame.
static const struct stack *map_frames(struct alignment *alignment, const struct stack *stack,
                                      const struct frame *(*change)(struct alignment *, const struct frame *))
{
    alignment->frames.count = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = map__get(&alignment->known_frames, (uintptr_t)stack->frames[i]);
        if (!frame)
            map__put(&alignment->known_frames, (uintptr_t)stack->frames[i],
                     frame = change(alignment, stack->frames[i]));
        array__push(&alignment->frames, frame);
    }
    return dictionary__stack(alignment->dict, alignment->frames.items, alignment->frames.count);
}

// A library that is unpacked from a jar has another name in each run, and so has each of its unnamed functions.
static const struct frame *under_first_name(struct alignment *alignment, const struct frame *frame)
{
    const struct type *library = frame->method->type;
    if (!library->build_id)
        return frame;
    const struct symbol *first = map__get(&alignment->library_names, (uintptr_t)library->build_id);
    if (!first)
        map__put(&alignment->library_names, (uintptr_t)library->build_id, first = library->name);
    const char *function = frame->method->name->text;
    if (first == library->name || !text_starts_with(function, library->name->text) ||
        !text_starts_with(function + library->name->length, "+0x"))
        return frame;
    char *name = mem_format("%s%s", first->text, function + library->name->length);
    frame = dictionary__native_frame(alignment->dict, first->text, name, frame->kind);
    free(name);
    return frame;
}

// Collapsed text knows less about a frame than a recording does, so the frame keeps only what its name tells.
static const struct frame *as_in_text(struct alignment *alignment, const struct frame *frame)
{
    struct dictionary *dict = alignment->dict;
    char *name = mem_string(text_frame_spell(dict, frame_names__of(&alignment->report->plain_naming, frame))->text);
    uint32_t line = frame->line;
    char *colon = strrchr(name, ':');
    if (colon && colon > name && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) {
        line = strtoul(colon + 1, NULL, 10);
        *colon = '\0';
    }
    frame = text_frame_parse(dict, name);
    free(name);
    return dictionary__frame(dict, frame->method, frame->kind, line, 0);
}

// As in "Main (4121)" or "[worker] (4122)".
static bool ends_in_id(const char *name)
{
    const char *id = strrchr(name, ' ');
    return id && id[1] == '(' && isdigit((unsigned char)id[2]) &&
           strcmp(id + 2 + strspn(id + 2, "0123456789"), ")") == 0;
}

// Whether the name looks like that of a detail frame: the class of an object or a lock, or the reason for a wait.
static bool looks_like_detail(const struct series *series, const char *name)
{
    if (series->unit == VALUE_NANOSECONDS && name[0] == '[')
        return true;
    if (!event_kind_has(series->kind, KIND_HAS_CLASS))
        return false;
    const char *simple = strrchr(name, '.');
    return text_ends_with(name, "[]") || isupper((unsigned char)*(simple ? simple + 1 : name));
}

// Guesses from its name and position whether a report added this frame. Returns the LIBRARY_ name of its role, or NULL
// for a frame of real code.
static const char *role_of(const struct series *series, const struct stack *stack, size_t index, const char *name)
{
    bool is_thread = name[0] == '[' && (ends_in_id(name) || strstr(name, " tid="));
    if (index + 2 >= stack->depth && is_thread)
        return LIBRARY_THREAD;
    if (index + 1 == stack->depth && ends_in_id(name))
        return LIBRARY_PROCESS;
    if (index == 0 && stack->depth > 1 && looks_like_detail(series, name))
        return LIBRARY_DETAIL;
    return name[0] == '[' ? LIBRARY_MARKER : NULL;
}

static void reduce_to_text(struct alignment *alignment, const struct series *series, struct bucket *bucket)
{
    struct report *report = alignment->report;
    struct line_options options = { .threads = report->options->threads, .details = true };
    const struct stack *stack = map_frames(alignment, bucket__stack(bucket, report->dict, options), as_in_text);
    alignment->frames.count = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        const char *name = frame_names__of(&report->plain_naming, stack->frames[i])->text;
        const char *role = role_of(series, stack, i, name);
        if (role && strcmp(role, LIBRARY_THREAD) == 0 && !options.threads && stack->depth > 1)
            continue;
        array__push(&alignment->frames,
                    role ? dictionary__native_frame(report->dict, role, name, FRAME_NATIVE) : stack->frames[i]);
    }
    bucket->stack = dictionary__stack(report->dict, alignment->frames.items, alignment->frames.count);
    bucket->detail = NULL;
    bucket->thread = NULL;
    bucket->is_idle = event_kind_has(series->kind, KIND_BLOCKED) && stack_is_idle(bucket->stack);
}

// The name of the bucket's process, or NULL if its stack has no frame for the process.
static const char *process_of(const struct bucket *bucket)
{
    const struct frame *outermost = bucket->stack->frames[bucket->stack->depth - 1];
    return frame__is_in(outermost, LIBRARY_PROCESS) ? outermost->method->name->text : NULL;
}

static bool is_of_program(const struct bucket *bucket, const struct symbol *program)
{
    return process_of(bucket) && process_name__has_program(process_of(bucket), program->text);
}

struct owners {
    bool has_named, has_unnamed; // stacks, by whether they name their process
    bool has_theirs, has_others; // whether a program is the other side's only program, or another
};

static struct owners owners_of(const struct report *report, int side)
{
    const struct report_side *other = &report->sides[!side];
    struct owners owners = { 0 };
    array__each (series, &report->series) {
        array__each (bucket, &(*series)->buckets) {
            if (bucket->slot != side || bucket->stack == report->no_stack)
                continue;
            *(process_of(bucket) ? &owners.has_named : &owners.has_unnamed) = true;
            bool is_theirs = other->program && !other->has_more_programs && is_of_program(bucket, other->program);
            *(is_theirs ? &owners.has_theirs : &owners.has_others) = true;
        }
    }
    return owners;
}

// Removes the process frame from every stack. With a `program`, also removes the buckets of all other programs from
// `side`.
static void drop_processes(struct report *report, int side, const struct symbol *program)
{
    array__each (series, &report->series) {
        size_t kept = 0;
        array__each (bucket, &(*series)->buckets) {
            if (program && bucket->slot == side && !is_of_program(bucket, program))
                continue;
            const struct stack *stack = bucket->stack;
            if (process_of(bucket))
                bucket->stack = stack->depth > 1 ? dictionary__stack(report->dict, stack->frames, stack->depth - 1)
                                                 : report->no_stack;
            (*series)->buckets.items[kept++] = *bucket;
        }
        (*series)->buckets.count = kept;
    }
}

// A recording of several processes names them in its stacks. A recording of one process does not, and that of a command
// names only the command's descendants. If the sides differ in this, the names are dropped.
static void align_processes(struct report *report)
{
    struct owners owners[2] = { owners_of(report, 0), owners_of(report, 1) };
    if (!owners[0].has_unnamed && !owners[1].has_unnamed)
        return;
    int side = owners[0].has_unnamed; // the one that may name them all
    bool names_all = owners[side].has_named && !owners[side].has_unnamed;
    const struct symbol *program = names_all && owners[side].has_theirs ? report->sides[!side].program : NULL;
    drop_processes(report, side, program);

    struct buffer *note = &report->alignment_note;
    const char *const labels[] = { "before", "after" };
    if (program && owners[side].has_others) {
        buffer__printf(note, "Only ");
        phrase_name(note, program->text);
        buffer__printf(note, " is compared: %s has no other program, so those of %s are left out.", labels[!side],
                       labels[side]);
    } else if (names_all && !program) {
        buffer__printf(note, "Only %s names its processes, so they are added up.", labels[side]);
    }
}

void align_sides(struct report *report)
{
    struct alignment alignment = { .report = report, .dict = report->dict };
    bool has_text = report->sides[0].has_text || report->sides[1].has_text;
    array__each (series, &report->series) {
        array__each (bucket, &(*series)->buckets) {
            if (has_text)
                reduce_to_text(&alignment, *series, bucket);
            else
                bucket->stack = map_frames(&alignment, bucket->stack, under_first_name);
        }
    }
    align_processes(report);
    array__each (series, &report->series)
        series__rehash(*series);
    map__free(&alignment.library_names);
    map__free(&alignment.known_frames);
    array__free(&alignment.frames);
}
