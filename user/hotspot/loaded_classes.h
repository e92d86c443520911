// Goes through the classes of all of a JVM's loaders, each once, and then follows those that are loaded later.
#pragma once

#include "hotspot/jvm.h"

struct loaded_classes;

// A callback for each class. `name` is borrowed.
struct class_sink {
    void (*take)(void *context, uint64_t klass, uint64_t loader, const char *name);
    void *context;
};

struct loaded_classes *loaded_classes__new(void);
void loaded_classes__free(struct loaded_classes *loaded);

// Whether a scan could find anything new. It takes one system call, but without PerfData the answer is always yes.
bool loaded_classes__may_have_grown(struct loaded_classes *loaded, struct jvm *jvm);
// Passes on a few thousand of the classes that are new, and returns whether those were all. A class may come again, or
// be unloaded by then. It uses the heap's page cache, so do not call it within a transaction.
bool loaded_classes__scan(struct loaded_classes *loaded, struct jvm *jvm, struct class_sink sink);
size_t loaded_classes__loader_count(const struct loaded_classes *loaded);
// Whether the ClassLoaderData was there at the last scan.
bool loaded_classes__has_loader(const struct loaded_classes *loaded, uint64_t loader);
