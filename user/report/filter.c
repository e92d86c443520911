#include "report/filter.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "host/program.h"
#include "model/process_name.h"

enum { JUDGED = 1, WANTED = 2, INCLUDED = 2, EXCLUDED = 4 };

// Whether the text has brackets that stand for themselves, as in [truncated], [park] Gate, [broken: and byte[]. A
// regular expression would take them for sets of characters.
static bool has_plain_brackets(const char *text)
{
    const char *closing = strchr(text, ']');
    return strstr(text, "[]") || (text[0] == '[' && (!closing || !closing[1] || closing[1] == ' '));
}

static bool has_plain_alternative(const char *text)
{
    bool found = false;
    char *copy = mem_string(text), *unread = copy;
    while (unread && !found)
        found = has_plain_brackets(strsep(&unread, "|"));
    free(copy);
    return found;
}

int filter__add_pattern(struct filter *filter, bool include, const char *text, struct error *error)
{
    if (strchr(text, '|') && has_plain_alternative(text))
        return error__set(error, EINVAL, "'%s' mixes | with a name that has brackets; repeat the option for each",
                          text);
    struct pattern *pattern = mem_new(struct pattern);
    pattern->text = text;
    pattern->is_plain = has_plain_brackets(text);
    int code = pattern->is_plain ? 0 : regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB);
    if (code != 0) {
        char cause[128];
        regerror(code, &pattern->regex, cause, sizeof(cause));
        free(pattern);
        return error__set(error, EINVAL, "'%s' is no regular expression (%s); %s", text, cause,
                          text[0] == '*' ? "it matches anywhere in a name, so leave out the leading *"
                                         : "put a \\ before a bracket that stands for itself");
    }
    if (include)
        array__push(&filter->includes, pattern);
    else
        array__push(&filter->excludes, pattern);
    return 0;
}

static void free_patterns(struct pattern **patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!patterns[i]->is_plain)
            regfree(&patterns[i]->regex);
        free(patterns[i]);
    }
    free((void *)patterns);
}

void filter__free(struct filter *filter)
{
    free_patterns(filter->includes.items, filter->includes.count);
    free_patterns(filter->excludes.items, filter->excludes.count);
    array__each (option, &filter->given)
        free(option->value);
    array__free(&filter->given);
    array__free(&filter->pids);
    array__free(&filter->programs);
    array__free(&filter->programs_seen);
    array__free(&filter->pods);
    array__free(&filter->threads);
    array__free(&filter->labels);
    trace_filter__free(&filter->ids);
    map__free(&filter->verdicts);
}

static bool selects_processes(const struct filter *filter)
{
    return filter->pids.count || filter->programs.count || filter->pods.count;
}

bool filter__is_empty(const struct filter *filter)
{
    return !filter->from.is_set && !filter->to.is_set && !selects_processes(filter) && !filter->threads.count &&
           !filter->labels.count && !filter->states && !filter->min_duration_ns && !filter->includes.count &&
           !filter->excludes.count && trace_filter__is_empty(&filter->ids);
}

static uint64_t recall(const struct filter *filter, const void *object)
{
    return map__number(&filter->verdicts, (uintptr_t)object);
}

static uint64_t remember(struct filter *filter, const void *object, uint64_t verdict)
{
    map__put_number(&filter->verdicts, (uintptr_t)object, verdict | JUDGED);
    return verdict;
}

// A name that is pasted as it is matches itself, whatever characters it has. So does a pool's, such as
// "elasticsearch[node][T#*]", whose brackets fnmatch would take for sets.
static bool is_named(const char *pattern, const char *name)
{
    if (fnmatch(pattern, name, 0) == 0)
        return true;
    struct buffer escaped = { 0 };
    for (; *pattern; pattern++) {
        buffer__append(&escaped, "\\", *pattern == '[' || *pattern == '\\');
        buffer__append(&escaped, pattern, 1);
    }
    bool matches = fnmatch(buffer__text(&escaped), name, 0) == 0;
    buffer__free(&escaped);
    return matches;
}

static void note_program(struct filter *filter, const struct symbol *name)
{
    array__each (known, &filter->programs_seen) {
        if (*known == name)
            return;
    }
    array__push(&filter->programs_seen, name);
}

static bool judge_process(struct filter *filter, const struct process_info *info)
{
    bool pid_fits = !filter->pids.count && !filter->programs.count, pod_fits = !filter->pods.count;
    array__each (pid, &filter->pids)
        pid_fits |= *pid == info->pid;
    if (filter->programs.count && info->name) {
        note_program(filter, info->name);
        array__each (program, &filter->programs)
            pid_fits |= program_is_called(info->name->text, *program);
    }
    if (info->pod) {
        struct buffer full_name = { 0 };
        process_name__pod(&full_name, info);
        array__each (pod, &filter->pods)
            pod_fits |= is_named(*pod, strchr(*pod, '/') ? buffer__text(&full_name) : info->pod->text);
        buffer__free(&full_name);
    }
    return pid_fits && pod_fits;
}

