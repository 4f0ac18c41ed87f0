/* Publishes the changes to chosen columns of a table. */
#ifndef OUTBOX_CAPTURE_H
#define OUTBOX_CAPTURE_H

#include "backend/helper.h"

typedef enum Change
{
	CHANGE_INSERT,
	CHANGE_UPDATE,
	CHANGE_DELETE,
	CHANGE_COUNT
} Change;

typedef struct CapturePlan
{
	Datum topic;
	Datum event_types[CHANGE_COUNT];
	List *columns; /* of SourceColumn */
	List *labels;  /* what comes before each column's value in JSON */
	List *key_columns;
	List *key_labels;
	bool tombstones;
	Datum backfill_headers;
} CapturePlan;

extern const Helper capture_helper;

extern void capture_existing_row(SourceRow row, void *plan);

#endif
