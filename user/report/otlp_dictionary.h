// The ProfilesDictionary of one OTLP request. Each function returns the index of an entry, which it adds if no equal
// one is there.
#pragma once

#include "otlp.pb-c.h"
#include "report/frame_names.h"

#define OTLP_MESSAGE(Type, type, ...) \
    (&(Otlp__##Type){ .base = PROTOBUF_C_MESSAGE_INIT(&otlp__##type##__descriptor), __VA_ARGS__ })
#define OTLP_TEXT(text) \
    OTLP_MESSAGE(AnyValue, any_value, .value_case = OTLP__ANY_VALUE__VALUE_STRING_VALUE, .string_value = (char *)(text))
#define OTLP_NUMBER(number) \
    OTLP_MESSAGE(AnyValue, any_value, .value_case = OTLP__ANY_VALUE__VALUE_INT_VALUE, .int_value = (number))

struct otlp_dictionary;

// Borrows `naming`.
struct otlp_dictionary *otlp_dictionary__new(struct frame_names *naming);
void otlp_dictionary__free(struct otlp_dictionary *dictionary);

int32_t otlp_dictionary__string(struct otlp_dictionary *dictionary, const char *text);
int32_t otlp_dictionary__attribute(struct otlp_dictionary *dictionary, const char *key, Otlp__AnyValue *value);
// 0 for a context without ids.
int32_t otlp_dictionary__link(struct otlp_dictionary *dictionary, const struct event_context *context);
// Leaves out the frame that names the process, since the resource does that. `ends_in_class` says that the innermost
// frame is made up, and names a Java class.
int32_t otlp_dictionary__stack(struct otlp_dictionary *dictionary, const struct stack *stack, bool ends_in_class);

// About how many bytes the entries take when encoded.
size_t otlp_dictionary__size(const struct otlp_dictionary *dictionary);
// Valid until the next change.
Otlp__ProfilesDictionary otlp_dictionary__message(const struct otlp_dictionary *dictionary);
