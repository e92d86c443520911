// Picks what native/ has to know of the CPU.
#pragma once

#include "native/machine_x86_64.h"
