// Reads JFR chunk by chunk, by the file's own metadata: weft's recordings, the JDK's and async-profiler's.
//
//     while ((status = jfr_reader__next(reader, &chunk, error)) > 0)
//         if (wanted(&chunk) && (status = jfr_reader__events(reader, sink, error)) < 0)
//             break;
//
// Events come in the file's order, with times since 1970; to write them again, give the writer an epoch offset of 0. A
// CPU sample that was written with a `count` comes back as that many events. Where another tool has two series of one
// kind, the events of the second have a name; see event_kind_info.second_series. The reader keeps no pointer into the
// dictionary between two calls, so the caller may sweep the dictionary there.
#pragma once

#include "base/error.h"
#include "model/event.h"

struct input;
struct jfr_reader;

struct jfr_chunk {
    uint64_t start_ns, end_ns; // since 1970
    uint64_t offset, size;
    bool is_last; // of its recording
    bool growing; // its writer had not finished it; it is read as far as its header says
};

// `fd` is borrowed: a file, read from its start, or a pipe; gzipped or not. `name` is for messages.
int jfr_reader__open(int fd, const char *name, struct dictionary *dict, struct jfr_reader **reader,
                     struct error *error);
// The same for an input that is open already, and is borrowed.
struct jfr_reader *jfr_reader__new(struct input *input, struct dictionary *dict);
void jfr_reader__free(struct jfr_reader *reader);

// Speeds up reading, for kinds of which the caller needs only to know that they occur. From now on their events come
// without stacks, and those after the first in each chunk may be skipped.
void jfr_reader__skim(struct jfr_reader *reader, kind_set kinds);

// From now on native functions come without their addresses, so that those of one name, such as C++ overloads, are one
// method.
void jfr_reader__drop_addresses(struct jfr_reader *reader);

// A callback that is told, after each chunk's events, of every event type in the chunk that the reader does not know.
struct unread_sink {
    void (*take)(void *context, const char *type, bool has_stacks, uint64_t count);
    void *context;
};
void jfr_reader__watch_unread(struct jfr_reader *reader, struct unread_sink sink);

// Moves to the next chunk, which in a plain file costs only its header. 1 if there is one, 0 at the end, or -errno.
int jfr_reader__next(struct jfr_reader *reader, struct jfr_chunk *chunk, struct error *error);
// Passes that chunk's events to `sink`.
int jfr_reader__events(struct jfr_reader *reader, struct event_sink sink, struct error *error);
// Call this in place of jfr_reader__events for a chunk whose events are not wanted, since the chunk may have settings
// that later chunks depend on.
int jfr_reader__pass_over(struct jfr_reader *reader, struct error *error);
// Whether another tool than weft wrote the chunk that was last read or passed over.
bool jfr_reader__is_foreign(const struct jfr_reader *reader);
// After the last chunk: a message that says what was left unread because the input is cut short, or NULL.
const char *jfr_reader__warning(const struct jfr_reader *reader);
