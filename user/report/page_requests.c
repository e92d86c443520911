// Writes the page's endpoints and slowest requests. The head of page/requests.js describes the data.
#include "model/trace_ids.h"
#include "report/page_writer.h"

static void put_request(struct page *page, const struct request *request)
{
    const struct logged_request *logged = &page->report->log->requests.items[request->serial - 1];
    page__open(page, NULL, '{');
    page__string(page, "trace", format_trace_id(request->trace_id_hi, request->trace_id_lo).text);
    page__integer(page, "endpoint", numbering__of(&page->endpoints, request->endpoint) + 1);
    page__integer(page, "process", page__process(page, request->process));
    page__integer(page, "owner", page__owner(page, logged->thread, request->process));
    page__time(page, "start", request->start_ns);
    page__real(page, "duration", (double)request->duration_ns);
    page__open(page, "parts", '[');
    for (int part = 0; part < REQUEST_PART_COUNT; part++)
        page__real(page, NULL, (double)request->part_ns[part]);
    page__real(page, NULL, (double)request->unknown_ns);
    page__close(page, ']');
    page__close(page, '}');
}

void page__put_requests(struct page *page)
{
    const struct requests *requests = &page->report->requests;
    struct event_log *log = page->report->log;
    if (!log || !requests->endpoints.count)
        return;
    page__open(page, "endpoints", '[');
    array__each (endpoint, &requests->endpoints) {
        numbering__of(&page->endpoints, (*endpoint)->name);
        page__string(page, NULL, (*endpoint)->name->text);
    }
    page__close(page, ']');
    page__flag(page, "endpointsAreLabels", !log->has_unlabelled_requests);
    page__integer(page, "measuredParts", requests->measured);
    page__open(page, "requestParts", '[');
    for (int part = 0; part < REQUEST_PART_COUNT; part++)
        page__string(page, NULL, request_part_names[part]);
    page__close(page, ']');

    page__open(page, "requests", '[');
    array__each (request, &requests->slowest) {
        if (!map__number(&page->traces, trace_key(request)))
            map__put_number(&page->traces, trace_key(request), request - requests->slowest.items + 1);
        put_request(page, request);
    }
    page__close(page, ']');

    page__open_table(page, "endpointTimes", "owner part");
    array__each (key, &log->request_parts.keys) {
        page__integer(page, NULL, page__owner(page, key->thread, key->process));
        page__integer(page, NULL, (int64_t)key->tag);
    }
    page__close_table(page, &log->request_parts, COLUMN_COUNT | COLUMN_WEIGHT);
}

void page__put_request_columns(struct page *page, const struct timed_table *table)
{
    bool has_any = false;
    array__each (row, &table->rows)
        has_any |= row->request || table->keys.items[row->key].endpoint;
    if (!has_any)
        return;
    // A request may have been given its name after the event.
    const struct logged_request *logged = page->report->log->requests.items;
    page__open(page, "endpoint", '[');
    page__integer(page, NULL, 1);
    array__each (row, &table->rows) {
        const struct symbol *name =
            row->request ? logged[row->request - 1].endpoint : table->keys.items[row->key].endpoint;
        page__integer(page, NULL, (int64_t)map__number(&page->endpoints.numbers, (uintptr_t)name));
    }
    page__close(page, ']');
    page__open(page, "request", '[');
    page__integer(page, NULL, 1);
    array__each (row, &table->rows) {
        int64_t listed = row->request ? (int64_t)map__number(&page->traces, logged[row->request - 1].trace) : 0;
        page__integer(page, NULL, listed ?: -(int64_t)row->request);
    }
    page__close(page, ']');
}
