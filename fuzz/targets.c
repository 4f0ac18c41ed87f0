#include "compat.h"

#include "utils/builtins.h"

#include "bgworker/kafka/small_file.h"
#include "format/avro.h"
#include "format/json_read.h"
#include "format/message.h"
#include "format/properties.h"
#include "fuzz/targets.h"

constexpr char EVERY_TYPE[] = "seeds/avro_schema/every_type.avsc";

static AvroSchema *every_type;

/* What decodes must be printable. It need not encode: a decimal may exceed its precision. */
static void
decode_and_encode(const AvroSchema *schema, Bytes value)
{
	fuzz_may_refuse = false;
	const char *problem;
	Jsonb *json = avro_decode(schema, value, &problem);
	if ((json == nullptr) == (problem == nullptr))
		abort();
	if (json == nullptr)
		return;
	const char *text = JsonbToCString(nullptr, &json->root, 0);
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

	fuzz_may_refuse = true;
	AvroSchema *schema = avro_schema_parse((Bytes){input.data, length}, CurrentMemoryContext);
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

/* Takes the input up to its next line break, in an allocation of its own. */
static Bytes
take_line(Bytes *input)
{
	const char *end = memchr(input->data, '\n', input->length);
	Bytes line = {input->data, end != nullptr ? (int) (end - input->data) : input->length};
	int taken = line.length + (end != nullptr);

	*input = (Bytes){input->data + taken, input->length - taken};
	return bytes_copy(line);
}

static void
verify_text(Bytes text)
{
	if (text.data != nullptr)
		pg_verifymbstr(text.data, text.length, false);
}

static void
verify_json(Jsonb *json)
{
	if (json != nullptr)
		verify_text(bytes_of_string(JsonbToCString(nullptr, &json->root, 0)));
}

/* A line each for the key, the value, and the name and value of each header. Nothing may be refused. */
static void
fuzz_message(Bytes input)
{
	Record record = {.headers = palloc(input.length * sizeof(Header))};

	fuzz_may_refuse = false;
	record.key = take_line(&input);
	record.value = take_line(&input);
	for (; input.length > 0; record.header_count++)
	{
		record.headers[record.header_count].name = take_line(&input);
		record.headers[record.header_count].value = input.length > 0 ? take_line(&input) : NO_BYTES;
	}
	Message message = message_read(&record);
	message_schema_id(bytes_copy(message.value));
	verify_text(message.id);
	verify_text(message.source);
	verify_text(message.key);
	verify_text(message.event_type);
	verify_text(message.correlation_id);
	verify_text(message.traceparent);
	verify_json(message.headers);
	verify_json(message.payload);
}

/* Whatever it does not decline, the server must read to the same bytes. */
static void
fuzz_json(Bytes input)
{
	fuzz_may_refuse = false;
	Jsonb *own = value_as_text(input).data != nullptr ? json_read(input) : nullptr;
	if (own == nullptr)
		return;
	Datum servers = DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(input.data, input.length)));
	if (!bytes_equal(bytes_of_varlena(PointerGetDatum(own)), bytes_of_varlena(servers)))
		abort();
}

FuzzTarget
fuzz_target(const char *name)
{
	if (strcmp(name, "json") == 0)
		return fuzz_json;
	if (strcmp(name, "message") == 0)
		return fuzz_message;
	if (strcmp(name, "properties") == 0)
		return fuzz_properties;
	if (strcmp(name, "avro_schema") == 0)
		return fuzz_avro_schema;
	StringInfoData text;
	if (strcmp(name, "avro_decode") != 0 || small_file_read(EVERY_TYPE, &text) != nullptr)
		ereport(FATAL, errmsg("cannot run the target \"%s\"", name));
	every_type = avro_schema_parse((Bytes){text.data, text.len}, CurrentMemoryContext);
	return fuzz_avro_decode;
}
