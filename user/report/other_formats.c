#include "report/other_formats.h"

#include <string.h>

#include "base/mem.h"
#include "jfr/decode.h"

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define UNPACK(command) "unpack it on the way: " command " FILE | weft report"
#define GIVE_RECORDING "give it a JFR recording or collapsed stacks"
#define CONVERT "save it as UTF-8"

static const struct {
    size_t offset;
    const char *magic;
    size_t magic_size;
    struct other_format format;
} signatures[] = {
    { 0, MAGIC("PK\3\4"), { "a zip archive", UNPACK("unzip -p") } },
    { 0, MAGIC("\x04\x22\x4d\x18"), { "compressed with LZ4", UNPACK("lz4 -dc") } },
    { 0, MAGIC("\x02\x21\x4c\x18"), { "compressed with LZ4", UNPACK("lz4 -dc") } },
    { 0, MAGIC("\x28\xb5\x2f\xfd"), { "compressed with Zstandard", UNPACK("zstd -dc") } },
    { 0, MAGIC("\3757zXZ\0"), { "compressed with xz", UNPACK("xz -dc") } },
    { 4, MAGIC("1AY&SY"), { "compressed with bzip2", UNPACK("bzip2 -dc") } },
    { 0, MAGIC("\x1f\x8b"), { "gzipped twice", UNPACK("gzip -dc") } },
    { 257, MAGIC("ustar\0"), { "a tar archive", UNPACK("tar -xOf") } },
    { 257, MAGIC("ustar  \0"), { "a tar archive", UNPACK("tar -xOf") } },
    { 0, MAGIC("PERFILE2"), { "perf's data", "make collapsed stacks of it: perf script | stackcollapse-perf.pl" } },
    { 0, MAGIC("JAVA PROFILE 1."), { "a heap dump", GIVE_RECORDING } },
    { 0, MAGIC("\177ELF"), { "a program or a core dump", "to profile a program, use 'weft record'" } },
    { 0, MAGIC("<!DOCTYPE html"), { "a web page", "open it in a browser, or " GIVE_RECORDING } },
    { 0, MAGIC("<!doctype html"), { "a web page", "open it in a browser, or " GIVE_RECORDING } },
    { 0, MAGIC("<?xml"), { "XML, such as an SVG flame graph", GIVE_RECORDING } },
    { 0, MAGIC("\xff\xfe"), { "text in UTF-16 or UTF-32", CONVERT } },
    { 0, MAGIC("\xfe\xff"), { "text in UTF-16", CONVERT } },
};

static bool is_binary(const uint8_t *head, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (head[i] < '\t')
            return true;
    }
    return false;
}

// pprof has no magic number, but is a run of protobuf fields whose numbers and wire types are those of a Profile.
static bool is_pprof(const uint8_t *head, size_t size)
{
    enum { VARINT = 0, BYTES = 2 };
    const unsigned varints = 1 << 7 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 12 | 1 << 13 | 1 << 14 | 1 << 15;
    const unsigned byte_runs = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 11 | 1 << 13;
    struct jfr_cursor cursor = { .at = head, .end = head + size };
    size_t fields = 0;
    for (; cursor_left(&cursor); fields++) {
        unsigned key = take_byte(&cursor), type = key & 7;
        if (!((type == VARINT ? varints : type == BYTES ? byte_runs : 0) >> (key >> 3) & 1))
            return false;
        uint64_t number = take_varint(&cursor);
        skip_bytes(&cursor, type == BYTES ? number : 0);
    }
    return fields >= 4;
}

// OTLP starts with four first fields, one inside the other: a resource's data, the resource, an attribute and its key.
static bool is_otlp(const uint8_t *head, size_t size)
{
    struct jfr_cursor cursor = { .at = head, .end = head + size };
    for (int depth = 0; depth < 4; depth++) {
        if (take_byte(&cursor) != 0x0a || !take_varint(&cursor))
            return false;
    }
    return true;
}

// Detects UTF-16 without a byte order mark: every other byte of the first characters is zero.
static bool is_utf16(const uint8_t *head, size_t size)
{
    for (size_t i = 0; i + 1 < size && i < 32; i += 2) {
        if (!head[i] == !head[i + 1] || !head[i] != !head[0])
            return false;
    }
    return size >= 4;
}

const struct other_format *other_format_of(const uint8_t *head, size_t size)
{
    static const struct other_format pprof = { "a pprof profile", "open it with 'go tool pprof', or " GIVE_RECORDING };
    static const struct other_format otlp = { "OTLP", "send it to an OpenTelemetry Collector, or " GIVE_RECORDING };
    static const struct other_format utf16 = { "text in UTF-16", CONVERT };
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (size >= signatures[i].offset + signatures[i].magic_size &&
            memcmp(head + signatures[i].offset, signatures[i].magic, signatures[i].magic_size) == 0)
            return &signatures[i].format;
    }
    if (!is_binary(head, size))
        return NULL;
    if (is_otlp(head, size))
        return &otlp;
    return is_pprof(head, size) ? &pprof : is_utf16(head, size) ? &utf16 : NULL;
}
