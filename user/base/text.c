#include "base/text.h"

#include <stdint.h>
#include <stdio.h>

#define REPLACEMENT 0xfffd

// Decodes one UTF-8 sequence, except that surrogates are accepted. Consumes at least one byte.
static uint32_t take_sequence(const uint8_t **cursor, const uint8_t *end)
{
    static const uint32_t min[] = { 0, 0x80, 0x800, 0x10000 };
    uint8_t lead = *(*cursor)++;
    if (lead < 0x80)
        return lead;
    if (lead < 0xc0 || lead > 0xf4)
        return REPLACEMENT;

    int more = 1 + (lead >= 0xe0) + (lead >= 0xf0);
    uint32_t code = lead & (0x3f >> more);
    for (int i = 0; i < more; i++) {
        if (*cursor == end || (**cursor & 0xc0) != 0x80)
            return REPLACEMENT;
        code = code << 6 | (*(*cursor)++ & 0x3f);
    }
    return code < min[more] || code > 0x10ffff ? REPLACEMENT : code;
}

static uint32_t take_character(const uint8_t **cursor, const uint8_t *end)
{
    uint32_t code = take_sequence(cursor, end);
    if (code >= 0xd800 && code < 0xdc00 && *cursor < end) {
        const uint8_t *after = *cursor;
        uint32_t low = take_sequence(&after, end);
        if (low >= 0xdc00 && low < 0xe000) {
            *cursor = after;
            return 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        }
    }
    return code == 0 || (code >= 0xd800 && code < 0xe000) ? REPLACEMENT : code;
}

static size_t encode(uint32_t code, char *out)
{
    if (code < 0x80) {
        out[0] = (char)code;
        return 1;
    }
    size_t length = 2 + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(0xff00 >> length | code);
    return length;
}

static size_t encode_visibly(uint32_t code, char *out)
{
    if (code < 0x20 || (code >= 0x7f && code < 0xa0))
        return sprintf(out, "\\x%02x", code);
    if ((code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069))
        return sprintf(out, "\\u%04x", code);
    return encode(code, out);
}

static size_t transcode(const char *bytes, size_t size, char *out, size_t capacity, size_t (*spell)(uint32_t, char *))
{
    const uint8_t *cursor = (const uint8_t *)bytes, *end = cursor + size;
    size_t length = 0;
    while (cursor < end) {
        if (*cursor >= 0x20 && *cursor < 0x7f && length + 1 < capacity) {
            out[length++] = (char)*cursor++;
            continue;
        }
        char spelled[8];
        size_t count = spell(take_character(&cursor, end), spelled);
        if (length + count >= capacity)
            break;
        memcpy(out + length, spelled, count);
        length += count;
    }
    out[length] = '\0';
    return length;
}

bool text_is_ascii(const char *bytes, size_t size)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t high = 0; // subtracting one from a zero byte sets its high bit too
    size_t i = 0;
    for (uint64_t word; i + sizeof(word) <= size; i += sizeof(word)) {
        memcpy(&word, bytes + i, sizeof(word));
        high |= word | (word - ones);
    }
    for (; i < size; i++)
        high |= (uint8_t)(bytes[i] | (bytes[i] - 1));
    return !(high & ones << 7);
}

size_t text_clean(const char *bytes, size_t size, char *out, size_t capacity)
{
    return transcode(bytes, size, out, capacity, encode);
}

char *text_printable(const char *text, char *out, size_t capacity)
{
    transcode(text, strlen(text), out, capacity, encode_visibly);
    return out;
}
