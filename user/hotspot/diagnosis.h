// One-off queries of a JVM from outside, without an unwinder: its version, whether weft can read its frames, and its
// flags. `weft doctor` and the checks before an attach use them.
#pragma once

#include "symbols/library_cache.h"

enum jvm_status {
    JVM_ABSENT,     // the target maps no libjvm.so
    JVM_LOADING,    // libjvm.so is still being read: drain the loaders and ask again
    JVM_STARTING,   // the JVM has not run any Java code yet
    JVM_READABLE,   // weft can walk its Java frames
    JVM_UNREADABLE, // weft cannot, and `obstacle` says why
};

struct jvm_diagnosis {
    enum jvm_status state;
    char version[64];      // "17.0.15+6-Debian-1deb12u1", or on JDK 8 "1.8.0_472-b08"; empty if unknown
    int release;           // 8, 17; 0 if unknown
    char obstacle[256];    // a phrase to follow "pid 4121: "; it names no remedy
    char limitations[512]; // likewise: what the stacks of a JVM_READABLE JVM lack; empty if nothing
    bool debug_non_safepoints;
};

void jvm_diagnose(struct library_cache *libraries, const struct target_view *target, struct jvm_diagnosis *diagnosis);

// Reads a boolean -XX flag. Works on any HotSpot with VMStructs, even if weft cannot read its frames. Returns false if
// there is no such flag.
bool jvm_read_flag(struct library_cache *libraries, const struct target_view *target, const char *name, bool *is_on);
// Whether the JVM's arguments, from any source, include exactly `option`, which must be shorter than 63 bytes. Also
// false if the arguments cannot be read.
bool jvm_has_option(struct library_cache *libraries, const struct target_view *target, const char *option);
