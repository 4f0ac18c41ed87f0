/* What the TLS and SASL properties mean together, and which of them are secret. */
#ifndef OUTBOX_CLIENT_SECURITY_H
#define OUTBOX_CLIENT_SECURITY_H

#include "nodes/pg_list.h"

/* Raises an error if the properties cannot work, or would be ignored and leave the connection open. */
extern void client_security_check(const List *properties);

/* A hash of the certificates and keys that the properties name. Raises an error if one is unreadable. */
extern uint64 client_security_hash_files(const List *properties);

extern void client_security_redact(const List *properties, char *text);

/* Appends the likely cause to a client's error, where the error itself misleads. */
extern void client_security_explain(char *text, size_t size);

#endif
