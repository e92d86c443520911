// Encodes a report as OTLP's ExportProfilesServiceRequest: a resource for each process, and in it a profile for each
// series.
#pragma once

#include "report/report.h"

struct otlp_attribute {
    const char *key, *value;
};

typedef ARRAY(struct otlp_attribute) otlp_attribute_array;

struct otlp_options {
    // Makes a request for each container and one for the rest, and more where one would be too large for a server.
    // Leaves out thread ids, since a server may keep a time series for each value of an attribute.
    bool is_for_server;
    const char *service;             // of processes that are in no container and do not name their own; or NULL
    otlp_attribute_array attributes; // for every resource
};

struct otlp_request {
    char *subject; // for messages: the service, or "host"
    struct buffer bytes;
};

typedef ARRAY(struct otlp_request) otlp_request_array;

// Appends requests, which the caller frees; none if there are no samples. The report's format must be FORMAT_OTLP. The
// same input always gives the same samples in the same requests.
void otlp_encode(struct report *report, const struct otlp_options *options, otlp_request_array *requests);
