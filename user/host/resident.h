// Divides a process's resident set by address range, without delaying the process.
//
// /proc/PID/smaps has the figures, but holds the process's mmap lock while it walks a whole mapping. For a large heap
// that stalls every mmap in the process, and the page faults that queue behind it. /proc/PID/pagemap holds the lock for
// one page table at a time, so weft counts the pages there. It counts either the Java heap or all other anonymous
// memory, whichever is smaller, and gets the other by subtraction from the kernel's total.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "model/memory_parts.h"

struct memory_area {
    uint64_t start, end;
    enum memory_part part;
};

typedef ARRAY(struct memory_area) area_array;

// `process` is a /proc/PID directory. `areas` says where the heap, metaspace and code cache are, in any order, and is
// used as scratch space. Thread stacks and files are found here, and the rest is PART_OTHER. May block, so call it on a
// worker. Returns false if the process could not be read.
// Unless `arenas` is NULL, it gets the part of PART_OTHER that is in the arenas of glibc's malloc.
bool resident_divide(int process, area_array *areas, uint64_t parts[PART_COUNT], uint64_t *arenas);
