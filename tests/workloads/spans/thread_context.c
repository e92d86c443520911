// Defines otel_thread_ctx_v1, in a library or in the program itself.
#include <stddef.h>

#ifndef PADDING
#define PADDING 24
#endif

// With enough of this, a library that is loaded late gets no static TLS.
__thread char before[PADDING] = { 1 };
__thread void *otel_thread_ctx_v1;
__thread char after[40] __attribute__((aligned(64)));

__attribute__((visibility("default"))) void publish(void *record)
{
    before[1]++;
    after[1]++;
    otel_thread_ctx_v1 = record;
}
