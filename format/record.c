#include "compat.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "format/record.h"

#define OWN_HEADERS 4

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
	record->size += name.length + value.length;
}

static void
add_header_if_set(Record *record, const char *name, Bytes text)
{
	if (text.data != NULL)
		add_header(record, bytes_of_string(name), bytes_to_utf8(text));
}

static Bytes
header_text(JsonbValue *value)
{
	Jsonb *json;

	if (value->type == jbvNull)
		return NO_BYTES;
	if (value->type == jbvString)
		return bytes_to_utf8((Bytes){value->val.string.val, value->val.string.len});
	json = JsonbValueToJsonb(value);
	return bytes_to_utf8(bytes_of_string(JsonbToCString(NULL, &json->root, (int) VARSIZE(json))));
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
			name = header_text(&item);
		else if (token == WJB_VALUE)
			add_header(record, name, header_text(&item));
	}
}

static Bytes
schema_prefix(const Event *event, char *prefix)
{
	uint32 schema_id = pg_hton32(event->schema_id);

	if (event->schema_id < 0 || event->value.data == NULL)
		return NO_BYTES;
	prefix[0] = 0;
	memcpy(prefix + 1, &schema_id, sizeof(schema_id));
	return (Bytes){prefix, SCHEMA_PREFIX_LENGTH};
}

void
record_build(const Event *event, Record *record)
{
	Size most_headers = OWN_HEADERS + (event->headers != NULL ? JB_ROOT_COUNT(event->headers) : 0);

	record->key = bytes_to_utf8(event->key);
	record->prefix = schema_prefix(event, record->prefix_bytes);
	record->value = event->value;
	record->size = (int64) record->key.length + record->prefix.length + record->value.length;

	record->headers =
		most_headers <= INLINE_HEADERS ? record->inline_headers : palloc(most_headers * sizeof(Header));
	record->header_count = 0;
	format_uuid(event->id, record->id_text);
	add_header(record, bytes_of_string("eventId"), (Bytes){record->id_text, UUID_TEXT_LENGTH});
	add_header_if_set(record, "eventType", event->event_type);
	add_header_if_set(record, "correlationId", event->correlation_id);
	add_header_if_set(record, "traceparent", event->traceparent);
	if (event->headers != NULL)
		add_callers_headers(record, event->headers);
}
