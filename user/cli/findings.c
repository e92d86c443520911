#include "cli/findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#define TOPIC_COLUMNS 27

__attribute__((format(printf, 1, 0))) static const char *printable(const char *format, va_list arguments)
{
    static char shown[4096];
    char raw[2048];
    vsnprintf(raw, sizeof(raw), format, arguments);
    return text_printable(raw, shown, sizeof(shown));
}

void print_heading(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    puts(printable(format, arguments));
    va_end(arguments);
}

void print_finding(enum verdict verdict, const char *topic, const char *format, ...)
{
    static const char *const words[] = { "yes", "partly", "no", "unknown" };
    va_list arguments;
    va_start(arguments, format);
    const char *text = printable(format, arguments);
    va_end(arguments);
    if (*text)
        printf("  %-7s  %-*s %s\n", words[verdict], TOPIC_COLUMNS, topic, text);
    else
        printf("  %-7s  %s\n", words[verdict], topic);
}
