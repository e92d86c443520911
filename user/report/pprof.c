// Writes a report as a gzipped pprof profile.
#include <string.h>
#include <zlib.h>

#include "report/formats.h"
#include "report/pprof_stream.h"

#define BLOCK (64 * KIB)
#define MAPPING_OF_THE_REST 1 // for all frames without an address

struct pprof {
    FILE *out;
    z_stream gzip;
    struct pprof_stream stream;
    struct frame_names naming;
    struct map mappings, functions, locations; // -> id
    // Of the sample that is being written.
    ARRAY(uint64_t) stack;
    ARRAY(Pprof__Label) labels;
    ARRAY(Pprof__Label *) label_list;
};

static void compress_pending(struct pprof *pprof, int flush)
{
    pprof->gzip.next_in = pprof->stream.bytes.bytes;
    pprof->gzip.avail_in = pprof->stream.bytes.size;
    do {
        uint8_t block[16 * KIB];
        pprof->gzip.next_out = block;
        pprof->gzip.avail_out = sizeof(block);
        deflate(&pprof->gzip, flush);
        fwrite(block, 1, sizeof(block) - pprof->gzip.avail_out, pprof->out);
    } while (pprof->gzip.avail_out == 0);
    pprof->stream.bytes.size = 0;
}

static int64_t string_of(struct pprof *pprof, const char *text)
{
    return pprof_stream__string(&pprof->stream, text);
}

// A recording has no file names; that of a class nearly always follows from its name.
static int64_t file_of(struct pprof *pprof, const struct frame *frame)
{
    const char *type = frame->method->type->name->text;
    char *name = frame__is_java(frame) ? mem_format("%.*s.java", (int)strcspn(type, "$"), type) : mem_string(type);
    int64_t index = string_of(pprof, name);
    free(name);
    return index;
}

// Each library's mapping spans the whole address space, which tells pprof that the addresses are the ELF file's own.
static uint64_t mapping_of(struct pprof *pprof, const struct type *library)
{
    uint64_t id = map__number(&pprof->mappings, (uintptr_t)library);
    if (id)
        return id;
    map__put_number(&pprof->mappings, (uintptr_t)library, id = MAPPING_OF_THE_REST + pprof->mappings.count + 1);
    int64_t filename = string_of(pprof, library->name->text);
    int64_t build_id = string_of(pprof, library->build_id ? library->build_id->text : "");
    PPROF_PUT_ONE(&pprof->stream, mapping,
                  PPROF_MESSAGE(Mapping, mapping, .id = id, .memory_limit = UINT64_MAX, .filename = filename,
                                .build_id = build_id, .has_functions = true));
    return id;
}

static uint64_t location_of(struct pprof *pprof, const struct frame *frame)
{
    uint64_t id = map__number(&pprof->locations, (uintptr_t)frame);
    if (id)
        return id;
    uint64_t function = map__number(&pprof->functions, (uintptr_t)frame->method);
    if (!function) {
        map__put_number(&pprof->functions, (uintptr_t)frame->method, function = pprof->functions.count + 1);
        int64_t name = string_of(pprof, frame_names__of(&pprof->naming, frame)->text), file = file_of(pprof, frame);
        PPROF_PUT_ONE(&pprof->stream, function,
                      PPROF_MESSAGE(Function, function, .id = function, .name = name, .filename = file));
    }
    map__put_number(&pprof->locations, (uintptr_t)frame, id = pprof->locations.count + 1);
    uint64_t mapping = frame->method->address ? mapping_of(pprof, frame->method->type) : MAPPING_OF_THE_REST;
    Pprof__Line *line = PPROF_MESSAGE(Line, line, .function_id = function, .line = frame->line);
    PPROF_PUT_ONE(&pprof->stream, location,
                  PPROF_MESSAGE(Location, location, .id = id, .mapping_id = mapping, .address = frame->method->address,
                                .n_line = 1, .line = &line));
    return id;
}

static void add_label(struct pprof *pprof, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    int64_t key_index = string_of(pprof, key), text_index = string_of(pprof, text);
    array__push(&pprof->labels, *PPROF_MESSAGE(Label, label, .key = key_index, .str = text_index));
}

