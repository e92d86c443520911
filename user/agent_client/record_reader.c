#include "agent_client/record_reader.h"

#include <ctype.h>
#include <string.h>

#include "agent/protocol.h"

struct text {
    const char *bytes;
    size_t length;
};

const void *record_reader__skip(struct record_reader *reader, size_t count, size_t item_size)
{
    reader->broken |= count > (size_t)(reader->end - reader->at) / item_size;
    if (reader->broken)
        return NULL;
    const void *start = reader->at;
    reader->at += count * item_size;
    return start;
}

bool record_reader__copy(struct record_reader *reader, void *into, size_t size)
{
    const void *bytes = record_reader__skip(reader, 1, size);
    if (bytes)
        memcpy(into, bytes, size);
    else
        memset(into, 0, size);
    return bytes != NULL;
}

static struct text read_text(struct record_reader *reader)
{
    uint16_t length;
    record_reader__copy(reader, &length, sizeof(length));
    reader->broken |= length > WIRE_MAX_NAME;
    const char *bytes = record_reader__skip(reader, length, 1);
    return bytes ? (struct text){ bytes, length } : (struct text){ "", 0 };
}

const struct symbol *record_reader__text(struct record_reader *reader)
{
    struct text text = read_text(reader);
    return text.length ? dictionary__symbol(reader->dict, text.bytes, text.length) : NULL;
}

// Up to JDK 14 a lambda's class ends in a slash and its identity hash, which cannot be seen from outside the JVM.
static size_t without_hash(struct text name)
{
    size_t length = name.length;
    while (length > 0 && isdigit((unsigned char)name.bytes[length - 1]))
        length--;
    return length > 1 && length < name.length && name.bytes[length - 1] == '/' ? length - 1 : name.length;
}

static const struct type *intern(struct record_reader *reader, struct text name, uint8_t bootstrap)
{
    if (name.length == 0)
        return NULL;
    return dictionary__type(reader->dict, dictionary__symbol(reader->dict, name.bytes, without_hash(name)),
                            bootstrap ? TYPE_BOOTSTRAP : TYPE_APPLICATION);
}

const struct type *record_reader__class(struct record_reader *reader)
{
    uint8_t bootstrap;
    record_reader__copy(reader, &bootstrap, sizeof(bootstrap));
    struct text name = read_text(reader);
    if (name.length > 2 && name.bytes[0] == 'L')
        name = (struct text){ name.bytes + 1, name.length - 1 - (name.bytes[name.length - 1] == ';') };
    return intern(reader, name, bootstrap);
}

const struct type *record_reader__dotted_class(struct record_reader *reader)
{
    uint8_t bootstrap;
    record_reader__copy(reader, &bootstrap, sizeof(bootstrap));
    struct text dotted = read_text(reader);
    // Swap dots and slashes, since a hidden class's name has a slash where its signature has a dot.
    char name[WIRE_MAX_NAME];
    for (size_t i = 0; i < dotted.length; i++)
        name[i] = (char)(dotted.bytes[i] == '.' ? '/' : dotted.bytes[i] == '/' ? '.' : dotted.bytes[i]);
    return intern(reader, (struct text){ name, dotted.length }, bootstrap);
}
