/* The Avro codec as SQL functions, which must be declared STRICT. */
#include "compat.h"

#include "utils/memutils.h"

#include "format/avro.h"

/* The schema that a call site used last. It lives in a memory context of its own. */
typedef struct CachedSchema
{
	Bytes text;
	AvroSchema *schema;
} CachedSchema;

static CachedSchema *
compile(Bytes text, MemoryContext lifetime)
{
	MemoryContext own =
		AllocSetContextCreate(CurrentMemoryContext, "outbox Avro call site", ALLOCSET_SMALL_SIZES);
	CachedSchema *cached = MemoryContextAlloc(own, sizeof(CachedSchema));

	cached->schema = avro_schema_parse(bytes_to_utf8(text), own);
	cached->text = (Bytes){memcpy(MemoryContextAlloc(own, text.length), text.data, text.length), text.length};
	MemoryContextSetParent(own, lifetime);
	return cached;
}

static const AvroSchema *
schema_argument(FunctionCallInfo fcinfo)
{
	CachedSchema *cached = fcinfo->flinfo->fn_extra;
	Bytes text = bytes_of_varlena(PG_GETARG_DATUM(0));

	if (cached == nullptr || !bytes_equal(cached->text, text))
	{
		fcinfo->flinfo->fn_extra = compile(text, fcinfo->flinfo->fn_mcxt);
		if (cached != nullptr)
			MemoryContextDelete(GetMemoryChunkContext(cached));
	}
	return ((CachedSchema *) fcinfo->flinfo->fn_extra)->schema;
}

PG_FUNCTION_INFO_V1(outbox_avro_encode);
Datum
outbox_avro_encode(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 1);

	if (!OidIsValid(type))
		ereport(ERROR, errcode(ERRCODE_INDETERMINATE_DATATYPE),
				errmsg("could not determine the payload's type"));
	PG_RETURN_BYTEA_P(avro_encode_datum(schema_argument(fcinfo), PG_GETARG_DATUM(1), type));
}

PG_FUNCTION_INFO_V1(outbox_avro_decode);
Datum
outbox_avro_decode(PG_FUNCTION_ARGS)
{
	const char *problem;
	Jsonb *json = avro_decode(schema_argument(fcinfo), bytes_of_varlena(PG_GETARG_DATUM(1)), &problem);

	if (json == nullptr)
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(json);
}