bool filter__wants_process(struct filter *filter, const struct process *process)
{
    if (!process || !selects_processes(filter))
        return !selects_processes(filter);
    uint64_t verdict = recall(filter, process);
    return (verdict ? verdict : remember(filter, process, judge_process(filter, &process->info) * WANTED)) & WANTED;
}

static bool wants_thread(struct filter *filter, const struct thread *thread)
{
    uint64_t verdict = thread ? recall(filter, thread) : JUDGED;
    if (verdict)
        return verdict & WANTED;
    // A virtual thread is also found by the tid and the names of its carrier.
    const struct thread_info *info = &thread->info;
    char tid[16], java_id[24];
    snprintf(tid, sizeof(tid), "%u", info->tid);
    snprintf(java_id, sizeof(java_id), "#%" PRIu64, info->java_id);
    array__each (pattern, &filter->threads) {
        if (strcmp(*pattern, tid) == 0 || is_named(*pattern, thread_name(thread)) ||
            (info->java_id && strcmp(*pattern, java_id) == 0) || is_named(*pattern, info->os_name->text) ||
            (info->carrier_name && is_named(*pattern, info->carrier_name->text)))
            verdict = WANTED;
    }
    return remember(filter, thread, verdict);
}

static bool matches_key(const struct filter *filter, const struct label_set *labels, const char *key)
{
    const struct symbol *value = label_set__find(labels, key);
    array__each (pattern, &filter->labels) {
        if (value && strcmp(pattern->key, key) == 0 && is_named(pattern->value, value->text))
            return true;
    }
    return false;
}

static bool wants_labels(struct filter *filter, const struct label_set *labels)
{
    uint64_t verdict = labels ? recall(filter, labels) : JUDGED;
    if (verdict)
        return verdict & WANTED;
    bool matches_all = true;
    array__each (pattern, &filter->labels)
        matches_all &= matches_key(filter, labels, pattern->key);
    return remember(filter, labels, matches_all ? WANTED : 0);
}

static bool any_matches(struct pattern *const *patterns, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        // Java's names are full of $, and people paste them, so a literal match counts too.
        if (strstr(name, patterns[i]->text) ||
            (!patterns[i]->is_plain && regexec(&patterns[i]->regex, name, 0, NULL, 0) == 0))
            return true;
    }
    return false;
}

static uint64_t judge_name(struct filter *filter, const struct symbol *name)
{
    uint64_t verdict = recall(filter, name);
    if (verdict)
        return verdict;
    struct buffer shown = { 0 }; // as text prints it
    append_class_without_address(&shown, name->text);
    const char *forms[] = { name->text, buffer__text(&shown) };
    for (size_t i = 0; i < 1U + (shown.size != name->length); i++)
        verdict |= any_matches(filter->includes.items, filter->includes.count, forms[i]) * INCLUDED |
                   any_matches(filter->excludes.items, filter->excludes.count, forms[i]) * EXCLUDED;
    buffer__free(&shown);
    return remember(filter, name, verdict);
}

static bool wants_names(struct filter *filter, struct frame_names *naming, const struct event *event,
                        const struct frame *detail)
{
    const struct stack *stack = event->stack;
    uint64_t verdict = stack ? recall(filter, stack) : JUDGED;
    if (!verdict) {
        for (size_t i = 0; i < stack->depth; i++)
            verdict |= judge_name(filter, frame_names__of(naming, stack->frames[i]));
        remember(filter, stack, verdict);
    }
    if (event->type) {
        uint64_t known = recall(filter, event->type);
        verdict |=
            known ? known : remember(filter, event->type, judge_name(filter, type_name(naming->dict, event->type)));
    }
    if (detail)
        verdict |= judge_name(filter, detail->method->name);
    return !(verdict & EXCLUDED) && (verdict & INCLUDED || !filter->includes.count);
}

bool filter__wants(struct filter *filter, struct frame_names *naming, const struct event *event,
                   const struct frame *detail)
{
    enum thread_state state =
        event_kind_has(event->kind, KIND_LOCK) || event->kind == EVENT_PINNED ? THREAD_SLEEPING : event->state;
    if (filter->states && !(filter->states & 1U << state))
        return false;
    if (event_kinds[event->kind].class == EVENT_CLASS_WAIT && event->duration_ns < filter->min_duration_ns)
        return false;
    return trace_filter__wants(&filter->ids, &event->context) && filter__wants_process(filter, event->process) &&
           (!filter->threads.count || wants_thread(filter, event->thread)) &&
           (!filter->labels.count || wants_labels(filter, event->context.labels)) &&
           (filter->includes.count + filter->excludes.count == 0 || wants_names(filter, naming, event, detail));
}
