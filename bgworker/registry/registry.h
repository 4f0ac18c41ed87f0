/* A client for Confluent-compatible schema registries. libcurl's call blocks, so each request has a thread.
 */
#ifndef OUTBOX_REGISTRY_H
#define OUTBOX_REGISTRY_H

#include "format/bytes.h"

typedef enum RegistryOutcome
{
	REGISTRY_OK,
	REGISTRY_REFUSED,	 /* this schema, subject or id; the same request would fail again */
	REGISTRY_UNAVAILABLE /* an outage, a failed login or a wrong setting */
} RegistryOutcome;

/* Starts zeroed, and may be used again once registry_finish() has returned true. */
typedef struct RegistryRequest
{
	struct RegistryCall *call; /* NULL while none runs */

	RegistryOutcome outcome;
	int32 id;
	Bytes schema;	   /* UTF-8, in the memory context of registry_finish()'s caller */
	char problem[512]; /* ASCII, without a secret */
} RegistryRequest;

/*
 * These copy their arguments. Whatever goes wrong is an outcome, and wakes the worker as an answer does.
 * An empty URL stands for the properties file's; of several with commas between, a failure selects the next.
 */
extern void registry_start_id(RegistryRequest *request, const char *url, const char *subject, Bytes schema);
extern void registry_start_schema(RegistryRequest *request, const char *url, int32 id);

/* True once for each request. Needs no transaction. */
extern bool registry_finish(RegistryRequest *request);

#endif
