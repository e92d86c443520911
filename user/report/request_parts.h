// Tells what a waiting thread of a request was waiting for, from the event's state, system call and stack.
#pragma once

#include "report/requests.h"

// For an off-CPU or wall-clock event. `cache` maps stacks to what they show.
enum request_part request_part_of(const struct event *event, struct map *cache);
