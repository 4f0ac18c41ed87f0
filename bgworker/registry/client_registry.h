/* The schema registry's part of the properties file. */
#ifndef OUTBOX_CLIENT_REGISTRY_H
#define OUTBOX_CLIENT_REGISTRY_H

#include "nodes/pg_list.h"

#define REGISTRY_PREFIX "schema.registry."

/* Keeps a copy of the registry's properties. Each client_config_load() that succeeds calls it. */
extern void client_registry_adopt(const List *properties);

/* The name is without the prefix. NULL if the file gives no value. Valid until the next load. */
extern const char *client_registry_get(const char *name);

/* The URLs that count: those of the setting, or else the file's. Empty for none. */
extern const char *client_registry_urls(const char *setting);

#endif
