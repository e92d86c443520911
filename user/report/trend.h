// Whether what a site retains is growing.
#pragma once

#include "report/leaks.h"

// Sets the site's trend and rate, from its history and its last look.
void trend__judge(struct leak_site *site);
