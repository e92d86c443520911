// A cache of decoded instructions, implemented for each CPU. It is not thread-safe, and must not be global: a library
// look-up that the watchdog has abandoned goes on decoding on its own thread.
#pragma once

struct decode_cache;

// Release it with free(). NULL for a CPU whose instructions are cheap to decode.
struct decode_cache *decode_cache__new(void);
