#include "model/trace_ids.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SPAN_DIGITS 16
#define TRACE_DIGITS 32
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define WRAPPING " \t\r\n\"',;"

struct id_text format_trace_id(uint64_t hi, uint64_t lo)
{
    struct id_text id;
    snprintf(id.text, sizeof(id.text), "%016" PRIx64 "%016" PRIx64, hi, lo);
    return id;
}

struct id_text format_span_id(uint64_t id)
{
    struct id_text text;
    snprintf(text.text, sizeof(text.text), "%016" PRIx64, id);
    return text;
}

bool parse_id_digits(const char *digits, size_t stride, uint64_t *id)
{
    *id = 0;
    for (size_t i = 0; i < SPAN_DIGITS * stride; i++) {
        int digit = tolower((unsigned char)digits[i]);
        if (i % stride ? digit != 0 : !isxdigit(digit))
            return false;
        if (i % stride == 0)
            *id = *id << 4 | (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return true;
}

struct digits {
    const char *start;
    size_t count;
};

// Jaeger leaves out leading zeros.
static uint64_t number_of(struct digits digits)
{
    char padded[SPAN_DIGITS];
    uint64_t number;
    memset(padded, '0', sizeof(padded));
    memcpy(padded + SPAN_DIGITS - digits.count, digits.start, digits.count);
    parse_id_digits(padded, 1, &number);
    return number;
}

// An id, or the two ids of a traceparent.
struct pasted_id {
    struct digits first, parent;
};

// People paste from headers, logs and JSON, as in `traceparent: 00-...-01` and `"trace_id": "..."`.
static bool parse_pasted(const char *text, struct pasted_id *id)
{
    const char *separator = strpbrk(text, ":=");
    text = separator ? separator + 1 : text;
    text += strspn(text, WRAPPING);
    if (strncasecmp(text, "0x", 2) == 0)
        text += 2;
    struct digits parts[4];
    size_t count = 0;
    do {
        text += count > 0;
        parts[count] = (struct digits){ text, strspn(text, HEX_DIGITS) };
        text += parts[count++].count;
    } while (*text == '-' && count < COUNT_OF(parts));
    if (text[strspn(text, WRAPPING)])
        return false;
    if (count == 1) {
        *id = (struct pasted_id){ .first = parts[0] };
        return parts[0].count > 0;
    }
    *id = (struct pasted_id){ parts[1], count > 2 ? parts[2] : (struct digits){ 0 } };
    return count == 4 && parts[0].count == 2 && parts[1].count == TRACE_DIGITS && parts[2].count == SPAN_DIGITS &&
           parts[3].count == 2;
}

int trace_filter__add_trace(struct trace_filter *filter, const char *text, struct error *error)
{
    enum { MAX_ZEROS_LEFT_OUT = 4 };
    struct pasted_id id;
    if (!parse_pasted(text, &id) || id.first.count > TRACE_DIGITS ||
        (TRACE_DIGITS - id.first.count) % SPAN_DIGITS > MAX_ZEROS_LEFT_OUT)
        return error__set(error, EINVAL, "'%s' is no trace id; give its 32 hexadecimal digits, or a traceparent", text);
    size_t high = id.first.count > SPAN_DIGITS ? id.first.count - SPAN_DIGITS : 0;
    struct trace_id trace = { number_of((struct digits){ id.first.start, high }),
                              number_of((struct digits){ id.first.start + high, id.first.count - high }), !high };
    if (!trace.hi && !trace.lo)
        return error__set(error, EINVAL, "an id of zeros means that there was no trace; give another");
    array__push(&filter->traces, trace);
    return 0;
}

int trace_filter__add_span(struct trace_filter *filter, const char *text, struct error *error)
{
    struct pasted_id id;
    bool is_id = parse_pasted(text, &id);
    if (is_id && !id.parent.count && id.first.count == TRACE_DIGITS)
        return error__set(error, EINVAL, "'%s' has 32 digits, as a trace id does; give it to --trace", text);
    if (!is_id || (!id.parent.count && id.first.count > SPAN_DIGITS))
        return error__set(error, EINVAL, "'%s' is no span id; give its 16 hexadecimal digits, or a traceparent", text);
    uint64_t span = number_of(id.parent.count ? id.parent : id.first);
    if (!span)
        return error__set(error, EINVAL, "an id of zeros means that there was no span; give another");
    filter->has_parent_id |= id.parent.count > 0;
    array__push(&filter->spans, span);
    return 0;
}

void trace_filter__free(struct trace_filter *filter)
{
    array__free(&filter->traces);
    array__free(&filter->spans);
}

bool trace_filter__wants(const struct trace_filter *filter, const struct event_context *context)
{
    bool trace_fits = !filter->traces.count, span_fits = !filter->spans.count;
    array__each (trace, &filter->traces)
        trace_fits |= trace->lo == context->trace_id_lo && (trace->is_short || trace->hi == context->trace_id_hi);
    array__each (span, &filter->spans)
        span_fits |= *span == context->span_id || *span == context->root_span_id;
    return trace_fits && span_fits;
}

const char *trace_filter__advice(const struct trace_filter *filter, bool has_ids)
{
    if (!has_ids)
        return "no event has a trace id; weft reads them from processes that use OpenTelemetry, unless --no-spans is "
               "given";
    if (filter->has_parent_id)
        return "no event has that span id; in a request's traceparent it is the caller's, so give that to --trace";
    return "no event has that id; the request may have run at another time or place, or been too short to be sampled";
}
