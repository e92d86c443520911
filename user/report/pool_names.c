#include "report/pool_names.h"

#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "report/ranking.h"

// So many names that differ in more than their last number are one pool. Fewer are more likely executors of one thread
// each, such as pool-1-thread-1 and pool-2-thread-1.
#define MIN_SCATTERED 4

// The name with a * for its last number. The 2 of "C2 CompilerThre" is part of a word, and does not count.
static const struct symbol *without_last_number(struct dictionary *dict, const struct symbol *name)
{
    for (size_t end = name->length; end; end--) {
        size_t start = end;
        while (start && isdigit((unsigned char)name->text[start - 1]))
            start--;
        if (start == end)
            continue;
        if (start && isalpha((unsigned char)name->text[start - 1]) && end < name->length)
            break;
        char *text = mem_format("%.*s*%s", (int)start, name->text, name->text + end);
        const struct symbol *pattern = dictionary__text(dict, text);
        free(text);
        return pattern;
    }
    return name;
}

struct map pool_names(struct dictionary *dict, const struct map *names)
{
    struct map close = { 0 }, scattered = { 0 }, pools = { 0 };
    map__each (slot, names)
        totals_add(&close, without_last_number(dict, (const void *)(uintptr_t)slot->key), 1);
    map__each (slot, names) {
        const struct symbol *name = (const void *)(uintptr_t)slot->key, *pattern = without_last_number(dict, name);
        if (map__number(&close, (uintptr_t)pattern) > 1)
            map__put(&pools, slot->key, pattern);
        else
            totals_add(&scattered, dictionary__group_name(dict, name->text), 1);
    }
    map__each (slot, names) {
        const struct symbol *name = (const void *)(uintptr_t)slot->key;
        const struct symbol *pattern = dictionary__group_name(dict, name->text);
        if (!map__get(&pools, slot->key))
            map__put(&pools, slot->key, map__number(&scattered, (uintptr_t)pattern) >= MIN_SCATTERED ? pattern : name);
    }
    map__free(&close);
    map__free(&scattered);
    return pools;
}
