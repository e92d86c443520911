#include "hotspot/identify.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

PRINTF_LIKE(2) static void set_unreadable(struct jvm_diagnosis *diagnosis, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diagnosis->obstacle, sizeof(diagnosis->obstacle), format, arguments);
    va_end(arguments);
    diagnosis->state = JVM_UNREADABLE;
}

// Parses the JVM's description of itself, in which a vendor may put more parentheses before the last pair:
// "OpenJDK 64-Bit Server VM (25.472-b08) for linux-amd64 JRE (1.8.0_472-b08), built on ..."
static void read_version(const char *description, struct jvm_diagnosis *diagnosis)
{
    const char *end = strstr(description, "), built on");
    const char *version = end ? memrchr(description, '(', end - description) : NULL;
    if (!version)
        return;
    version++;
    snprintf(diagnosis->version, sizeof(diagnosis->version), "%.*s", (int)(end - version), version);
    bool old_style = strncmp(version, "1.", 2) == 0;
    diagnosis->release = (int)strtol(version + (old_style ? 2 : 0), NULL, 10);
}

// For a JVM whose description cannot be parsed. JDK 8 is recognized by its single code heap, because its HotSpot
// reports major version 25.
static int guess_release(const struct vmstructs *structs, struct remote_mem *remote)
{
    if (vmstructs__find(structs, "CodeCache::_heap") >= 0)
        return 8;
    int major = remote_mem__int(remote, vmstructs__find(structs, "Abstract_VM_Version::_vm_major_version"));
    return major > 0 ? major : JDK_NEWEST;
}

// Up to JDK 25 the call stub is generated before the first thread is counted; in later releases, after. Once both
// exist, so do the code heaps, the Java heap and the CDS archive.
static bool can_run_java(const struct vm_offsets *offsets, struct remote_mem *remote)
{
    return (offsets->static_thread_count < 0 || remote_mem__int(remote, offsets->static_thread_count) > 0) &&
           (offsets->static_entry_return < 0 || remote_mem__word(remote, offsets->static_entry_return));
}

void jvm_identify(struct library_cache *libraries, const struct target_view *target, struct remote_mem *remote,
                  struct vmstructs *structs, struct vm_offsets *offsets, struct jvm_diagnosis *diagnosis)
{
    *diagnosis = (struct jvm_diagnosis){ .state = JVM_ABSENT };
    const struct mapping *libjvm = address_space__library(target->space, LIBRARY_JVM);
    if (!libjvm)
        return;

    uint64_t address;
    enum lookup exported = library_cache__export(libraries, target, libjvm, "gHotSpotVMStructs", &address);
    diagnosis->state = exported == LOOKUP_LOADING ? JVM_LOADING : JVM_STARTING;
    if (exported == LOOKUP_LOADING)
        return;
    enum lookup tables =
        structs->entries.count ? LOOKUP_FOUND : vmstructs__read(structs, libraries, target, libjvm, remote);
    if (tables == LOOKUP_ABSENT && libjvm->file->fd < 0)
        set_unreadable(diagnosis, "its libjvm.so could not be opened");
    else if (tables == LOOKUP_ABSENT)
        set_unreadable(diagnosis,
                       "its libjvm.so exports no VMStructs, the tables in which HotSpot describes its frames");
    if (tables != LOOKUP_FOUND)
        return;

    char description[512];
    address = remote_mem__word(remote, vmstructs__find(structs, "Abstract_VM_Version::_s_internal_vm_info_string"));
    read_version(remote_mem__string(remote, address, description, sizeof(description)), diagnosis);
    diagnosis->debug_non_safepoints = vmstructs__flag_is_on(structs, remote, "DebugNonSafepoints");

    vm_offsets__read(offsets, structs, diagnosis->release ? diagnosis->release : guess_release(structs, remote));
    vm_offsets__describe_limitations(offsets, diagnosis->limitations, sizeof(diagnosis->limitations));
    const char *missing = offsets->missing[FEATURE_JAVA_FRAMES];
    if (strstr(description, " Zero VM"))
        set_unreadable(diagnosis, "it runs HotSpot's Zero interpreter, whose VMStructs do not describe its frames");
    else if (missing)
        set_unreadable(diagnosis, "its VMStructs are of a layout that weft does not know: they have no %s", missing);
    else if (can_run_java(offsets, remote))
        diagnosis->state = JVM_READABLE;
}
