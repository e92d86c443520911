// Decides by their names which threads of one process make a pool.
#pragma once

#include "base/map.h"
#include "model/dictionary.h"

// Returns a map from each of the names to that of its pool, which is a shell pattern or the name itself. The keys of
// `names` are symbols.
struct map pool_names(struct dictionary *dict, const struct map *names);
