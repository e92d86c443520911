// What a process has had mapped for execution, and when. A sample is unwound later than it was taken, so it asks
// for the mapping of its own time.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "host/mapped_file.h"

enum mapping_kind { MAPPING_FILE, MAPPING_VDSO, MAPPING_ANONYMOUS };

#define MAPPING_FOREVER UINT64_MAX

struct mapping {
    uint64_t start, end;
    uint64_t offset;             // in the file
    uint64_t since_ns, until_ns; // the kernel reports no unmapping, so a mapping ends when another takes its place
    enum mapping_kind kind;
    struct mapped_file *file; // MAPPING_FILE
};

struct address_space;

struct address_space *address_space__new(void);
// What a fork inherits.
struct address_space *address_space__copy(const struct address_space *parent);
void address_space__free(struct address_space *space);

// Adds a mapping as of its `since_ns`, in place of whatever it overlaps. Holds its file.
void address_space__map(struct address_space *space, const struct mapping *mapping);
// Drops every mapping, as if all had been replaced at `time_ns`.
void address_space__clear(struct address_space *space, uint64_t time_ns);
// Drops the mappings that ended before `time_ns`.
void address_space__forget(struct address_space *space, uint64_t time_ns);

// Results are borrowed until the next change.
const struct mapping *address_space__find(const struct address_space *space, uint64_t address, uint64_t time_ns);
// The present mappings, by address.
const struct mapping *address_space__mappings(const struct address_space *space, size_t *count);
// The first present mapping of a file with this base name, or NULL.
const struct mapping *address_space__library(const struct address_space *space, const char *base_name);

// For a change to one of its files.
void address_space__note_change(struct address_space *space);
// Counts every change.
uint64_t address_space__changes(const struct address_space *space);
// When a file's code last gave way to something else, or other code to a file's; 0 if never. What was learned about
// an address before that moment says nothing of it afterwards.
uint64_t address_space__replaced_ns(const struct address_space *space);
