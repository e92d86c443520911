// A directory for one test's files.
#pragma once

#include "base/log.h"

// Makes a new one, in place of the last, which it removes. The last of all is removed at exit.
const char *scratch_new(void);
// A path in it, borrowed until the next call. Creates the directories on the way.
PRINTF_LIKE(1) const char *scratch_path(const char *format, ...);
void scratch_write(const char *name, const char *contents);
