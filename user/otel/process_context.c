#include "otel/process_context.h"

#include <stdio.h>

#include "base/text.h"
#include "host/procfs.h"
#include "otel/span_reader.h"
#include "process_context.pb-c.h"

#define SIGNATURE "OTEL_CTX"
#define VERSION 2
#define MAX_PAYLOAD_BYTES (64 * KIB)

const char *const service_attribute_names[SERVICE_ATTRIBUTE_COUNT] = {
    "service.name", "service.namespace", "service.version", "service.instance.id", "deployment.environment.name",
};

struct header {
    char signature[8];
    uint32_t version, size;
    uint64_t published_ns; // 0 while the payload is being written
    uint64_t payload;
};

uint64_t process_context_find(char *maps)
{
    for (const char *line; (line = strsep(&maps, "\n"));) {
        struct maps_line mapping;
        if (strstr(line, SIGNATURE) && procfs_parse_mapping(line, &mapping) &&
            (text_starts_with(mapping.path, "/memfd:" SIGNATURE) ||
             text_starts_with(mapping.path, "[anon_shmem:" SIGNATURE "]") ||
             text_starts_with(mapping.path, "[anon:" SIGNATURE "]")))
            return mapping.start;
    }
    return 0;
}

static const Published__AnyValue *value_of(Published__KeyValue *const *attributes, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(attributes[i]->key, key) == 0)
            return attributes[i]->value;
    }
    return NULL;
}

static void take_message(struct process_context *context, const Published__ProcessContext *message)
{
    for (size_t i = 0; message->resource && i < SERVICE_ATTRIBUTE_COUNT; i++) {
        const Published__AnyValue *value =
            value_of(message->resource->attributes, message->resource->n_attributes, service_attribute_names[i]);
        if (value)
            text_clean(value->string_value, strlen(value->string_value), context->service[i],
                       sizeof(context->service[i]));
    }
    const Published__AnyValue *schema =
        value_of(message->attributes, message->n_attributes, "threadlocal.schema_version");
    if (schema && strcmp(schema->string_value, "tls_v1") != 0 && strcmp(schema->string_value, "tlsdesc_v1_dev") != 0)
        text_printable(schema->string_value, context->unknown_schema, sizeof(context->unknown_schema));
    const Published__AnyValue *keys =
        value_of(message->attributes, message->n_attributes, "threadlocal.attribute_key_map");
    for (size_t i = 0; keys && keys->array_value && i < keys->array_value->n_values; i++) {
        if (strcmp(keys->array_value->values[i]->string_value, "datadog.local_root_span_id") == 0)
            context->root_key = (int)i;
    }
}

bool process_context__update(struct process_context *context, const struct memory *memory, uint64_t address)
{
    struct header header, again;
    if (!memory__read(memory, address, &header, sizeof(header)) ||
        memcmp(header.signature, SIGNATURE, sizeof(header.signature)) != 0 || header.version != VERSION ||
        !header.published_ns || header.published_ns == context->published_ns || header.size > MAX_PAYLOAD_BYTES)
        return false;
    uint8_t *payload = mem_resize(NULL, header.size + 1, 1);
    bool is_whole = memory__read(memory, header.payload, payload, header.size) &&
                    memory__read(memory, address, &again, sizeof(again)) && memcmp(&header, &again, sizeof(again)) == 0;
    Published__ProcessContext *message =
        is_whole ? published__process_context__unpack(NULL, header.size, payload) : NULL;
    free(payload);
    if (!message)
        return false;
    *context = (struct process_context){ .published_ns = header.published_ns, .root_key = NO_ROOT_KEY };
    take_message(context, message);
    published__process_context__free_unpacked(message, NULL);
    return true;
}
