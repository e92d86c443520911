#include "model/context.h"

#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

_Static_assert((MAX_LABEL_KEY_BYTES + MAX_LABEL_VALUE_BYTES + 2) * MAX_LABELS <= MAX_SYMBOL_BYTES,
               "the text of a label set is never cut");

struct label_builder {
    struct label items[MAX_LABELS]; // sorted by key
    size_t count;
};

static const struct symbol *clean(struct dictionary *dict, const char *bytes, size_t size, size_t max_bytes,
                                  const char *separators)
{
    char text[MAX_LABEL_VALUE_BYTES + 1];
    text_clean(bytes, size, text, max_bytes + 1);
    for (char *at = text; (at = strpbrk(at, separators));)
        *at = '_';
    return dictionary__text(dict, text);
}

static void set_label(struct label_builder *builder, struct dictionary *dict, const char *key, size_t key_size,
                      const char *value, size_t value_size)
{
    if (!key_size)
        return;
    struct label label = { clean(dict, key, key_size, MAX_LABEL_KEY_BYTES, "=\n"),
                           clean(dict, value, value_size, MAX_LABEL_VALUE_BYTES, "\n") };
    size_t at = 0;
    while (at < builder->count && strcmp(builder->items[at].key->text, label.key->text) < 0)
        at++;
    if (at == builder->count || builder->items[at].key != label.key) {
        if (builder->count == MAX_LABELS)
            return;
        memmove(&builder->items[at + 1], &builder->items[at], (builder->count++ - at) * sizeof(label));
    }
    builder->items[at] = label;
}

static const struct label_set *finish(const struct label_builder *builder, struct dictionary *dict)
{
    if (!builder->count)
        return NULL;
    struct buffer text = { 0 };
    for (size_t i = 0; i < builder->count; i++)
        buffer__printf(&text, "%s%s=%s", i ? "\n" : "", builder->items[i].key->text, builder->items[i].value->text);
    const struct label_set *labels =
        dictionary__label_set(dict, dictionary__text(dict, buffer__text(&text)), builder->items, builder->count);
    buffer__free(&text);
    return labels;
}

const struct label_set *dictionary__with_label(struct dictionary *dict, const struct label_set *labels, const char *key,
                                               const char *value)
{
    struct label_builder builder = { 0 };
    for (; labels && builder.count < labels->count; builder.count++)
        builder.items[builder.count] = labels->items[builder.count];
    set_label(&builder, dict, key, strlen(key), value, strlen(value));
    return finish(&builder, dict);
}

const struct label_set *dictionary__parse_labels(struct dictionary *dict, const char *text)
{
    struct label_builder builder = { 0 };
    while (*text) {
        const char *end = strchrnul(text, '\n'), *equals = memchr(text, '=', end - text);
        if (equals)
            set_label(&builder, dict, text, equals - text, equals + 1, end - equals - 1);
        text = *end ? end + 1 : end;
    }
    return finish(&builder, dict);
}

const struct label_set *dictionary__span_labels(struct dictionary *dict, const char *span_name, const char *endpoint)
{
    struct label_builder builder = { 0 };
    if (span_name[0])
        set_label(&builder, dict, LABEL_SPAN_NAME, strlen(LABEL_SPAN_NAME), span_name, strlen(span_name));
    if (endpoint[0])
        set_label(&builder, dict, LABEL_ENDPOINT, strlen(LABEL_ENDPOINT), endpoint, strlen(endpoint));
    return finish(&builder, dict);
}

const struct symbol *label_set__find(const struct label_set *labels, const char *key)
{
    for (size_t i = 0; labels && i < labels->count; i++) {
        if (strcmp(labels->items[i].key->text, key) == 0)
            return labels->items[i].value;
    }
    return NULL;
}
