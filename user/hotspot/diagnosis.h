// What can be learned of a JVM from outside, for `weft doctor`.
#pragma once

#include "symbols/library_cache.h"

enum jvm_status {
    JVM_ABSENT,     // the target maps no libjvm.so
    JVM_LOADING,    // libjvm.so is still being read: drain the loaders and ask again
    JVM_STARTING,   // it has not yet run any Java
    JVM_READABLE,   // weft can walk its Java frames
    JVM_UNREADABLE, // it cannot, and `obstacle` says why
};

struct jvm_diagnosis {
    enum jvm_status state;
    char version[64];   // "17.0.15+6-Debian-1deb12u1", or on JDK 8 "1.8.0_472-b08"; empty if unknown
    int release;        // 8, 17; 0 if unknown
    char obstacle[256]; // reads well after "pid 4121: ", and has no remedy in it
    char losses[512];   // likewise, what a JVM_READABLE one's stacks lack; empty if nothing
    bool debug_non_safepoints;
};

void jvm_diagnose(struct library_cache *libraries, const struct target_view *target, struct jvm_diagnosis *diagnosis);

// A boolean -XX flag. Works on any HotSpot that has VMStructs, whether or not its frames can be read. False if there is
// no such flag.
bool jvm_read_flag(struct library_cache *libraries, const struct target_view *target, const char *name, bool *is_on);
// Whether the JVM was given just this short option, by whatever way. False also if that cannot be read.
bool jvm_has_option(struct library_cache *libraries, const struct target_view *target, const char *option);
