#include "report/printer.h"

#include <stdarg.h>

#include "base/text.h"

#define MAX_LINE (16 * KIB)

void printer__line(struct printer *printer, const char *format, ...)
{
    char text[MAX_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    buffer__printf(&printer->line, "%s", text);
    fprintf(printer->out, "%s\n", text_printable(buffer__text(&printer->line), text, sizeof(text)));
    printer->line.size = 0;
}

void printer__lines(struct printer *printer, int indent, struct buffer *lines)
{
    char *rest = buffer__text(lines);
    for (char *line; (line = strsep(&rest, "\n")) && *line;)
        printer__line(printer, "%*s%s", indent, "", line);
    lines->size = 0;
}

void printer__free(struct printer *printer)
{
    buffer__free(&printer->line);
}
