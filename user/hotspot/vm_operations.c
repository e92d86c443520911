#include "hotspot/vm_operations.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

struct log_entry {
    double time; // seconds since the JVM started
    bool is_done;
    struct vm_operation operation;
};

// Returns false if the entry is not about an operation that can have begun a safepoint.
static bool parse_entry(const char bytes[LOG_ENTRY_BYTES], uint32_t text_offset, struct log_entry *entry)
{
    static const char *const prefixes[] = { "Executing VM operation: ", "Executing safepoint VM operation: " };
    char text[LOG_ENTRY_BYTES + 1] = "";
    memcpy(text, bytes + text_offset, LOG_ENTRY_BYTES - text_offset);
    *entry = (struct log_entry){ 0 };
    memcpy(&entry->time, bytes, sizeof(entry->time));

    char *name = NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        name = text_starts_with(text, prefixes[i]) ? text + strlen(prefixes[i]) : name;
    if (!name || text_starts_with(name, "Handshake"))
        return false;
    size_t length = strlen(name);
    entry->is_done = length > 5 && strcmp(name + length - 5, " done") == 0;
    name[length -= entry->is_done ? 5 : 0] = '\0';
    // Some collections add their cause, as in "ZMarkStartYoung (System.gc())".
    char *cause = strstr(name, " (");
    if (cause && name[length - 1] == ')') {
        name[length - 1] = '\0';
        snprintf(entry->operation.cause, sizeof(entry->operation.cause), "%.*s", GC_CAUSE_BYTES - 1, cause + 2);
    }
    if (cause)
        *cause = '\0';
    snprintf(entry->operation.name, sizeof(entry->operation.name), "%.*s", OPERATION_NAME_BYTES - 1, name);
    return true;
}

// Returns the newest operation since the previous safepoint that lasted long enough to contain this one.
static struct vm_operation find_operation(const struct operation_log *log, const struct safepoint_record *record,
                                          uint64_t duration_ns)
{
    struct log_entry entry, end = { 0 };
    bool has_any = false;
    for (int i = 0; i < LOG_ENTRIES; i++) {
        bool is_operation = parse_entry(record->log[i], log->text_offset, &entry);
        if (entry.time <= log->seen_until)
            return has_any || !log->seen_until || !log->omits_cleanup ? (struct vm_operation){ 0 }
                                                                      : (struct vm_operation){ .name = NO_OPERATION };
        if (!is_operation)
            continue;
        if (entry.is_done) {
            end = entry;
            continue;
        }
        has_any = true;
        if (!end.is_done || (duration_ns && (end.time - entry.time) * SECOND >= 0.9 * (double)duration_ns))
            return entry.operation;
    }
    return (struct vm_operation){ 0 };
}

static bool is_collection(const char *name)
{
    static const char *const prefixes[] = { "G1",       "CGC_", "CMS_", "Gen",        "Serial",
                                            "Parallel", "Z",    "X",    "Shenandoah", "CollectFor" };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(name, prefixes[i]))
            return true;
    }
    return false;
}

// sun.gc.cause is set while a collection runs, which for a concurrent one spans several safepoints. Once it has ended,
// its cause is in sun.gc.lastCause.
static void add_cause(struct vm_operation *operation, const struct safepoint_record *record)
{
    // G1's remark and cleanup set no cause, so what they would show is that of the young collection before them.
    if (text_starts_with(operation->name, "G1Pause") || text_starts_with(operation->name, "G1Concurrent") ||
        text_starts_with(operation->name, "CGC_"))
        return;
    char current[GC_CAUSE_BYTES], last[GC_CAUSE_BYTES];
    snprintf(current, sizeof(current), "%.*s", GC_CAUSE_BYTES - 1, record->gc_cause);
    snprintf(last, sizeof(last), "%.*s", GC_CAUSE_BYTES - 1, record->last_gc_cause);
    if (current[0] && strcmp(current, "No GC") != 0)
        memcpy(operation->cause, current, GC_CAUSE_BYTES);
    else if (record->collections && strcmp(last, "No GC") != 0)
        memcpy(operation->cause, last, GC_CAUSE_BYTES);
}

struct vm_operation operation_log__read(struct operation_log *log, const struct safepoint_record *record,
                                        uint64_t duration_ns)
{
    struct vm_operation operation = { 0 };
    if (log->text_offset && record->growth[SAFEPOINTS_BEGUN] <= 1)
        operation = find_operation(log, record, duration_ns);
    if (record->phase == PHASE_RUNNING)
        memcpy(&log->seen_until, record->log[0], sizeof(log->seen_until));
    operation.is_collection = is_collection(operation.name);
    if (operation.is_collection && !operation.cause[0])
        add_cause(&operation, record);
    return operation;
}
