#include "compat.h"

#include "utils/builtins.h"

#include "bgworker/small_file.h"
#include "format/avro.h"
#include "format/properties.h"
#include "fuzz/targets.h"

#define EVERY_TYPE "seeds/avro_schema/every_type.avsc"

static AvroSchema *every_type;

/* What decodes must be printable. It need not encode: a decimal may exceed its precision. */
static void
decode_and_encode(const AvroSchema *schema, Bytes value)
{
	const char *problem;
	Jsonb *json;
	const char *text;

	fuzz_may_refuse = false;
	json = avro_decode(schema, value, &problem);
	if ((json == NULL) == (problem == NULL))
		abort();
	if (json == NULL)
		return;
	text = JsonbToCString(NULL, &json->root, 0);
	pg_verifymbstr(text, (int) strlen(text), false);
	fuzz_may_refuse = true;
	avro_encode(schema, json);
}

static void
fuzz_avro_decode(Bytes input)
{
	decode_and_encode(every_type, input);
}

/* A schema, and after a zero byte a value. */
static void
fuzz_avro_schema(Bytes input)
{
	int length = (int) strnlen(input.data, input.length);
	int value_start = Min(length + 1, input.length);
	AvroSchema *schema;

	fuzz_may_refuse = true;
	schema = avro_schema_parse((Bytes){input.data, length}, CurrentMemoryContext);
	decode_and_encode(schema, (Bytes){input.data + value_start, input.length - value_start});
	fuzz_may_refuse = true;
	avro_encode(schema, DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum("{}"))));
}

static void
fuzz_properties(Bytes input)
{
	char *text = memcpy(palloc0(input.length + 1), input.data, input.length);

	fuzz_may_refuse = true;
	properties_find(properties_parse("fuzz.properties", text, input.length), "sasl.password");
}

FuzzTarget
fuzz_target(const char *name)
{
	StringInfoData text;

	if (strcmp(name, "properties") == 0)
		return fuzz_properties;
	if (strcmp(name, "avro_schema") == 0)
		return fuzz_avro_schema;
	if (strcmp(name, "avro_decode") != 0 || small_file_read(EVERY_TYPE, &text) != NULL)
		ereport(FATAL, errmsg("cannot run the target \"%s\"", name));
	every_type = avro_schema_parse((Bytes){text.data, text.len}, CurrentMemoryContext);
	return fuzz_avro_decode;
}
