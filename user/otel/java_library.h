// Finds the classes of OpenTelemetry's Java library in a JVM, and from their private fields works out the Java part of
// a span_layout (bpf/span_records.h).
#pragma once

#include "hotspot/jvm.h"

struct java_library;

struct java_library *java_library__new(void);
void java_library__free(struct java_library *library);

// Follows the classes that the JVM loads, and updates `layout`. It limits its own rate, unless `is_urgent`. Returns
// whether there is work left that should not wait for the next sample.
bool java_library__poll(struct java_library *library, struct jvm *jvm, struct span_layout *layout, bool is_urgent,
                        uint64_t now_ns);
// Whether all classes have been looked at once.
bool java_library__has_searched(const struct java_library *library);
// The field that the library lacks, as Class.field, or NULL. The layout then has no storage.
const char *java_library__missing_field(const struct java_library *library);
// For a class that a walk has met and did not know. Copies its name and returns true, unless it is one that weft can
// read and has only just been loaded, or is no class.
bool java_library__is_foreign(struct jvm *jvm, uint64_t klass, char *name, size_t capacity);
