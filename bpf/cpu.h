// Includes the register accessors for the architecture that is being built.
#pragma once

#ifdef __aarch64__
#include "cpu_arm64.h"
#else
#include "cpu_x86_64.h"
#endif