static void add_thread_labels(struct pprof *pprof, const struct thread *thread)
{
    add_label(pprof, "thread", thread_name(thread));
    if (!thread->info.process)
        return;
    const struct process_info *info = &thread->info.process->info;
    char pid[16];
    snprintf(pid, sizeof(pid), "%u", info->pid);
    add_label(pprof, "pid", pid);
    add_label(pprof, "process", info->name->text);
    add_label(pprof, "container", info->container ? info->container->text : NULL);
    add_label(pprof, "pod", info->pod ? info->pod->text : NULL);
    add_label(pprof, "namespace", info->pod_namespace ? info->pod_namespace->text : NULL);
}

static void put_sample(struct pprof *pprof, const struct bucket *bucket, bool with_thread, size_t value_count)
{
    const struct stack *stack =
        bucket__stack(bucket, pprof->naming.dict, (struct line_options){ .threads = with_thread });
    pprof->stack.count = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        uint64_t location = location_of(pprof, stack->frames[i]);
        array__push(&pprof->stack, location);
    }
    pprof->labels.count = pprof->label_list.count = 0;
    if (bucket->thread)
        add_thread_labels(pprof, bucket->thread);
    if (bucket->detail)
        add_label(pprof, "detail", bucket->detail->method->name->text);
    for (size_t i = 0; bucket->labels && i < bucket->labels->count; i++)
        add_label(pprof, bucket->labels->items[i].key->text, bucket->labels->items[i].value->text);
    array__each (label, &pprof->labels)
        array__push(&pprof->label_list, label);
    int64_t values[] = { (int64_t)bucket->count, (int64_t)bucket->weight };
    PPROF_PUT_ONE(&pprof->stream, sample,
                  PPROF_MESSAGE(Sample, sample, .n_location_id = pprof->stack.count, .location_id = pprof->stack.items,
                                .n_value = value_count, .value = values, .n_label = pprof->labels.count,
                                .label = pprof->label_list.items));
    if (pprof->stream.bytes.size >= BLOCK)
        compress_pending(pprof, Z_NO_FLUSH);
}

static Pprof__ValueType value_type(struct pprof *pprof, const char *name, const char *unit)
{
    int64_t name_index = string_of(pprof, name), unit_index = string_of(pprof, unit);
    return *PPROF_MESSAGE(ValueType, value_type, .type = name_index, .unit = unit_index);
}

// Returns the number of values in a sample: its count, and its weight if that is known.
static size_t put_head(struct pprof *pprof, const struct report *report, const struct series *series)
{
    const char *name = event_kinds[series->kind].pprof_type ? event_kinds[series->kind].pprof_type : series->name;
    const char *counted = series->scale > 1 ? "millionths" : "count";
    const char *unit = series->unit == VALUE_BYTES         ? "bytes"
                       : series->unit == VALUE_OCCURRENCES ? counted
                                                           : "nanoseconds";
    string_of(pprof, "");
    Pprof__ValueType samples = value_type(pprof, "samples", counted), weight = value_type(pprof, name, unit);
    Pprof__ValueType *types[] = { &samples, &weight };
    size_t count = series->weight ? 2 : 1;
    pprof_stream__put(
        &pprof->stream,
        PPROF_MESSAGE(Profile, profile, .n_sample_type = count, .sample_type = types,
                      .default_sample_type = types[count - 1]->type, .time_nanos = (int64_t)report->sides[0].start_ns,
                      .duration_nanos = (int64_t)report->sides[0].recorded_ns, .period_type = types[count - 1],
                      .period = series->unit == VALUE_SAMPLES && series->weight && series->count
                                    ? (int64_t)(series->weight / series->count)
                                    : 1));
    // has_functions tells pprof that it need not symbolize these frames.
    PPROF_PUT_ONE(&pprof->stream, mapping,
                  PPROF_MESSAGE(Mapping, mapping, .id = MAPPING_OF_THE_REST, .has_functions = true));
    return count;
}

void write_pprof(FILE *out, struct report *report, const struct series *chosen)
{
    struct pprof pprof = { .out = out,
                           .stream.dict = report->dict,
                           .naming = { .dict = report->dict, .signatures = report->options->signatures } };
    if (deflateInit2(&pprof.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
    size_t value_count = put_head(&pprof, report, chosen);
    array__each (bucket, &chosen->buckets)
        put_sample(&pprof, bucket, report->options->threads, value_count);
    compress_pending(&pprof, Z_FINISH);

    deflateEnd(&pprof.gzip);
    pprof_stream__free(&pprof.stream);
    frame_names__free(&pprof.naming);
    map__free(&pprof.mappings);
    map__free(&pprof.functions);
    map__free(&pprof.locations);
    array__free(&pprof.stack);
    array__free(&pprof.labels);
    array__free(&pprof.label_list);
}
