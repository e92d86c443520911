#include "report/signatures.h"

#include "base/text.h"

// Returns what follows the type, or NULL if it is malformed.
static const char *append_type(struct buffer *out, const char *type)
{
    static const char letters[] = "ZBCSIJFD";
    static const char *const primitives[] = { "boolean", "byte", "char", "short", "int", "long", "float", "double" };
    size_t dimensions = strspn(type, "[");
    type += dimensions;
    const char *letter = *type ? strchr(letters, *type) : NULL, *end = *type == 'L' ? strchr(type, ';') : type;
    if (letter) {
        buffer__printf(out, "%s", primitives[letter - letters]);
    } else if (*type == 'L' && end) {
        const char *name = type + 1;
        if (text_starts_with(name, "java/lang/") && strpbrk(name + strlen("java/lang/"), "/;") == end)
            name += strlen("java/lang/");
        for (; name < end; name++)
            buffer__append(out, *name == '/' ? "." : name, 1);
    } else {
        return NULL;
    }
    for (; dimensions; dimensions--)
        buffer__append(out, "[]", 2);
    return end + 1;
}

void append_parameters(struct buffer *out, const char *descriptor)
{
    size_t start = out->size;
    const char *rest = descriptor[0] == '(' ? descriptor + 1 : NULL;
    buffer__append(out, "(", 1);
    while (rest && *rest != ')') {
        if (rest > descriptor + 1)
            buffer__append(out, ", ", 2);
        rest = append_type(out, rest);
    }
    buffer__append(out, ")", 1);
    if (!rest)
        out->size = start;
}
