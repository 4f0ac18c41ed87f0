/* A compiled schema: a graph, since named types may be recursive. */
#ifndef OUTBOX_AVRO_TYPE_H
#define OUTBOX_AVRO_TYPE_H

#include "format/avro.h"
#include "format/avro_input.h"

constexpr int AVRO_DURATION_SIZE = 12;

typedef enum AvroKind
{
	AVRO_NULL,
	AVRO_BOOLEAN,
	AVRO_INT,
	AVRO_LONG,
	AVRO_FLOAT,
	AVRO_DOUBLE,
	AVRO_BYTES,
	AVRO_STRING, /* the last primitive */
	AVRO_RECORD,
	AVRO_ENUM,
	AVRO_FIXED,
	AVRO_ARRAY,
	AVRO_MAP,
	AVRO_UNION
} AvroKind;

typedef enum AvroLogical
{
	LOGICAL_NONE,
	LOGICAL_DECIMAL,
	LOGICAL_BIG_DECIMAL,
	LOGICAL_UUID,
	LOGICAL_DURATION,
	LOGICAL_DATE,
	LOGICAL_TIME,
	LOGICAL_TIMESTAMP,
	LOGICAL_LOCAL_TIMESTAMP
} AvroLogical;

typedef struct AvroType AvroType;

/* A record's field, an enum's symbol or a union's branch. */
typedef struct AvroMember
{
	Bytes name; /* ASCII, and ends with a zero byte */
	int index;
	AvroType *type;
	AvroInput *default_value; /* NULL without one */
} AvroMember;

struct AvroType
{
	AvroKind kind;
	const char *name; /* the full name of a named type, or else the kind's */

	int count;
	AvroMember *members;
	AvroMember *sorted; /* by name; for a union, in the order of trying */
	AvroType *item;		/* of an array or a map */
	int size;			/* of a fixed, in bytes */
	bool nullable;

	AvroLogical logical;
	const char *logical_name;
	int precision; /* of a decimal */
	int scale;	   /* digits after the point, of a decimal or of seconds */
};

extern const char *const avro_duration_parts[3];

/* NULL if the record or enum has no such member. */
extern const AvroMember *avro_type_member(const AvroType *type, Bytes name);

#endif
