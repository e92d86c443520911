// What a process is called wherever people see one. The parts are a target's own word, so any bytes.
#pragma once

#include "base/buffer.h"
#include "model/dictionary.h"

// Appends "NAMESPACE/POD", as --pod takes it; nothing outside a pod.
void process_name__pod(struct buffer *out, const struct process_info *info);
// Appends "shop/cart-7d9: Cart (4242)". Outside a pod the container's name comes first, if there is one.
void process_name__whole(struct buffer *out, const struct process_info *info);

// These take what process_name__whole has made.
bool process_name__has_program(const char *whole, const char *program);
// Appends what stays the same when the process is started again: the program, and its pod without the generated part.
void process_name__stable(struct buffer *out, const char *whole);
