/* A table's values as text and as JSON, the same whatever the session's settings. */
#ifndef OUTBOX_CELL_H
#define OUTBOX_CELL_H

#include "lib/stringinfo.h"

#include "format/value.h"

typedef struct CellType
{
	Oid base_type;
	FmgrInfo output;
	ValueEncoder *encoder;
} CellType;

extern void cell_type_init(CellType *type, Oid oid);
extern Datum cell_text(CellType *type, Datum value);
extern void cell_append_json(CellType *type, Datum value, StringInfo json);
extern EncodedValue cell_encode(CellType *type, Datum value);

#endif
