// How a process is named in reports and in the frame that stands for it. The parts of the name come from the target, so
// they may hold any characters.
#pragma once

#include "base/buffer.h"
#include "model/dictionary.h"

// Appends "NAMESPACE/POD", as --pod takes it; nothing outside a pod.
void process_name__pod(struct buffer *out, const struct process_info *info);
// Appends "shop/cart-7d9: Cart (4242)". Outside a pod the container's name comes first, if there is one.
void process_name__whole(struct buffer *out, const struct process_info *info);

// These two parse a name that process_name__whole has made.
bool process_name__has_program(const char *whole, const char *program);
// Appends what stays the same when the process is started again: the program, and its pod without the generated part.
void process_name__stable(struct buffer *out, const char *whole);
