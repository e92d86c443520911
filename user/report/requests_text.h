// The text report's section on requests: the time by endpoint, and the slowest requests.
#pragma once

#include "report/printer.h"
#include "report/requests.h"

#define DEFAULT_REQUEST_ROWS 3

// Prints nothing if no event has a span, and otherwise four lines and up to `rows` rows in each of two tables.
void requests__print(const struct requests *requests, struct printer *printer, size_t rows);
