// The intern tables that every source and every output shares: strings, classes, methods, frames, stacks, threads,
// processes and label sets. A recording repeats the same few of these millions of times, so each is stored once, and
// equal objects are the same pointer.
//
// Each object has an id that no other object of its kind gets in the recording; classes and symbols share one range of
// ids. A pointer that was just returned stays valid through the next dictionary__sweep. To keep it longer, call
// dictionary_ref. A dictionary is used by one thread only.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dictionary;

// The header of every interned object.
struct entry {
    uint32_t id; // 1 to 2^31 - 1
    uint32_t hash;
    uint32_t refs;
    uint32_t last_used; // the number of sweeps before its last use
};

struct symbol {
    struct entry entry;
    size_t length;
    char text[]; // valid UTF-8, terminated
};

enum type_origin {
    TYPE_APPLICATION, // a Java class of any loader but the bootstrap loader
    TYPE_BOOTSTRAP,
    TYPE_LIBRARY, // the library of a native function, which takes the place of a class
};

// A Java class, named as the JVM does (java/lang/String, [B), or a library (libc.so.6, vmlinux).
struct type {
    struct entry entry;
    const struct symbol *name;
    const struct symbol *build_id; // of a library, if it is known
    enum type_origin origin;
};

struct method {
    struct entry entry;
    const struct type *type;
    const struct symbol *name;
    const struct symbol *descriptor;
    // For native code, the virtual address at which the function starts in its ELF file; 0 if unknown. With the
    // library's build id, that names the function in any copy of the file. Frames do not keep the exact pc, which
    // would multiply the number of distinct stacks.
    uint64_t address;
};

// The values are written to recordings as they are, and match async-profiler's frame types.
enum frame_kind {
    FRAME_INTERPRETED,
    FRAME_COMPILED,
    FRAME_INLINED,
    FRAME_NATIVE, // C, a Java method that is declared native, a stub or a marker
    FRAME_CPP,    // any demangled symbol
    FRAME_KERNEL,
    FRAME_C1,
    FRAME_KIND_COUNT,
};

struct frame {
    struct entry entry;
    const struct method *method;
    uint32_t line; // 0 if unknown
    uint32_t bci;
    enum frame_kind kind;
};

struct stack {
    struct entry entry;
    size_t depth;
    const struct frame *frames[]; // innermost first
};

struct process_info {
    uint32_t pid;
    uint64_t start_ns;         // when weft first saw the process; tells apart processes that reuse a pid
    const struct symbol *name; // the main class, or the program
    // The rest are NULL outside a container or pod.
    const struct symbol *container_id, *container, *pod, *pod_namespace, *pod_uid;
};

struct process {
    struct entry entry;
    struct process_info info;
};

// Identifies a process for as long as it runs. It gets a new entry when its name or its pod becomes known.
static inline uint64_t process__key(const struct process *process)
{
    return process ? process->info.start_ns * 0x9e3779b97f4a7c15 + process->info.pid : 0;
}

struct thread_info {
    const struct process *process; // NULL only in recordings of other tools
    uint32_t tid;                  // in weft's PID namespace
    const struct symbol *os_name;
    const struct symbol *java_name; // NULL if unknown, or not a Java thread
    uint64_t java_id;
    // For a virtual thread, `tid` and `os_name` are those of its carrier, and 0 and empty while it has none.
    bool is_virtual;
    const struct symbol *carrier_name; // the carrier's Java name, or NULL
};

// A thread under one name: a renamed thread is a new entry. The first entry for a tid has the tid as its id, because
// some JFR readers show the id.
struct thread {
    struct entry entry;
    struct thread_info info;
};

struct label {
    const struct symbol *key, *value;
};

// The labels of an event. Make one with the functions of model/context.h.
struct label_set {
    struct entry entry;
    const struct symbol *text; // a line KEY=VALUE for each label, which is how recordings store the set
    size_t count;              // at least 1
    struct label items[];      // sorted by key
};

// `first_id` is 0 for a new recording. To continue a recording, pass what dictionary__next_id last returned for it.
struct dictionary *dictionary__new(uint32_t first_id);
void dictionary__free(struct dictionary *dict);
uint32_t dictionary__next_id(const struct dictionary *dict);

#define MAX_SYMBOL_BYTES 4096 // longer names are cut

// Takes any bytes: see text_clean.
const struct symbol *dictionary__symbol(struct dictionary *dict, const char *bytes, size_t size);
// The same for a C string. NULL gives NULL.
const struct symbol *dictionary__text(struct dictionary *dict, const char *text);
// As dictionary__text, but an empty string gives NULL too.
const struct symbol *dictionary__text_if_any(struct dictionary *dict, const char *text);
const struct type *dictionary__type(struct dictionary *dict, const struct symbol *name, enum type_origin origin);
const struct type *dictionary__library(struct dictionary *dict, const struct symbol *name,
                                       const struct symbol *build_id);
const struct method *dictionary__method(struct dictionary *dict, const struct type *type, const struct symbol *name,
                                        const struct symbol *descriptor);
const struct method *dictionary__method_at(struct dictionary *dict, const struct type *type, const struct symbol *name,
                                           const struct symbol *descriptor, uint64_t address);
const struct frame *dictionary__frame(struct dictionary *dict, const struct method *method, enum frame_kind kind,
                                      uint32_t line, uint32_t bci);
const struct stack *dictionary__stack(struct dictionary *dict, const struct frame *const *frames, size_t depth);
const struct process *dictionary__process(struct dictionary *dict, const struct process_info *info);
const struct thread *dictionary__thread(struct dictionary *dict, const struct thread_info *info);
// The name of the group that a virtual thread belongs to: its own, with a * for each number, as in "handler-*".
const struct symbol *dictionary__group_name(struct dictionary *dict, const char *name);
const struct label_set *dictionary__label_set(struct dictionary *dict, const struct symbol *text,
                                              const struct label *items, size_t count);

// These keys tell the threads of one process apart, in 41 bits: by tid, or for an unmounted virtual thread by Java id.
static inline uint64_t virtual_thread_key(uint64_t java_id)
{
    return 1ULL << 40 | java_id % (1ULL << 40);
}

static inline uint64_t thread__key(const struct thread *thread)
{
    return thread->info.tid || !thread->info.is_virtual ? thread->info.tid : virtual_thread_key(thread->info.java_id);
}

// Reference counting for any interned object. While its count is above zero, the object and all that it points to
// survive sweeps. Both functions accept NULL.
void dictionary_ref(const void *object);
void dictionary_unref(const void *object);

// Frees the objects that have no reference and were not looked up since the previous sweep. Call it between chunks.
void dictionary__sweep(struct dictionary *dict);
// The number of interned objects.
size_t dictionary__size(const struct dictionary *dict);
