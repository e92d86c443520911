// Picks what the programs have to know of the CPU.
#pragma once

#ifdef __aarch64__
#include "cpu_arm64.h"
#else
#include "cpu_x86_64.h"
#endif
