// Parses and matches Kubernetes label selectors, in kubectl's syntax: app=cart,tier!=db,env in (prod,canary),!legacy
#pragma once

#include <jansson.h>

#include "base/error.h"

struct label_selector;

int label_selector__new(const char *text, struct label_selector **result, struct error *error);
void label_selector__free(struct label_selector *selector);
// `labels` is an object of strings, or NULL for none.
bool label_selector__matches(const struct label_selector *selector, const json_t *labels);
