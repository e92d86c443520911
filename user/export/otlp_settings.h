// Where and how to send OTLP: from the --otlp options, and from the environment variables that OpenTelemetry defines.
// An option wins over a variable, and OTEL_EXPORTER_OTLP_PROFILES_X over OTEL_EXPORTER_OTLP_X.
#pragma once

#include "http/http_client.h"
#include "report/otlp.h"

struct otlp_settings {
    struct server server; // its URL is the whole one, or NULL if nothing is to be sent
    const char *source;   // the option or variable that gave the URL
    bool is_gzipped;
    unsigned timeout_s;
    struct otlp_options encoding;

    ARRAY(const char *) headers;
    ARRAY(char *) owned;
};

// `options` has what the command line gave, and is borrowed. `node` is the Kubernetes node, or NULL. No error quotes a
// header. Free the settings also after a failure.
int otlp_settings__read(struct otlp_settings *settings, const struct server *options, const char *node,
                        struct error *error);
void otlp_settings__free(struct otlp_settings *settings);
