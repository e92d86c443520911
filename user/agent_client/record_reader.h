// A bounds-checked cursor over one of the agent's records. A read past the end yields zeros and marks the reader as
// broken.
#pragma once

#include "model/dictionary.h"

struct record_reader {
    struct dictionary *dict;
    const uint8_t *at, *end;
    bool broken;
};

// Where the next `count` items are, or NULL.
const void *record_reader__skip(struct record_reader *reader, size_t count, size_t item_size);
// Returns false if the reader is broken.
bool record_reader__copy(struct record_reader *reader, void *into, size_t size);

// Each is NULL for an empty name.
const struct symbol *record_reader__text(struct record_reader *reader);
const struct type *record_reader__class(struct record_reader *reader);
// For a class that is named as by Class.getName.
const struct type *record_reader__dotted_class(struct record_reader *reader);
