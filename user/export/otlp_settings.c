#include "export/otlp_settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

#define PROFILES_PATH "/v1development/profiles"
#define DEFAULT_TIMEOUT_S 10
#define BLANKS " \t\r\n"
#define HEADER_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

struct variable {
    const char *name;
    char *value; // a copy that may be changed; NULL if the variable is unset or empty
};

static char *own(struct otlp_settings *settings, char *text)
{
    array__push(&settings->owned, text);
    return text;
}

static char *trimmed(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

// Docker's --env-file and Kubernetes keep the quotes that a shell would remove.
static char *unquoted(char *text)
{
    text = trimmed(text);
    if (!text[0] || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + strlen(text) - 1)
        return text;
    text[strlen(text) - 1] = '\0';
    return text + 1;
}

static struct variable variable_named(struct otlp_settings *settings, const char *name)
{
    char *value = unquoted(own(settings, mem_string(getenv(name) ?: "")));
    return (struct variable){ name, value[0] ? value : NULL };
}

static struct variable exporter_variable(struct otlp_settings *settings, const char *suffix)
{
    struct variable specific =
        variable_named(settings, own(settings, mem_format("OTEL_EXPORTER_OTLP_PROFILES_%s", suffix)));
    return specific.value ? specific
                          : variable_named(settings, own(settings, mem_format("OTEL_EXPORTER_OTLP_%s", suffix)));
}

static bool is_set_to(struct variable variable, const char *value)
{
    return variable.value && strcasecmp(variable.value, value) == 0;
}

// Decodes in place. A % without two hexadecimal digits stands for itself. Returns false for a control character.
static bool percent_decode(char *text)
{
    char *out = text;
    for (; *text; text++, out++) {
        *out = *text;
        if (text[0] == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *out = (char)strtoul((char[]){ text[1], text[2], '\0' }, NULL, 16);
            text += 2;
        }
        if (iscntrl((unsigned char)*out))
            return false;
    }
    *out = '\0';
    return true;
}

// Parses KEY=VALUE,KEY=VALUE. A message gives only an item's number, since any part of a mistyped list may be a secret.
static int parse_list(struct variable variable, otlp_attribute_array *items, struct error *error)
{
    int number = 1;
    for (char *rest = variable.value, *value; (value = strsep(&rest, ",")); number++) {
        char *key = trimmed(strsep(&value, "="));
        if (!value && !key[0])
            continue;
        if (!value || !key[0] || key[strspn(key, HEADER_NAME_CHARACTERS "/")])
            return error__set(error, EINVAL,
                              "%s: item %d is not KEY=VALUE; part the items with commas, and write a comma in a value "
                              "as %%2C",
                              variable.name, number);
        value = unquoted(value);
        if (!percent_decode(value))
            return error__set(error, EINVAL, "%s: the value of item %d has a line break or another control character",
                              variable.name, number);
        array__push(items, (struct otlp_attribute){ key, value });
    }
    return 0;
}

static int read_headers(struct otlp_settings *settings, struct error *error)
{
    struct variable variable = exporter_variable(settings, "HEADERS");
    otlp_attribute_array items = { 0 };
    int err = parse_list(variable, &items, error);
    for (size_t i = 0; err == 0 && i < items.count; i++) {
        const char *key = items.items[i].key, *value = items.items[i].value;
        if (strncasecmp(key, "Content-", strlen("Content-")) == 0)
            err = error__set(error, EINVAL, "%s: weft sets the Content-* headers itself; remove them", variable.name);
        else if (strcasecmp(key, "Authorization") == 0 && settings->server.credentials_file)
            err = error__set(error, EINVAL, "%s has an Authorization, and --otlp-credentials gives another; remove one",
                             variable.name);
        else if (value[0])
            array__push(&settings->headers, own(settings, mem_format("%s: %s", key, value)));
    }
    array__free(&items);
    array__push(&settings->headers, NULL);
    settings->server.headers = settings->headers.items;
    return err;
}

static void set_attribute(struct otlp_settings *settings, struct otlp_attribute attribute)
{
    array__each (known, &settings->encoding.attributes) {
        if (strcmp(known->key, attribute.key) == 0) {
            *known = attribute;
            return;
        }
    }
    array__push(&settings->encoding.attributes, attribute);
}

// An operator that injects OTEL_RESOURCE_ATTRIBUTES describes weft's own pod, which says nothing of the recorded ones.
static bool is_of_one_process(const char *key)
{
    static const char *const prefixes[] = { "process.",       "container.",     "k8s.pod.",        "k8s.container.",
                                            "k8s.namespace.", "k8s.daemonset.", "service.instance" };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(key, prefixes[i]))
            return true;
    }
    return false;
}

