// For --signatures: the parameters of a Java method, from its descriptor.
#pragma once

#include "base/buffer.h"

// Appends "(int, String, java.util.List[])" for "(ILjava/lang/String;[Ljava/util/List;)V". Only java.lang is left out,
// since other classes of one name can tell overloads apart. Appends nothing if `descriptor` is not a method's.
void append_parameters(struct buffer *out, const char *descriptor);
