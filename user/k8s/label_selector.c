#include "k8s/label_selector.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define VALUE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

// Met if the label exists and, when `values` is not empty, has one of them. `negated` inverts that.
struct requirement {
    char *key;
    ARRAY(char *) values;
    bool negated;
};

struct label_selector {
    ARRAY(struct requirement) requirements;
};

static bool skip(const char **text, const char *token)
{
    *text += strspn(*text, " \t");
    bool found = text_starts_with(*text, token);
    *text += found ? strlen(token) : 0;
    return found;
}

static char *take_word(const char **text, const char *characters)
{
    skip(text, "");
    size_t length = strspn(*text, characters);
    *text += length;
    return mem_format("%.*s", (int)length, *text - length);
}

static bool take_set(const char **text, struct requirement *requirement)
{
    if (!skip(text, "("))
        return false;
    do
        array__push(&requirement->values, take_word(text, VALUE_CHARACTERS));
    while (skip(text, ","));
    return skip(text, ")");
}

static bool take_requirement(const char **text, struct requirement *requirement)
{
    requirement->negated = skip(text, "!");
    requirement->key = take_word(text, VALUE_CHARACTERS "/");
    if (!requirement->key[0] || requirement->negated)
        return requirement->key[0];

    if ((requirement->negated = skip(text, "!=")) || skip(text, "==") || skip(text, "=")) {
        array__push(&requirement->values, take_word(text, VALUE_CHARACTERS));
        return true;
    }
    if ((requirement->negated = skip(text, "notin")) || skip(text, "in"))
        return take_set(text, requirement);
    return true;
}

int label_selector__new(const char *text, struct label_selector **result, struct error *error)
{
    struct label_selector *selector = mem_new(struct label_selector);
    const char *unread = text;
    bool valid;
    do {
        struct requirement requirement = { 0 };
        valid = take_requirement(&unread, &requirement);
        array__push(&selector->requirements, requirement);
    } while (valid && skip(&unread, ","));
    if (!valid || *unread) {
        label_selector__free(selector);
        return error__set(error, EINVAL,
                          "--selector: '%s' goes wrong at character %td; write it as for kubectl, such as "
                          "'app=cart,env in (prod,canary)'",
                          text, unread - text + 1);
    }
    *result = selector;
    return 0;
}

void label_selector__free(struct label_selector *selector)
{
    if (!selector)
        return;
    array__each (requirement, &selector->requirements) {
        array__each (value, &requirement->values)
            free(*value);
        array__free(&requirement->values);
        free(requirement->key);
    }
    array__free(&selector->requirements);
    free(selector);
}

static bool is_met(const struct requirement *requirement, const json_t *labels)
{
    const char *value = json_string_value(json_object_get(labels, requirement->key));
    bool found = value && requirement->values.count == 0;
    for (size_t i = 0; value && i < requirement->values.count; i++)
        found |= strcmp(value, requirement->values.items[i]) == 0;
    return found != requirement->negated;
}

bool label_selector__matches(const struct label_selector *selector, const json_t *labels)
{
    for (size_t i = 0; i < selector->requirements.count; i++) {
        if (!is_met(&selector->requirements.items[i], labels))
            return false;
    }
    return true;
}
