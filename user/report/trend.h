// Judges whether the memory that an allocation site retains is growing, from its history of heap snapshots.
#pragma once

#include "report/leaks.h"

// Sets the site's trend and its rate of growth.
void trend__judge(struct leak_site *site);
