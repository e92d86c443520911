// Fits text into a number of lines. The text is written in blocks, each with a priority, and whole blocks are left out.
#pragma once

#include <stdio.h>

#include "base/array.h"

struct line_block {
    size_t start; // in the text
    unsigned priority;
    bool is_kept;
};

struct line_budget {
    FILE *out; // takes the text
    char *text;
    size_t size;
    ARRAY(struct line_block) blocks;
};

// The struct must not move afterwards.
void line_budget__open(struct line_budget *budget);
// Begins a block. Blocks with lower numbers are kept first, and among equals the earlier ones.
void line_budget__block(struct line_budget *budget, unsigned priority);
// Writes the blocks that fit, in their order, and frees the rest. Returns whether any was left out.
bool line_budget__close(struct line_budget *budget, FILE *out, size_t max_lines);
