#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void buffer__append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer__room(buffer, size), bytes, size);
    buffer->size += size;
}

void buffer__printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)buffer__room(buffer, room), room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            buffer->size += length;
            return;
        }
        room = (size_t)length + 1;
    }
}

char *buffer__text(struct buffer *buffer)
{
    *buffer__room(buffer, 1) = '\0';
    return (char *)buffer->bytes;
}

void buffer__free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){ 0 };
}

void buffer__shell_word(struct buffer *buffer, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:=@%";
    bool needs_quotes = !word[0] || word[strspn(word, plain)];
    buffer__append(buffer, "'", needs_quotes);
    for (; *word; word++)
        buffer__append(buffer, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer__append(buffer, "'", needs_quotes);
}
