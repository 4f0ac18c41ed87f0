/* A table's values as text and as payloads, the same whatever the session's settings. */
#ifndef OUTBOX_CELL_H
#define OUTBOX_CELL_H

#include "format/value.h"

typedef struct CellType
{
	Oid base_type;
	FmgrInfo output;
} CellType;

extern void cell_type_init(CellType *type, Oid oid);
extern Datum cell_text(CellType *type, Datum value);
extern EncodedValue cell_encode(const CellType *type, Datum value);

#endif
