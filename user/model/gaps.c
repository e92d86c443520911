#include "model/gaps.h"

#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

struct event open_gap__event(const struct open_gap *gap, uint64_t time_ns)
{
    return (struct event){
        .kind = EVENT_GAP, .time_ns = time_ns, .count = 1, .name = gap->description, .gap.affects = gap->affects
    };
}

bool gap_list__open(gap_list *gaps, struct dictionary *dict, const char *topic, const char *affects, const char *format,
                    va_list arguments, struct event *event)
{
    char description[MAX_SYMBOL_BYTES];
    vsnprintf(description, sizeof(description), format, arguments);
    struct open_gap gap = { topic, dictionary__text(dict, affects), dictionary__text(dict, description) };
    array__each (known, gaps) {
        if (strcmp(known->topic, topic) == 0 && known->description == gap.description)
            return false;
    }
    gap_list__close(gaps, topic);
    dictionary_ref(gap.affects);
    dictionary_ref(gap.description);
    array__push(gaps, gap);
    *event = open_gap__event(&gap, clock_now_ns());
    return true;
}

static void release(const struct open_gap *gap)
{
    dictionary_unref(gap->affects);
    dictionary_unref(gap->description);
}

void gap_list__close(gap_list *gaps, const char *topic)
{
    for (size_t i = gaps->count; i-- > 0;) {
        if (strcmp(gaps->items[i].topic, topic) == 0) {
            release(&gaps->items[i]);
            array__swap_remove(gaps, i);
        }
    }
}

void gap_list__free(gap_list *gaps)
{
    array__each (gap, gaps)
        release(gap);
    array__free(gaps);
}

bool setting_hides_inlining(const struct event *event)
{
    return event->kind == EVENT_SETTING && strcmp(event->name->text, "DebugNonSafepoints") == 0 &&
           strcmp(event->setting.value->text, "false") == 0;
}

bool gap_from_setting(struct dictionary *dict, const struct event *setting, struct event *gap)
{
    static const char partly_running[] = "running; ";
    if (setting->kind != EVENT_SETTING)
        return false;
    const char *name = setting->name->text, *value = setting->setting.value->text;
    const char *description, *affects = AFFECTS_AGENT_EVENTS;
    if (setting_hides_inlining(setting)) {
        description = GAP_HIDDEN_INLINING;
        affects = AFFECTS_SAMPLES;
    } else if (strcmp(name, "agent") == 0 && text_starts_with(value, "no agent")) {
        description = value;
    } else if (strcmp(name, "agent") == 0 && text_starts_with(value, partly_running)) {
        description = value + strlen(partly_running);
    } else {
        return false;
    }
    *gap = open_gap__event(&(struct open_gap){ .affects = dictionary__text(dict, affects),
                                               .description = dictionary__text(dict, description) },
                           setting->time_ns);
    gap->process = setting->process;
    return true;
}

bool kind_list_has(const char *list, const char *name)
{
    for (size_t length; *list; list += length + strspn(list + length, ", ")) {
        length = strcspn(list, ",");
        if (length == strlen(name) && strncasecmp(list, name, length) == 0)
            return true;
    }
    return false;
}
