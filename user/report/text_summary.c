#include "report/text_summary.h"

#include <string.h>

#include "report/phrases.h"
#include "report/ranking.h"
#include "report/thread_pools.h"

#define MIN_POOL_PERCENT 0.5              // of the busiest pool's busy time, for a row
#define MIN_POOL_TIME (100 * MILLISECOND) // less is too few samples to divide
#define MAX_NAME_WIDTH 60

static bool has_place(const struct diagnosis *diagnosis, const struct finding *finding)
{
    return finding->frame || (finding->process && diagnosis->has_several_processes);
}

static void print_finding(struct printer *printer, const struct diagnosis *diagnosis, size_t index)
{
    const struct finding *finding = &diagnosis->findings.items[index];
    printer__line(printer, "%zu. %s: %s", index + 1, finding_title(finding->kind), finding->sentence);
    if (finding->detail)
        printer__line(printer, "   %s", finding->detail);
    if (has_place(diagnosis, finding)) {
        buffer__printf(&printer->line, finding->frame ? "   at " : "  ");
        if (finding->frame)
            phrase_frame(&printer->line, finding->frame);
        if (finding->process && diagnosis->has_several_processes) {
            buffer__printf(&printer->line, " in ");
            phrase_process(&printer->line, finding->process);
        }
        printer__line(printer, "%s", "");
    }
    printer__line(printer, "   $ %s", finding->command);
}

void print_findings(struct printer *printer, const struct diagnosis *diagnosis, size_t max_lines)
{
    size_t count = diagnosis->findings.count, shown = 0;
    for (size_t lines = diagnosis->unknown != NULL; shown < count; shown++) {
        const struct finding *finding = &diagnosis->findings.items[shown];
        lines += 2 + (finding->detail != NULL) + has_place(diagnosis, finding);
        if (lines + (shown + 1 < count) > max_lines)
            break;
        print_finding(printer, diagnosis, shown);
    }
    if (shown < count) {
        buffer__printf(&printer->line, "%zu more, which --top 10 shows: ", count - shown);
        unsigned named = 0;
        for (size_t i = shown; i < count; i++) {
            enum finding_kind kind = diagnosis->findings.items[i].kind;
            if (!(named & 1U << kind))
                buffer__printf(&printer->line, "%s%s", named ? ", " : "", finding_title(kind));
            named |= 1U << kind;
        }
        printer__line(printer, "%s", "");
    }
    if (diagnosis->summary)
        printer__line(printer, "%s", diagnosis->summary);
    if (diagnosis->unknown)
        printer__line(printer, "%s", diagnosis->unknown);
}

static void print_pool(struct printer *printer, const struct report *report, const struct thread_pool *pool, int width,
                       bool names_process)
{
    struct buffer *line = &printer->line;
    buffer__printf(line, "  %7s ", pool->is_virtual ? "virtual" : format_count(pool->threads).text);
    buffer__printf(line, "%5s %6.2f  %-*s  ", thread_pool__format_busy(pool).text,
                   (double)pool->ns[ACTIVITY_CPU] / (double)report->sides[0].recorded_ns, width, pool->name);
    thread_pool__phrase_busy_time(pool, line);
    if (names_process && pool->process) {
        buffer__printf(line, "  [");
        phrase_process(line, pool->process);
        buffer__printf(line, "]");
    }
    while (line->bytes[line->size - 1] == ' ')
        line->size--;
    printer__line(printer, "%s", "");
}

void print_pools(struct printer *printer, struct line_budget *budget, struct report *report, size_t rows)
{
    thread_pool_array pools = thread_pools(report);
    size_t threads = 0, shown = 0;
    bool names_process = false;
    int width = 4;
    array__each (pool, &pools) {
        threads += pool->threads;
        names_process |= process__key(pool->process) != process__key(pools.items[0].process);
        if (shown == rows || (shown && pool->busy_ns < MIN_POOL_TIME) ||
            percent(pool->busy_ns, pools.items[0].busy_ns) < MIN_POOL_PERCENT)
            continue;
        shown++;
        int length = (int)strnlen(pool->name, MAX_NAME_WIDTH);
        width = length > width ? length : width;
    }
    for (size_t i = 0; i < shown && pools.count + threads > 2 && report->sides[0].recorded_ns; i++) {
        line_budget__block(budget, i ? 1 + i / 2 : 0);
        if (!i) {
            printer__line(printer, "%s", "");
            printer__line(printer, "Thread pools, the busiest first: %zu in all, with %s threads", pools.count,
                          format_count(threads).text);
            printer__line(printer, "  threads  busy  cores  %-*s  where the busy time goes", width, "pool");
        }
        print_pool(printer, report, &pools.items[i], width, names_process);
    }
    thread_pools__free(&pools);
}
