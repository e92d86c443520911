#include "report/text_frames.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"

// Java frames are those that look like pkg/Class.method or pkg.Class.method.
static char *java_method_dot(char *name)
{
    char *dot = strrchr(name, '.');
    if (!dot || strpbrk(name, " (") || strstr(name, "::") || strstr(name, ".so") || !dot[1] ||
        isdigit((unsigned char)dot[1]))
        return NULL;
    for (const char *at = name; at < dot; at++) {
        if (isupper((unsigned char)*at) && (at == name || at[-1] == '/' || at[-1] == '.'))
            return dot;
    }
    return NULL;
}

const struct frame *text_frame_parse(struct dictionary *dict, char *name)
{
    static const char marks[] = "0ji  k1"; // in the order of frame_kind
    size_t length = strlen(name);
    const char *mark =
        length > 4 && strncmp(name + length - 4, "_[", 2) == 0 && name[length - 1] == ']' && name[length - 2] != ' '
            ? strchr(marks, name[length - 2])
            : NULL;
    if (mark)
        name[length - 4] = '\0';
    enum frame_kind kind = mark ? (enum frame_kind)(mark - marks) : FRAME_COMPILED;
    char *dot = kind == FRAME_KERNEL ? NULL : mark ? strrchr(name, '.') : java_method_dot(name);
    if (!dot || dot == name)
        return dictionary__native_frame(dict, kind == FRAME_KERNEL ? LIBRARY_KERNEL : "", name,
                                        kind == FRAME_KERNEL ? kind : FRAME_NATIVE);
    const struct type *type = dictionary__type(dict, dictionary__symbol(dict, name, dot - name), TYPE_APPLICATION);
    const struct method *method =
        dictionary__method(dict, type, dictionary__text(dict, dot + 1), dictionary__text(dict, "()V"));
    return dictionary__frame(dict, method, kind, 0, 0);
}

const struct symbol *text_frame_spell(struct dictionary *dict, const struct symbol *name)
{
    char *text = mem_string(name->text);
    for (char *at = text; *at; at++) {
        if (*at == ';' || (unsigned char)*at < ' ' || *at == 0x7f)
            *at = *at == ';' ? ':' : ' ';
        else if (text_is_high_control(at))
            at[0] = at[1] = ' ';
    }
    name = dictionary__text(dict, text);
    free(text);
    return name;
}
