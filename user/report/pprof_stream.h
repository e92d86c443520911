// Encodes a pprof profile piece by piece. Protobuf messages of one type that follow each other parse as one message,
// with their lists joined. So each sample, location and string is appended as a Profile of its own, and no message
// need be kept in memory.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/dictionary.h"
#include "pprof.pb-c.h"

// One that is zeroed but for `dict` is empty. Its first string must be "".
struct pprof_stream {
    struct dictionary *dict;
    struct buffer bytes; // the caller may take them out at any time
    struct map strings;  // symbol -> 1 + its index
};

#define PPROF_MESSAGE(Type, type, ...) \
    (&(Pprof__##Type){ .base = PROTOBUF_C_MESSAGE_INIT(&pprof__##type##__descriptor), __VA_ARGS__ })
// Appends one item to one of the profile's lists.
#define PPROF_PUT_ONE(stream, list, item) \
    pprof_stream__put(stream, PPROF_MESSAGE(Profile, profile, .n_##list = 1, .list = (__typeof__(item)[]){ item }))

static inline void pprof_stream__put(struct pprof_stream *stream, const Pprof__Profile *part)
{
    uint8_t *room = buffer__room(&stream->bytes, pprof__profile__get_packed_size(part));
    stream->bytes.size += pprof__profile__pack(part, room);
}

// Returns the index of `text` in the string table, and appends it if it is new.
static inline int64_t pprof_stream__string(struct pprof_stream *stream, const char *text)
{
    const struct symbol *symbol = dictionary__text(stream->dict, text);
    if (!map__number(&stream->strings, (uintptr_t)symbol)) {
        map__put_number(&stream->strings, (uintptr_t)symbol, stream->strings.count + 1);
        PPROF_PUT_ONE(stream, string_table, (char *)symbol->text);
    }
    return (int64_t)map__number(&stream->strings, (uintptr_t)symbol) - 1;
}

static inline void pprof_stream__free(struct pprof_stream *stream)
{
    buffer__free(&stream->bytes);
    map__free(&stream->strings);
}
