/* What a process remembers of the extension's tables, and of the few rows that steer every commit. */
#ifndef OUTBOX_CATALOG_H
#define OUTBOX_CATALOG_H

#include "access/tupdesc.h"
#include "executor/tuptable.h"

#include "store/event_row.h"

typedef struct LogTable
{
	Oid table;
	Oid by_position;
} LogTable;

typedef struct Catalog
{
	uint64 version; /* changes at each rereading */
	bool outdated;	/* the schema is of an earlier release than the library */
	Oid owner;
	Oid cursors;
	Oid access;
	LogTable tables[RING_SEGMENTS - SEGMENT_PARKED];
	TupleDesc columns;

	int64 origin;		  /* marks the rows that this database writes */
	int16 open_segment;	  /* takes new rows */
	bool restored;		  /* another database's events are here, and nobody has adopted them */
	int64 highest_cursor; /* as of the rereading */
} Catalog;

typedef void (*RowVisitor)(TupleTableSlot *row, void *argument);

extern void catalog_watch(void);
extern bool catalog_is_installed(void);
extern const Catalog *catalog_get(void);
extern void catalog_unlock(void);
extern Oid catalog_relation(const char *name);
extern void catalog_visit_latest(Oid table, RowVisitor visit, void *argument);

static inline const LogTable *
catalog_table(const Catalog *catalog, int segment)
{
	return &catalog->tables[segment - SEGMENT_PARKED];
}

/* The columns of outbox.cursors that C reads. */
typedef enum CursorColumn
{
	CURSOR_ORIGIN,
	CURSOR_INSTALLATION,
	CURSOR_ADOPTED_BY,
	CURSOR_POSITION,
	CURSOR_SEGMENT
} CursorColumn;

#endif
