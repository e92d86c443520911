// Handles the signals that stop a recording: SIGINT, SIGTERM and, except under nohup, SIGHUP.
#pragma once

#include "base/error.h"

// Blocks those signals, and SIGCHLD too if `of_children`, and returns a signalfd for them or -errno. Also ignores
// SIGPIPE and SIGXFSZ, so that such writes fail with an error instead. Call it before any thread starts.
int signals_watch(bool of_children, struct error *error);

// Finishing a recording can wait long for a JVM, and for ever for a pipe, so the user needs a way out. Between these
// two calls, a SIGINT or SIGTERM that comes at least a second after the first one ends weft at once. A quicker repeat
// counts as the same request, since `timeout` sends its signal twice. `asked` says whether the first one has just been
// read. A signal that does not end weft can be read from the signalfd afterwards.
void signals_begin_finishing(bool asked);
void signals_end_finishing(void);
