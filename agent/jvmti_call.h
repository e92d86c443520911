// Checked JVMTI calls. A result is used only if the call succeeded and the value could be valid: some OpenJ9 builds
// answer GetMethodDeclaringClass with success and a jclass of -1.
#pragma once

#include <jvmti.h>
#include <stdbool.h>
#include <stdint.h>

// Created once and never disposed of, because a callback may be in flight at any time.
extern jvmtiEnv *jvmti;

static inline bool jvmti_call__is_valid_ref(const void *handle)
{
    return handle != NULL && (intptr_t)handle != -1;
}

// Yields the jvmtiError.
#define JVMTI_ERROR_IN(env, function, ...) ((*(env))->function(env, ##__VA_ARGS__))
// Yields whether the call succeeded.
#define JVMTI_IN(env, ...) (JVMTI_ERROR_IN(env, __VA_ARGS__) == JVMTI_ERROR_NONE)
#define JVMTI(...) JVMTI_IN(jvmti, __VA_ARGS__)

// For a call that sets the pointer or reference `result`. Yields whether `result` is valid, and sets it to NULL if not.
#define JVMTI_GET_IN(env, result, ...)                                               \
    ({                                                                               \
        (result) = NULL;                                                             \
        bool real_ = JVMTI_IN(env, __VA_ARGS__) && jvmti_call__is_valid_ref(result); \
        if (!real_)                                                                  \
            (result) = NULL;                                                         \
        real_;                                                                       \
    })
#define JVMTI_GET(...) JVMTI_GET_IN(jvmti, __VA_ARGS__)

// Frees memory that JVMTI has allocated. Accepts an invalid pointer.
static inline void jvmti_call__free(void *memory)
{
    if (jvmti_call__is_valid_ref(memory))
        JVMTI_ERROR_IN(jvmti, Deallocate, memory);
}
