/* A structured CloudEvent is turned into one of binary mode, so that headers alone describe each envelope. */
#include "compat.h"

#include "common/base64.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "format/json_read.h"
#include "format/message.h"

/* A longer array could exceed what the server allocates at once. */
constexpr int LARGEST_PAYLOAD = 30 * 1024 * 1024;
constexpr char STRUCTURED_TYPE[] = "application/cloudevents+json";

/* As text, with room for more. */
typedef struct Headers
{
	Header *all;
	int count;
} Headers;

/* Bytes that are no text are shown as a bytea is. */
static Bytes
readable(Bytes bytes)
{
	Bytes text = value_as_text(bytes);

	if (text.data != nullptr || bytes.data == nullptr)
		return text;
	char *hex = palloc(bytes_needed(bytes.length, 2, 2));
	hex[0] = '\\';
	hex[1] = 'x';
	return (Bytes){hex, 2 + (int) hex_encode(bytes.data, bytes.length, hex + 2)};
}

static Headers
readable_headers(const Record *record)
{
	Headers headers = {palloc(bytes_needed(record->header_count, sizeof(Header), 0)), record->header_count};

	for (int i = 0; i < headers.count; i++)
		headers.all[i] = (Header){readable(record->headers[i].name), readable(record->headers[i].value)};
	return headers;
}

/* The first that is not empty: an envelope's own headers precede the caller's. */
static Bytes
find(Headers headers, const char *name)
{
	Bytes wanted = bytes_of_string(name);

	for (int i = 0; i < headers.count; i++)
		if (headers.all[i].value.length > 0 && bytes_equal(headers.all[i].name, wanted))
			return headers.all[i].value;
	return NO_BYTES;
}

static Bytes
find_either(Headers headers, const char *name, const char *other)
{
	Bytes value = find(headers, name);

	return value.data != nullptr ? value : find(headers, other);
}

static JsonbValue
json_of_text(Bytes text)
{
	if (text.data == nullptr)
		return (JsonbValue){.type = jbvNull};
	return (JsonbValue){.type = jbvString, .val.string = {.len = text.length, .val = (char *) text.data}};
}

static Jsonb *
headers_as_json(Headers headers)
{
	JsonbPair *pairs = palloc(bytes_needed(headers.count, sizeof(JsonbPair), 0));

	for (int i = 0; i < headers.count; i++)
		pairs[i] = (JsonbPair){json_of_text(headers.all[i].name), json_of_text(headers.all[i].value), i};
	JsonbValue object = json_read_object(pairs, headers.count);
	return JsonbValueToJsonb(&object);
}

static Jsonb *
payload_of(Bytes value)
{
	if (value.length > LARGEST_PAYLOAD || value_as_text(value).data == nullptr)
		return nullptr;
	Jsonb *json = json_read(value);
	return json != nullptr ? json : value_as_jsonb(value, VALUE_TEXT);
}

static bool
is_structured(const Message *message, Headers headers)
{
	Bytes type = find(headers, "content-type");

	return message->payload != nullptr && JB_ROOT_IS_OBJECT(message->payload) &&
		   type.length >= strlen(STRUCTURED_TYPE) &&
		   pg_strncasecmp(type.data, STRUCTURED_TYPE, strlen(STRUCTURED_TYPE)) == 0;
}

static void
take_base64(Message *message, Bytes text)
{
	int room = pg_b64_dec_len(text.length);
	void *decoded = palloc(room + 1);
	int length = pg_b64_decode(text.data, text.length, decoded, room);

	message->value = length >= 0 ? (Bytes){decoded, length} : bytes_to_utf8(text);
	message->payload = payload_of(message->value);
}

static void
take_member(Message *message, Headers *headers, Bytes name, JsonbValue *value)
{
	Bytes text = record_text_of_json(value);

	if (bytes_equal(name, bytes_of_string("data")))
	{
		message->payload = JsonbValueToJsonb(value);
		message->value = bytes_to_utf8(text.data != nullptr ? text : bytes_of_string("null"));
	}
	else if (!bytes_equal(name, bytes_of_string("data_base64")))
		headers->all[headers->count++] =
			(Header){bytes_of_string(psprintf("ce_%.*s", name.length, name.data)), text};
	else if (text.data != nullptr)
		take_base64(message, text);
}

/* Its members get printed, and the nine bytes 1e131071 print as 128 kB. */
static void
check_printed_size(Jsonb *event)
{
	JsonbIterator *iterator = JsonbIteratorInit(&event->root);
	JsonbIteratorToken token;
	JsonbValue item;
	Size digits = 0;

	while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
	{
		if ((token != WJB_VALUE && token != WJB_ELEM) || item.type != jbvNumeric)
			continue;
		char *text = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(item.val.numeric)));
		digits += strlen(text);
		pfree(text);
		if (digits > LARGEST_PAYLOAD)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("the numbers in this CloudEvent have more than %d digits", LARGEST_PAYLOAD));
	}
}

/* A producer's own precedes one that it has forwarded from another record. */
static Bytes
find_id(Headers headers)
{
	for (int i = 0; i < headers.count; i++)
		if (headers.all[i].value.length > 0 && (bytes_equal(headers.all[i].name, bytes_of_string("ce_id")) ||
												bytes_equal(headers.all[i].name, bytes_of_string("eventId"))))
			return headers.all[i].value;
	return find(headers, "id");
}

static void
unwrap(Message *message, Headers *headers)
{
	Jsonb *event = message->payload;
	JsonbIterator *iterator = JsonbIteratorInit(&event->root);
	Bytes name = NO_BYTES;

	check_printed_size(event);
	headers->all =
		memcpy(palloc(bytes_needed(headers->count + (Size) JB_ROOT_COUNT(event), sizeof(Header), 0)),
			   headers->all, headers->count * sizeof(Header));
	/* An event without data is no tombstone. */
	message->value = bytes_of_string("");
	message->payload = nullptr;
	JsonbIteratorToken token;
	JsonbValue item;
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			name = record_text_of_json(&item);
		else if (token == WJB_VALUE)
			take_member(message, headers, name, &item);
	}
}

Message
message_read(const Record *record)
{
	Message message = {
		.key = readable(record->key), .value = record->value, .payload = payload_of(record->value)};
	Headers headers = readable_headers(record);

	if (is_structured(&message, headers))
	{
		int of_record = headers.count;

		unwrap(&message, &headers);
		message.id = find_id((Headers){headers.all + of_record, headers.count - of_record});
	}
	if (message.id.data == nullptr)
		message.id = find_id(headers);
	message.source = find(headers, "ce_source");
	message.event_type = find_either(headers, "ce_type", "eventType");
	message.correlation_id = find_either(headers, "ce_correlationid", "correlationId");
	message.traceparent = find_either(headers, "traceparent", "ce_traceparent");
	message.headers = headers_as_json(headers);
	return message;
}

int32
message_schema_id(Bytes value)
{
	if (value.length < SCHEMA_PREFIX_LENGTH || value.data[0] != 0)
		return -1;
	uint32 id;
	memcpy(&id, value.data + 1, sizeof(id));
	return Max((int32) pg_ntoh32(id), -1);
}
