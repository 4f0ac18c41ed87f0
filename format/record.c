#include "compat.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "format/cloudevents.h"
#include "format/record.h"

constexpr int OWN_HEADERS = 4;

static void
format_uuid(const pg_uuid_t *id, char *text)
{
	static const char digits[] = "0123456789abcdef";

	for (int i = 0; i < UUID_LEN; i++)
	{
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*text++ = '-';
		*text++ = digits[id->data[i] >> 4];
		*text++ = digits[id->data[i] & 0x0f];
	}
}

static void
add_header(Record *record, Bytes name, Bytes value)
{
	record->headers[record->header_count++] = (Header){name, value};
}

/* The other systems' readers expect each name once, so there a caller's header replaces ours. */
static bool
is_replaced(const Event *event, const char *name)
{
	JsonbValue found;

	return event->envelope != ENVELOPE_PLAIN && event->headers != nullptr &&
		   getKeyJsonValueFromContainer(&event->headers->root, name, (int) strlen(name), &found) != nullptr;
}

void
record_add_own_header(Record *record, const Event *event, const char *name, Bytes text)
{
	if (text.data != nullptr && !is_replaced(event, name))
		add_header(record, bytes_of_string(name), bytes_to_utf8(text));
}

/* A string gives its characters, null none, and any other value its JSON text. */
Bytes
record_text_of_json(JsonbValue *value)
{
	if (value->type == jbvNull)
		return NO_BYTES;
	if (value->type == jbvString)
		return (Bytes){value->val.string.val, value->val.string.len};
	Jsonb *json = JsonbValueToJsonb(value);
	return bytes_of_string(JsonbToCString(nullptr, &json->root, (int) VARSIZE(json)));
}

static void
add_callers_headers(Record *record, Jsonb *headers)
{
	JsonbIterator *iterator = JsonbIteratorInit(&headers->root);
	JsonbIteratorToken token;
	JsonbValue item;
	Bytes name = NO_BYTES;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			name = bytes_to_utf8(record_text_of_json(&item));
		else if (token == WJB_VALUE)
			add_header(record, name, bytes_to_utf8(record_text_of_json(&item)));
	}
}

/* Confluent's framing. */
void
record_write_prefix(char *prefix, int32 schema_id)
{
	uint32 big_endian = pg_hton32(schema_id);

	prefix[0] = 0;
	memcpy(prefix + 1, &big_endian, sizeof(big_endian));
}

static Bytes
schema_prefix(const Event *event, char *prefix)
{
	if (event->schema_id < 0 || event->value.data == nullptr)
		return NO_BYTES;
	record_write_prefix(prefix, event->schema_id);
	return (Bytes){prefix, SCHEMA_PREFIX_LENGTH};
}

static Bytes
id_text(const Event *event, Record *record)
{
	if (event->source_id.data != nullptr)
		return event->source_id;
	format_uuid(event->id, record->id_text);
	return (Bytes){record->id_text, UUID_TEXT_LENGTH};
}

static void
add_own_headers(const Event *event, Record *record)
{
	Bytes id = id_text(event, record);

	if (record_is_cloudevent(event->envelope))
		cloudevents_add_headers(event, id, record);
	else
	{
		record_add_own_header(record, event, event->envelope == ENVELOPE_DEBEZIUM ? "id" : "eventId", id);
		record_add_own_header(record, event, "eventType", event->event_type);
		record_add_own_header(record, event, "correlationId", event->correlation_id);
	}
	record_add_own_header(record, event, "traceparent", event->traceparent);
}

static int64
size_of(const Record *record)
{
	int64 size = (int64) record->key.length + record->prefix.length + record->value.length;

	for (int i = 0; i < record->header_count; i++)
		size += record->headers[i].name.length + record->headers[i].value.length;
	return size;
}

void
record_build(const Event *event, Record *record)
{
	Size most_headers = OWN_HEADERS + (record_is_cloudevent(event->envelope) ? CLOUDEVENTS_HEADERS : 0) +
						(event->headers != nullptr ? JB_ROOT_COUNT(event->headers) : 0);

	record->key = bytes_to_utf8(event->key);
	record->prefix = schema_prefix(event, record->prefix_bytes);
	record->value = event->value;
	record->headers = most_headers <= INLINE_HEADERS ? record->inline_headers
													 : palloc(bytes_needed(most_headers, sizeof(Header), 0));
	record->header_count = 0;
	add_own_headers(event, record);
	if (event->headers != nullptr)
		add_callers_headers(record, event->headers);
	if (event->envelope == ENVELOPE_CLOUDEVENTS_STRUCTURED)
		cloudevents_structure(event, record);
	record->size = size_of(record);
}

Envelope
record_envelope_named(const char *name)
{
	if (strcmp(name, "plain") == 0)
		return ENVELOPE_PLAIN;
	if (strcmp(name, "debezium") == 0)
		return ENVELOPE_DEBEZIUM;
	if (strcmp(name, "cloudevents") == 0)
		return ENVELOPE_CLOUDEVENTS;
	if (strcmp(name, "cloudevents_structured") == 0)
		return ENVELOPE_CLOUDEVENTS_STRUCTURED;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("envelope must be 'plain', 'debezium', 'cloudevents' or 'cloudevents_structured'"));
}
