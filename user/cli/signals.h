// The signals that ask a recording to stop: SIGINT, SIGTERM and, unless under nohup, SIGHUP.
#pragma once

#include "base/error.h"

// Blocks them, and with `of_children` SIGCHLD too, and returns a signalfd from which they can be read, or -errno.
// A write to a closed pipe or past the limit on file size becomes an error. Call it before any thread starts.
int signals_watch(bool of_children, struct error *error);

// Finishing can wait long for a JVM, and for ever for a pipe. Between these two calls, SIGINT or SIGTERM ends weft if
// it comes at least a second after another; `asked` says whether one has just been read. Sooner is the same request
// twice, as `timeout` sends it. One that does not end weft can be read from the signalfd afterwards.
void signals_begin_finishing(bool asked);
void signals_end_finishing(void);
