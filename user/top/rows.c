#include "top/rows.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"

#define MAX_ROW (4 * KIB)

struct view view__copy(const struct view *view)
{
    return (struct view){ view->kind, view->pid, view->threads ? mem_string(view->threads) : NULL,
                          view->subject ? mem_string(view->subject) : NULL };
}

static bool is_same(const char *text, const char *other)
{
    return text && other ? strcmp(text, other) == 0 : text == other;
}

bool view__equals(const struct view *view, const struct view *other)
{
    return view->kind == other->kind && view->pid == other->pid && is_same(view->threads, other->threads) &&
           is_same(view->subject, other->subject);
}

void view__free(struct view *view)
{
    free(view->threads);
    free(view->subject);
    *view = (struct view){ 0 };
}

int columns_of(const char *name)
{
    char printable[MAX_ROW];
    wchar_t wide[MAX_ROW];
    size_t count = mbstowcs(wide, text_printable(name, printable, sizeof(printable)), COUNT_OF(wide));
    int columns = count == (size_t)-1 ? -1 : wcswidth(wide, count);
    return columns < 0 ? (int)strlen(printable) : columns; // the locale lacks a character
}

struct row *rows__add(row_array *rows, enum row_style style, const char *format, ...)
{
    char raw[MAX_ROW], printable[MAX_ROW];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    array__push(rows, (struct row){ mem_string(text_printable(raw, printable, sizeof(printable))), .style = style });
    return &rows->items[rows->count - 1];
}

// The length of what fits of a line, up to a space if possible. Bytes stand for columns, which errs on the short side.
static size_t fitting_length(const char *line, size_t length, size_t room)
{
    if (length <= room)
        return length;
    const char *space = memrchr(line, ' ', room + 1);
    if (space && space > line + strspn(line, " "))
        return space - line;
    while (room > 1 && (line[room] & 0xc0) == 0x80) // within a character
        room--;
    return room;
}

void rows__add_wrapped(row_array *rows, enum row_style style, int indent, size_t width, const char *text)
{
    enum { HANGING = 2, MIN_ROOM = 20 };
    size_t used = (size_t)indent + HANGING, room = !width ? MAX_ROW : width > used + MIN_ROOM ? width - used : MIN_ROOM;
    for (bool goes_on = false; *text;) {
        size_t whole = strcspn(text, "\n"), length = fitting_length(text, whole, room);
        rows__add(rows, style, "%*s%.*s", indent + (goes_on ? HANGING : 0), "", (int)length, text);
        goes_on = length < whole;
        text += length + (text[length] == ' ' || text[length] == '\n');
    }
}

void row__name(struct row *row, const char *name)
{
    char printable[MAX_ROW], *start = row->text;
    row->name_at = strlen(start);
    row->text = mem_format("%s%s", start, text_printable(name, printable, sizeof(printable)));
    free(start);
}

void row__lead(struct row *row, struct view target)
{
    row->leads_on = true;
    row->target = view__copy(&target);
}

void rows__truncate(row_array *rows, size_t count)
{
    for (; rows->count > count; rows->count--) {
        free(rows->items[rows->count - 1].text);
        view__free(&rows->items[rows->count - 1].target);
    }
}

void rows__free(row_array *rows)
{
    rows__truncate(rows, 0);
    array__free(rows);
}
