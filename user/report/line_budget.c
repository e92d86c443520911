#include "report/line_budget.h"

#include <limits.h>
#include <sys/param.h>

void line_budget__open(struct line_budget *budget)
{
    *budget = (struct line_budget){ 0 };
    if (!(budget->out = open_memstream(&budget->text, &budget->size)))
        abort(); // out of memory, as in base/mem.h
    line_budget__block(budget, 0);
}

void line_budget__block(struct line_budget *budget, unsigned priority)
{
    array__push(&budget->blocks, (struct line_block){ .start = ftell(budget->out), .priority = priority });
}

static size_t end_of(const struct line_budget *budget, const struct line_block *block)
{
    return block + 1 < budget->blocks.items + budget->blocks.count ? block[1].start : budget->size;
}

// Keeps the blocks of one priority that fit, and returns whether all did.
static bool keep(struct line_budget *budget, unsigned priority, size_t *room)
{
    bool has_all = true;
    array__each (block, &budget->blocks) {
        size_t lines = 0;
        for (size_t at = block->start; block->priority == priority && at < end_of(budget, block); at++)
            lines += budget->text[at] == '\n';
        block->is_kept |= block->priority == priority && lines <= *room;
        has_all &= lines <= *room;
        *room -= lines <= *room ? lines : 0;
    }
    return has_all;
}

bool line_budget__close(struct line_budget *budget, FILE *out, size_t max_lines)
{
    fclose(budget->out);
    // A row belongs to a heading of a lower number, so nothing can follow a priority that is incomplete.
    bool has_all = true;
    for (unsigned priority = 0, next; has_all && priority != UINT_MAX; priority = next) {
        has_all = keep(budget, priority, &max_lines);
        next = UINT_MAX;
        array__each (block, &budget->blocks)
            next = block->priority > priority ? MIN(next, block->priority) : next;
    }
    array__each (block, &budget->blocks) {
        if (block->is_kept)
            fwrite(budget->text + block->start, 1, end_of(budget, block) - block->start, out);
    }
    free(budget->text);
    array__free(&budget->blocks);
    return !has_all;
}
