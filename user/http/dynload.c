#include "http/dynload.h"

#include <dlfcn.h>

struct libcurl libcurl;
struct libmicrohttpd libmicrohttpd;

struct dynload_library {
    const char *file, *remedy;
    const char *const *names; // in the order of `table`, NULL-terminated
    void **table;
    bool loaded;
};

#define FUNCTION_NAME(prefix, name) #prefix #name,

static int load(struct dynload_library *library, struct error *error)
{
    if (library->loaded)
        return 0;
    void *handle = dlopen(library->file, RTLD_NOW);
    for (size_t i = 0; library->names[i]; i++) {
        if (!handle || !(library->table[i] = dlsym(handle, library->names[i])))
            return error__set(error, ELIBACC, "%s; %s", dlerror(), library->remedy);
    }
    library->loaded = true;
    return 0;
}

int libcurl_load(struct error *error)
{
    static const char *const names[] = { CURL_FUNCTIONS(FUNCTION_NAME) NULL };
    static struct dynload_library library = {
        .file = "libcurl.so.4",
        .remedy = "install libcurl, which --push and --node need",
        .names = names,
        .table = (void **)&libcurl,
    };
    int err = load(&library, error);
    if (err == 0 && libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error__set(error, ELIBBAD, "libcurl cannot start; check the configuration of its TLS library");
    return err;
}

int libmicrohttpd_load(struct error *error)
{
    static const char *const names[] = { MICROHTTPD_FUNCTIONS(FUNCTION_NAME) NULL };
    static struct dynload_library library = {
        .file = "libmicrohttpd.so.12",
        .remedy = "install libmicrohttpd, or do without /healthz and /metrics: --listen none",
        .names = names,
        .table = (void **)&libmicrohttpd,
    };
    return load(&library, error);
}
