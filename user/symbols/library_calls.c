#include "symbols/library_calls.h"

#include <stdio.h>

// Everything that a call reads or writes. A call that the watchdog abandons keeps this struct, and frees it when it
// ends.
struct call {
    struct cfi_infer *infer_scratch;
    struct library *library; // holds a reference
    int fd;
    uint64_t address;
    struct code_info info; // `info.name` also carries the name of an export to find
    bool ends_system_call;
};

struct library_calls {
    struct call *next; // reused from call to call; NULL at first, and after an abandoned call
};

static void free_call(void *argument)
{
    struct call *call = argument;
    library__unref(call->library);
    cfi_infer__free(call->infer_scratch);
    free(call);
}

struct library_calls *library_calls__new(void)
{
    return mem_new(struct library_calls);
}

void library_calls__free(struct library_calls *calls)
{
    if (calls && calls->next)
        free_call(calls->next);
    free(calls);
}

static struct call *next_call(struct library_calls *calls)
{
    if (!calls->next) {
        calls->next = mem_new(struct call);
        calls->next->infer_scratch = cfi_infer__new();
    }
    return calls->next;
}

static bool call_under_watchdog(struct library_calls *calls, struct stalls *stalls, struct library *library,
                                void (*run)(void *))
{
    if (stalls__is_paused(stalls))
        return false;
    struct call *call = calls->next;
    call->library = library ? library__ref(library) : NULL;
    if (!watchdog_call(stalls, run, free_call, call)) {
        calls->next = NULL;
        return false;
    }
    if (library) {
        library__unref(library);
        call->library = NULL;
    }
    return true;
}

static void lookup_pc(void *argument)
{
    struct call *call = argument;
    library__lookup_pc(call->library, call->infer_scratch, call->address, &call->info);
    call->ends_system_call = library__ends_system_call(call->library, call->address);
}

bool library_calls__lookup_pc(struct library_calls *calls, struct stalls *stalls, struct library *library,
                              uint64_t address, struct code_info *info, bool *ends_system_call)
{
    struct call *call = next_call(calls);
    call->address = address;
    if (!call_under_watchdog(calls, stalls, library, lookup_pc))
        return false;
    *info = call->info;
    *ends_system_call = call->ends_system_call;
    return true;
}

static void find_export(void *argument)
{
    struct call *call = argument;
    if (!library__export(call->library, call->info.name, &call->address))
        call->address = 0;
}

bool library_calls__export(struct library_calls *calls, struct stalls *stalls, struct library *library,
                           const char *name, uint64_t *address)
{
    struct call *call = next_call(calls);
    snprintf(call->info.name, sizeof(call->info.name), "%s", name);
    if (!call_under_watchdog(calls, stalls, library, find_export))
        return false;
    *address = call->address;
    return true;
}

static void load_exports(void *argument)
{
    struct call *call = argument;
    call->library = library__load_exports(call->fd);
}

struct library *library_calls__load_exports(struct library_calls *calls, struct stalls *stalls, int fd)
{
    struct call *call = next_call(calls);
    call->fd = fd;
    if (!call_under_watchdog(calls, stalls, NULL, load_exports))
        return NULL;
    struct library *library = call->library;
    call->library = NULL;
    return library;
}
