#include "export/label_table.h"

#include <sys/param.h>

#include "pyroscope.pb-c.h"

#define MESSAGE(Type, type, ...) \
    (&(Pyroscope__##Type){ .base = PROTOBUF_C_MESSAGE_INIT(&pyroscope__##type##__descriptor), __VA_ARGS__ })

// Protobuf messages that follow each other parse as one, with their lists joined.
static void append(struct label_table *table, const Pyroscope__LabelsSnapshot *part)
{
    uint8_t *room = buffer__room(&table->bytes, pyroscope__labels_snapshot__get_packed_size(part));
    table->bytes.size += pyroscope__labels_snapshot__pack(part, room);
}

static bool is_new(struct label_table *table, const void *object)
{
    bool is_listed = map__get(&table->listed, (uintptr_t)object);
    map__put(&table->listed, (uintptr_t)object, object);
    return !is_listed;
}

static int64_t string_of(struct label_table *table, const struct symbol *symbol)
{
    Pyroscope__StringEntry *entry =
        MESSAGE(StringEntry, string_entry, .key = symbol->entry.id, .value = (char *)symbol->text);
    if (is_new(table, symbol))
        append(table, MESSAGE(LabelsSnapshot, labels_snapshot, .n_strings = 1, .strings = &entry));
    return symbol->entry.id;
}

void label_table__add(struct label_table *table, const struct label_set *labels)
{
    if (!labels || !is_new(table, labels))
        return;
    Pyroscope__LabelEntry entries[MAX_LABELS], *list[MAX_LABELS];
    size_t count = MIN(labels->count, MAX_LABELS);
    for (size_t i = 0; i < count; i++) {
        int64_t key = string_of(table, labels->items[i].key), value = string_of(table, labels->items[i].value);
        entries[i] = *MESSAGE(LabelEntry, label_entry, .key = key, .value = value);
        list[i] = &entries[i];
    }
    Pyroscope__ContextEntry *context = MESSAGE(ContextEntry, context_entry, .key = labels->entry.id,
                                               .value = MESSAGE(Context, context, .n_labels = count, .labels = list));
    append(table, MESSAGE(LabelsSnapshot, labels_snapshot, .n_contexts = 1, .contexts = &context));
}

void label_table__free(struct label_table *table)
{
    buffer__free(&table->bytes);
    map__free(&table->listed);
}
