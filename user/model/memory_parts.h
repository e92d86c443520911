// The parts into which a JVM's resident set is divided. They do not overlap, and add up to the whole.
#pragma once

enum memory_part {
    PART_HEAP,
    PART_METASPACE,
    PART_CODE_CACHE,
    PART_STACKS,
    PART_DIRECT_BUFFERS,
    PART_MALLOC_FREE, // freed, and kept by the allocator. Known only with --nativemem, and otherwise in PART_OTHER.
    PART_OTHER,       // the rest of malloc's memory, and all other anonymous memory
    PART_FILES,       // mapped files and shared memory
    PART_COUNT,
};
