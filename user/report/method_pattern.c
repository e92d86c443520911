#include "report/method_pattern.h"

#include "base/text.h"

enum { OTHER = 1, MATCH };

struct method_pattern {
    struct report *report;
    char *whole, *bare; // with dots for separators; `bare` lacks the parentheses and what is in them
    struct map verdicts;
};

// pkg/Outer$Inner#method and Class::method, with a dot for each separator. The caller frees it.
static char *dotted(const char *name)
{
    struct buffer text = { 0 };
    for (; *name; name++) {
        bool is_scope = text_starts_with(name, "::");
        name += is_scope;
        buffer__append(&text, is_scope || strchr("/$#", *name) ? "." : name, 1);
    }
    return buffer__text(&text);
}

struct method_pattern *method_pattern__new(struct report *report, const char *text)
{
    text += strspn(text, " \t");
    text += text_starts_with(text, "at ") ? strlen("at ") : 0;
    text += text_starts_with(text, "java.base/") ? strlen("java.base/") : 0;
    char *whole = dotted(text), *remark = strstr(whole, "  "); // such as "  [native]"
    char *end = remark ? remark : whole + strlen(whole);
    while (end > whole && end[-1] == ' ')
        end--;
    *end = '\0';
    // With --signatures, the parameters choose among overloads.
    size_t length = report->options->signatures ? strlen(whole) : strcspn(whole, "(");
    struct method_pattern *pattern = mem_new(struct method_pattern);
    *pattern = (struct method_pattern){ report, whole, .bare = mem_format("%.*s", (int)length, whole) };
    return pattern;
}

void method_pattern__free(struct method_pattern *pattern)
{
    if (!pattern)
        return;
    free(pattern->whole);
    free(pattern->bare);
    map__free(&pattern->verdicts);
    free(pattern);
}

static bool ends_with_words(const char *name, const char *end)
{
    size_t start = strlen(name) - strlen(end);
    return end[0] && text_ends_with(name, end) && (start == 0 || name[start - 1] == '.');
}

static bool fits(const struct method_pattern *pattern, const char *name)
{
    char *text = dotted(name);
    bool result = ends_with_words(text, pattern->whole) || ends_with_words(text, pattern->bare);
    free(text);
    return result;
}

static bool judge(const struct method_pattern *pattern, const struct frame *frame)
{
    const char *plain = frame_names__of(&pattern->report->plain_naming, frame)->text;
    char *with_line = mem_format("%s:%u", plain, frame->line);
    bool result = fits(pattern, plain) || fits(pattern, with_line) ||
                  fits(pattern, frame_names__of(&pattern->report->naming, frame)->text);
    free(with_line);
    return result;
}

bool method_pattern__matches(void *context, const struct frame *frame)
{
    struct method_pattern *pattern = context;
    uint64_t verdict = map__number(&pattern->verdicts, (uintptr_t)frame);
    if (!verdict)
        map__put_number(&pattern->verdicts, (uintptr_t)frame, verdict = judge(pattern, frame) ? MATCH : OTHER);
    return verdict == MATCH;
}

enum resemblance method_pattern__resemblance(const struct method_pattern *pattern, const struct frame *frame)
{
    char *name = mem_format("%.*s", (int)strcspn(pattern->whole, "(:"), pattern->whole), *dot = strrchr(name, '.');
    const char *word = dot ? dot + 1 : name;
    char *text = dotted(frame_names__of(&pattern->report->plain_naming, frame)->text);
    enum resemblance result = !word[0] || !strcasestr(text, word) ? RESEMBLES_NOT
                              : strcasestr(text, name)            ? RESEMBLES_IN_ALL
                                                                  : RESEMBLES_IN_LAST_WORD;
    free(text);
    free(name);
    return result;
}
