/* Turns each INSERT into an application's own outbox table into an event. */
#ifndef OUTBOX_ROUTE_H
#define OUTBOX_ROUTE_H

#include "backend/helper.h"
#include "format/record.h"

typedef struct RoutePlan
{
	List *topic_texts;	 /* what comes before, between and after... */
	List *topic_columns; /* ...these */
	List *allowed_topics;
	SourceColumn *id; /* this and the next are NULL where there is none */
	SourceColumn *key;
	SourceColumn *type;
	SourceColumn *partition;
	SourceColumn *schema_id;
	SourceColumn *correlation_id;
	SourceColumn *payload;
	List *header_columns;
	List *header_names;
	Envelope envelope;
	bool is_debezium; /* the table has Debezium's shape */
	bool tombstones;
	bool keep_rows;
} RoutePlan;

extern const Helper route_helper;

extern int64 route_install(Oid oid, Jsonb *options);
extern void route_row(SourceRow row, void *argument);

#endif
