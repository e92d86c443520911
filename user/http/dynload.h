// Loads libcurl and libmicrohttpd with dlopen. They depend on dozens of other libraries, so only the daemon loads them,
// and only if it needs them. Every other command thus starts quickly, and runs where they are missing.
#pragma once

#include <curl/curl.h>
#include <microhttpd.h>

#include "base/error.h"

// clang-format off
#define CURL_FUNCTIONS(F) \
    F(curl_, global_init) F(curl_, free) F(curl_, slist_append) F(curl_, slist_free_all) \
    F(curl_, easy_init) F(curl_, easy_cleanup) F(curl_, easy_reset) F(curl_, easy_setopt) F(curl_, easy_perform) \
    F(curl_, easy_getinfo) F(curl_, easy_strerror) F(curl_, easy_escape)
#define MICROHTTPD_FUNCTIONS(F) \
    F(MHD_, start_daemon) F(MHD_, stop_daemon) F(MHD_, create_response_from_buffer) F(MHD_, add_response_header) \
    F(MHD_, queue_response) F(MHD_, destroy_response)
// clang-format on

#define FUNCTION_POINTER(prefix, name) __typeof__(prefix##name) *name;

extern struct libcurl {
    CURL_FUNCTIONS(FUNCTION_POINTER)
} libcurl;

extern struct libmicrohttpd {
    MICROHTTPD_FUNCTIONS(FUNCTION_POINTER)
} libmicrohttpd;

// Each fills in its table of functions. Call them on the main thread. A second call does nothing.
int libcurl_load(struct error *error);
int libmicrohttpd_load(struct error *error);
