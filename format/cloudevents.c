/* Structured mode is made from binary mode, so both have the same attributes. */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "format/cloudevents.h"

constexpr char ATTRIBUTE_PREFIX[] = "ce_";
constexpr char CONTENT_TYPE[] = "content-type";

static Bytes
rfc3339(TimestampTz time)
{
	struct pg_tm tm;
	fsec_t microseconds;

	if (timestamp2tm(time, nullptr, &tm, &microseconds, nullptr, nullptr) != 0)
		return NO_BYTES;
	return bytes_of_string(psprintf("%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", tm.tm_year, tm.tm_mon, tm.tm_mday,
									tm.tm_hour, tm.tm_min, tm.tm_sec, microseconds));
}

static bool
is_binary(const Event *event, const Record *record)
{
	return record->prefix.data != nullptr || (event->format != VALUE_JSON && event->format != VALUE_TEXT);
}

static Bytes
content_type(const Event *event, const Record *record)
{
	if (event->value.data == nullptr)
		return NO_BYTES;
	if (is_binary(event, record))
		return bytes_of_string("application/octet-stream");
	return bytes_of_string(event->format == VALUE_JSON ? "application/json" : "text/plain; charset=utf-8");
}

/* No attribute may be empty. */
static Bytes
or_else(Bytes text, Bytes otherwise)
{
	return text.length > 0 ? text : otherwise;
}

void
cloudevents_add_headers(const Event *event, Bytes id, Record *record)
{
	char *source = psprintf("/outbox/%.*s", event->topic.length, event->topic.data);

	record_add_own_header(record, event, "ce_specversion", bytes_of_string("1.0"));
	record_add_own_header(record, event, "ce_id", id);
	record_add_own_header(record, event, "ce_source", bytes_of_string(source));
	record_add_own_header(record, event, "ce_type", or_else(event->event_type, event->topic));
	record_add_own_header(record, event, "ce_time", rfc3339(event->created_at));
	record_add_own_header(record, event, "ce_subject", or_else(event->key, NO_BYTES));
	record_add_own_header(record, event, "ce_correlationid", or_else(event->correlation_id, NO_BYTES));
	record_add_own_header(record, event, "ce_traceparent", event->traceparent);
	record_add_own_header(record, event, CONTENT_TYPE, content_type(event, record));
}

static void
append_string(StringInfo json, Bytes text)
{
	escape_json(json, pnstrdup(text.data, text.length));
}

static Bytes
attribute_of(Bytes header)
{
	const int skipped = strlen(ATTRIBUTE_PREFIX);

	if (bytes_equal(header, bytes_of_string(CONTENT_TYPE)))
		return bytes_of_string("datacontenttype");
	if (header.length > skipped && memcmp(header.data, ATTRIBUTE_PREFIX, skipped) == 0)
		return (Bytes){header.data + skipped, header.length - skipped};
	return NO_BYTES;
}

static void
move_attributes(Record *record, StringInfo json)
{
	int kept = 0;

	for (int i = 0; i < record->header_count; i++)
	{
		Header header = record->headers[i];
		Bytes attribute = attribute_of(header.name);

		if (attribute.data == nullptr)
			record->headers[kept++] = header;
		else if (header.value.data != nullptr)
		{
			append_string(json, attribute);
			appendStringInfoChar(json, ':');
			append_string(json, header.value);
			appendStringInfoChar(json, ',');
		}
	}
	record->header_count = kept;
}

static void
append_base64(StringInfo json, Bytes prefix, Bytes value)
{
	StringInfoData whole;

	initStringInfo(&whole);
	if (prefix.data != nullptr)
		appendBinaryStringInfo(&whole, prefix.data, prefix.length);
	appendBinaryStringInfo(&whole, value.data, value.length);
	Bytes lines = bytes_of_varlena(
		DirectFunctionCall2(binary_encode, PointerGetDatum(cstring_to_text_with_len(whole.data, whole.len)),
							CStringGetTextDatum("base64")));
	appendStringInfoChar(json, '"');
	for (int i = 0; i < lines.length; i++)
		if (lines.data[i] != '\n')
			appendStringInfoCharMacro(json, lines.data[i]);
	appendStringInfoChar(json, '"');
}

/* Turns a record of binary mode into one of structured mode. A tombstone has to stay without a value. */
void
cloudevents_structure(const Event *event, Record *record)
{
	if (record->value.data == nullptr)
		return;
	StringInfoData json;
	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	move_attributes(record, &json);
	appendStringInfoString(&json, is_binary(event, record) ? "\"data_base64\":" : "\"data\":");
	if (is_binary(event, record))
		append_base64(&json, record->prefix, record->value);
	else if (event->format == VALUE_JSON)
		appendBinaryStringInfo(&json, record->value.data, record->value.length);
	else
		append_string(&json, record->value);
	appendStringInfoChar(&json, '}');

	record->prefix = NO_BYTES;
	record->value = (Bytes){json.data, json.len};
	record->headers[record->header_count++] = (Header){
		bytes_of_string(CONTENT_TYPE), bytes_of_string("application/cloudevents+json; charset=UTF-8")};
}