static int read_attributes(struct otlp_settings *settings, const char *node, struct error *error)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    // In a pod, the host's name is the pod's.
    set_attribute(settings, (struct otlp_attribute){ "host.name", node ? node : own(settings, mem_string(host)) });
    if (node)
        set_attribute(settings, (struct otlp_attribute){ "k8s.node.name", node });

    otlp_attribute_array items = { 0 };
    int err = parse_list(variable_named(settings, "OTEL_RESOURCE_ATTRIBUTES"), &items, error);
    array__each (item, &items) {
        if (strcmp(item->key, "service.name") == 0)
            settings->encoding.service = item->value[0] ? item->value : NULL;
        else if (is_of_one_process(item->key))
            log_warning("OTEL_RESOURCE_ATTRIBUTES: ignoring %s, which would be wrong for most processes", item->key);
        else
            set_attribute(settings, *item);
    }
    array__free(&items);
    settings->encoding.service = variable_named(settings, "OTEL_SERVICE_NAME").value ?: settings->encoding.service;
    return err;
}

static int read_transport(struct otlp_settings *settings, struct error *error)
{
    struct variable compression = exporter_variable(settings, "COMPRESSION");
    settings->is_gzipped = !is_set_to(compression, "none");
    if (compression.value && settings->is_gzipped && !is_set_to(compression, "gzip"))
        return error__set(error, EINVAL, "%s: '%s' is neither gzip nor none", compression.name, compression.value);

    struct variable timeout = exporter_variable(settings, "TIMEOUT");
    if (timeout.value && (timeout.value[strspn(timeout.value, "0123456789")] || strlen(timeout.value) > 9))
        return error__set(error, EINVAL, "%s: '%s' is not a number of milliseconds, such as 10000", timeout.name,
                          timeout.value);
    settings->timeout_s = timeout.value ? (strtoul(timeout.value, NULL, 10) + 999) / 1000 : DEFAULT_TIMEOUT_S;

    struct server *server = &settings->server;
    server->authority_file = server->authority_file ?: exporter_variable(settings, "CERTIFICATE").value;
    server->certificate_file = exporter_variable(settings, "CLIENT_CERTIFICATE").value;
    struct variable key = exporter_variable(settings, "CLIENT_KEY");
    server->key_file = key.value;
    if (key.value && !server->certificate_file)
        return error__set(error, EINVAL, "%s needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", key.name);
    return 0;
}

static const char *url_under(struct otlp_settings *settings, const char *base)
{
    char *url = own(settings, mem_format("%.*s", (int)strlen(base) - text_ends_with(base, "/"), base));
    return text_ends_with(url, PROFILES_PATH) ? url : own(settings, mem_format("%s" PROFILES_PATH, url));
}

// The variables may be meant for other programs. So a daemon that cannot do what they ask goes on recording.
static const char *url_from_variables(struct otlp_settings *settings)
{
    struct variable endpoint = exporter_variable(settings, "ENDPOINT");
    struct variable protocol = exporter_variable(settings, "PROTOCOL");
    if (!endpoint.value || is_set_to(variable_named(settings, "OTEL_SDK_DISABLED"), "true") ||
        is_set_to(variable_named(settings, "OTEL_PROFILES_EXPORTER"), "none"))
        return NULL;
    if (protocol.value && !is_set_to(protocol, "http/protobuf")) {
        log_warning("not sending OTLP: %s is '%s', and weft speaks only http/protobuf; give --otlp http://HOST:4318",
                    protocol.name, protocol.value);
        return NULL;
    }
    settings->source = endpoint.name;
    return strstr(endpoint.name, "PROFILES") ? endpoint.value : url_under(settings, endpoint.value);
}

int otlp_settings__read(struct otlp_settings *settings, const struct server *options, const char *node,
                        struct error *error)
{
    *settings = (struct otlp_settings){ .server = *options, .source = "--otlp", .encoding.is_for_server = true };
    const char *url = options->url;
    settings->server.url = !url ? url_from_variables(settings) : strcmp(url, "none") ? url_under(settings, url) : NULL;
    if (!settings->server.url) {
        bool has_options = !url && (options->credentials_file || options->authority_file);
        return has_options ? error__set(error, EINVAL, "the --otlp-* options need --otlp URL") : 0;
    }
    if (strstr(settings->server.url, ":4317/"))
        log_warning("%s: port 4317 is usually OTLP's gRPC, and weft speaks HTTP; try 4318", settings->source);
    int err = read_transport(settings, error);
    if (err == 0)
        err = read_headers(settings, error);
    return err < 0 ? err : read_attributes(settings, node, error);
}

void otlp_settings__free(struct otlp_settings *settings)
{
    array__each (text, &settings->owned)
        free(*text);
    array__free(&settings->owned);
    array__free(&settings->headers);
    array__free(&settings->encoding.attributes);
}
