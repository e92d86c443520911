#include "report/requests_text.h"

#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "model/trace_ids.h"

#define COLUMN 9

static int width_of(enum request_part part)
{
    return MAX(COLUMN, (int)strlen(request_part_names[part]) + 1);
}

// A part that the recording cannot show has no column. `part_ns` is NULL for the heading.
static void put_parts(struct buffer *line, const struct requests *requests, const uint64_t *part_ns)
{
    for (enum request_part part = 0; part < REQUEST_PART_COUNT; part++) {
        if (requests->measured & 1U << part)
            buffer__printf(line, " %*s", width_of(part),
                           !part_ns        ? request_part_names[part]
                           : part_ns[part] ? format_time(part_ns[part]).text
                                           : "0");
    }
}

static void print_endpoints(const struct requests *requests, struct printer *printer, size_t rows)
{
    bool has_bytes = requests->kinds & kind_bit(EVENT_ALLOCATION);
    buffer__printf(&printer->line, "  %*s", COLUMN, "total");
    put_parts(&printer->line, requests, NULL);
    printer__line(printer, "%s  endpoint (requests seen)", has_bytes ? " allocated" : "");
    for (size_t i = 0; i < MIN(rows, requests->endpoints.count); i++) {
        const struct endpoint *endpoint = requests->endpoints.items[i];
        buffer__printf(&printer->line, "  %*s", COLUMN, format_time(endpoint->total_ns).text);
        put_parts(&printer->line, requests, endpoint->part_ns);
        if (has_bytes)
            buffer__printf(&printer->line, " %*s", COLUMN, format_size(endpoint->allocated_bytes).text);
        printer__line(printer, "  %s (%s)", endpoint->name->text, format_count(endpoint->requests).text);
    }
}

static void print_slowest(const struct requests *requests, struct printer *printer, size_t rows)
{
    // A request that has only one sample has no duration.
    for (size_t i = 0; i < MIN(rows, requests->slowest.count) && requests->slowest.items[i].duration_ns; i++) {
        const struct request *request = &requests->slowest.items[i];
        if (i == 0) {
            buffer__printf(&printer->line, "  %*s", COLUMN, "seen for");
            put_parts(&printer->line, requests, NULL);
            printer__line(printer, " %*s  slowest requests (--trace ID shows one)", COLUMN, "unknown");
        }
        buffer__printf(&printer->line, "  %*s", COLUMN, format_time(request->duration_ns).text);
        put_parts(&printer->line, requests, request->part_ns);
        printer__line(printer, " %*s  %s  %s", COLUMN,
                      request->unknown_ns ? format_time(request->unknown_ns).text : "0",
                      format_trace_id(request->trace_id_hi, request->trace_id_lo).text, request->endpoint->text);
    }
}

void requests__print(const struct requests *requests, struct printer *printer, size_t rows)
{
    if (!requests->endpoints.count)
        return;
    printer__line(printer, "%s", "");
    printer__line(printer, "== Requests: %s seen, at %s endpoint%s%s", format_count(requests->count).text,
                  format_count(requests->endpoints.count).text, requests->endpoints.count == 1 ? "" : "s",
                  requests->measured & 1U << REQUEST_IO ? "" : "; to see their waits, record with --offcpu or --wall");
    print_endpoints(requests, printer, rows);
    print_slowest(requests, printer, rows);
}
