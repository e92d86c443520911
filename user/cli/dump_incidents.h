// `weft dump --incidents` and `weft dump --incident ID`.
#pragma once

#include "repository/dump.h"

#define LAST_INCIDENT UINT64_MAX

// Prints the incidents that fit the request's selection and time.
int dump_list_incidents(const struct dump_request *request, struct error *error);
// Narrows the request to the process and the time of one incident, which must fit its selection.
int dump_choose_incident(struct dump_request *request, uint64_t id, struct error *error);
