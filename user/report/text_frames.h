// Frames from the names in collapsed text, which does not say what kind of code each is.
#pragma once

#include "model/frames.h"

// Changes `name`.
const struct frame *text_frame_parse(struct dictionary *dict, char *name);
// As collapsed text has it: the format has no way to quote its separators.
const struct symbol *text_frame_spell(struct dictionary *dict, const struct symbol *name);
