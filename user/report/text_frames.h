// Converts between frames and their names in collapsed text. The text does not say what kind of code a frame is, so
// that is guessed from the name.
#pragma once

#include "model/frames.h"

// May modify `name`.
const struct frame *text_frame_parse(struct dictionary *dict, char *name);
// Replaces semicolons and control characters, since collapsed text has no way to quote its separators.
const struct symbol *text_frame_spell(struct dictionary *dict, const struct symbol *name);
