// A process's executable mappings, with their history. A sample is unwound some time after it was taken, so lookups
// take the sample's time and return the mapping that was in place then.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "host/mapped_file.h"

enum mapping_kind { MAPPING_FILE, MAPPING_VDSO, MAPPING_ANONYMOUS };

#define MAPPING_FOREVER UINT64_MAX

struct mapping {
    uint64_t start, end;
    uint64_t offset;             // in the file
    uint64_t since_ns, until_ns; // the kernel does not report munmap, so a mapping ends when another replaces it
    enum mapping_kind kind;
    struct mapped_file *file; // only for MAPPING_FILE
};

struct address_space;

struct address_space *address_space__new(void);
// Copies the current mappings, as a fork does.
struct address_space *address_space__copy(const struct address_space *parent);
void address_space__free(struct address_space *space);

// Adds a mapping as of its `since_ns`, replacing whatever it overlaps. Takes a reference to its file.
void address_space__map(struct address_space *space, const struct mapping *mapping);
// Drops every mapping, as if all had been replaced at `time_ns`.
void address_space__clear(struct address_space *space, uint64_t time_ns);
// Drops the mappings that ended before `time_ns`.
void address_space__forget(struct address_space *space, uint64_t time_ns);

// Returns the mapping that held `address` at `time_ns`, or NULL. Like the results below, it is valid until the next
// change.
const struct mapping *address_space__find(const struct address_space *space, uint64_t address, uint64_t time_ns);
// Returns the current mappings, sorted by address.
const struct mapping *address_space__mappings(const struct address_space *space, size_t *count);
// Returns the first current mapping of a file with this base name, or NULL.
const struct mapping *address_space__library(const struct address_space *space, const char *base_name);

// Counts a change that is not to a mapping itself, as when a deferred file has been opened.
void address_space__note_change(struct address_space *space);
// Returns a counter that grows with every change.
uint64_t address_space__changes(const struct address_space *space);
// Returns when a mapping was last replaced by different code, or 0 if never. Anything cached about an address before
// that time is invalid after it.
uint64_t address_space__replaced_ns(const struct address_space *space);
