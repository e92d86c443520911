// Writes collapsed (folded) stacks, one line for each: `outer;inner 12`. A comparison has two numbers on each line,
// which flamegraph.pl draws as a differential flame graph.
#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "report/formats.h"
#include "report/ranking.h"
#include "report/text_frames.h"

#define BLOCK (64 * KIB)

static void put_count(struct buffer *text, const struct series *series, uint64_t value, char end)
{
    buffer__printf(text, "%llu%s%c", (unsigned long long)(value / series->scale), series__decimals(series, value).text,
                   end);
}

void write_collapsed(FILE *out, struct report *report, const struct series *chosen)
{
    const struct report_options *options = report->options;
    line_array lines =
        series__lines(chosen, &report->naming,
                      (struct line_options){
                          .threads = options->threads, .idle = true, .details = true, .compare = options->compare });
    uint64_t totals[2] = { 0 };
    array__each (line, &lines) {
        totals[0] += line->value[0];
        totals[1] += line->value[1];
    }

    const struct symbol **names =
        (const struct symbol **)mem_zeroed(dictionary__size(report->dict) + 1, sizeof(*names));
    struct buffer text = { 0 };
    array__each (line, &lines) {
        for (size_t i = line->stack->depth; i--;) {
            const struct frame *frame = line->stack->frames[i];
            const struct symbol **name = &names[frame->entry.id];
            if (!*name)
                *name = text_frame_spell(report->dict, frame_names__of(&report->naming, frame));
            uint8_t *room = mempcpy(buffer__room(&text, (*name)->length + 1), (*name)->text, (*name)->length);
            *room = i ? ';' : ' ';
            text.size = room + 1 - text.bytes;
        }
        if (options->compare) { // before is scaled to the total after
            double before = fmin(percent(line->value[0], totals[0]) / 100 * (double)totals[1], 1e19);
            put_count(&text, chosen, (uint64_t)nearbyint(before), ' ');
        }
        put_count(&text, chosen, line->value[options->compare], '\n');
        if (text.size >= BLOCK || line == &lines.items[lines.count - 1]) {
            fwrite(text.bytes, 1, text.size, out);
            text.size = 0;
        }
    }
    buffer__free(&text);
    free((void *)names);
    array__free(&lines);
}
