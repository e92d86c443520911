// Wraps the main thread's look-ups in a library with the watchdog. A look-up reads the library's file, which can block
// on a slow file system. The functions return false if the watchdog abandoned the call, or refused it after earlier
// stalls.
#pragma once

#include "base/watchdog.h"
#include "symbols/library.h"

// Scratch space.
struct library_calls;

struct library_calls *library_calls__new(void);
void library_calls__free(struct library_calls *calls);

// library__lookup_pc and library__ends_system_call in one.
bool library_calls__lookup_pc(struct library_calls *calls, struct stalls *stalls, struct library *library,
                              uint64_t address, struct code_info *info, bool *ends_system_call);
// `*address` is 0 if there is no such export.
bool library_calls__export(struct library_calls *calls, struct stalls *stalls, struct library *library,
                           const char *name, uint64_t *address);
// As library__load_exports, and NULL too if the file does not answer.
struct library *library_calls__load_exports(struct library_calls *calls, struct stalls *stalls, int fd);
