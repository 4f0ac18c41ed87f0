#include "compat.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "bgworker/consumer/arrival.h"
#include "store/catalog.h"
#include "store/sql.h"

/* A hash of topic and key. A message without a key has no lane, and holds nothing back. */
NullableDatum
arrival_lane(const Arrival *arrival)
{
	Bytes key = arrival->record.key;
	uint64 topic =
		hash_bytes_extended((const unsigned char *) arrival->topic, (int) strlen(arrival->topic), 0);

	if (key.data == nullptr)
		return SQL_NULL;
	return SQL_ARGUMENT(
		UInt64GetDatum(hash_bytes_extended((const unsigned char *) key.data, key.length, topic)));
}

/* Of a composite type in the schema outbox. */
TupleDesc
arrival_type(const char *name)
{
	return lookup_rowtype_tupdesc_copy(get_rel_type_id(catalog_relation(name)), -1);
}

/* For a type that has no more attributes than outbox.message. */
HeapTuple
arrival_form_tuple(TupleDesc type, const NullableDatum *fields, int count)
{
	if (count != type->natts)
		elog(ERROR, "type %s does not have the attributes that this library expects",
			 format_type_be(type->tdtypeid));
	Datum values[FIELD_COUNT];
	bool nulls[FIELD_COUNT];
	for (int i = 0; i < count; i++)
	{
		values[i] = fields[i].value;
		nulls[i] = fields[i].isnull;
	}
	return heap_form_tuple(type, values, nulls);
}

/* As text or bytea. */
NullableDatum
arrival_bytes(Bytes bytes)
{
	return bytes.data != nullptr
			   ? SQL_ARGUMENT(PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.length)))
			   : SQL_NULL;
}

static Bytes
id_or_place(const Arrival *arrival, const Message *message)
{
	if (message->id.data != nullptr)
		return message->id;
	return bytes_of_string(
		psprintf("%s/%d/" INT64_FORMAT, arrival->topic, arrival->partition, arrival->offset));
}

/* An outbox.message. */
Datum
arrival_as_row(const Arrival *arrival, const Message *message, TupleDesc type)
{
	NullableDatum fields[FIELD_COUNT] = {
		[FIELD_ID] = arrival_bytes(id_or_place(arrival, message)),
		[FIELD_TOPIC] = arrival_bytes(bytes_of_string(arrival->topic)),
		[FIELD_PARTITION] = SQL_ARGUMENT(Int32GetDatum(arrival->partition)),
		[FIELD_OFFSET] = SQL_ARGUMENT(Int64GetDatum(arrival->offset)),
		[FIELD_KEY] = arrival_bytes(message->key),
		[FIELD_EVENT_TYPE] = arrival_bytes(message->event_type),
		[FIELD_PAYLOAD] = {PointerGetDatum(message->payload), message->payload == nullptr},
		[FIELD_PAYLOAD_BYTES] = arrival_bytes(message->value),
		[FIELD_HEADERS] = {PointerGetDatum(message->headers), message->headers == nullptr},
		[FIELD_CORRELATION_ID] = arrival_bytes(message->correlation_id),
		[FIELD_CREATED_AT] = arrival->created_at,
	};

	return HeapTupleGetDatum(arrival_form_tuple(type, fields, FIELD_COUNT));
}
