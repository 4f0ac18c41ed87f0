/* Where the schema registry is, and how to log in to it. Each function returns NULL, or what is wrong. */
#ifndef OUTBOX_REGISTRY_CONNECTION_H
#define OUTBOX_REGISTRY_CONNECTION_H

#include <curl/curl.h>

/* The chosen URL has no slash at its end. */
[[nodiscard]] extern const char *registry_connection_url(const char *setting, unsigned int turn, char **url);
[[nodiscard]] extern const char *registry_connection_configure(CURL *curl, const char *url);

#endif
