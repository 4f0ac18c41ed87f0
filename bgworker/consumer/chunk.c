#include "compat.h"

#include "utils/array.h"

#include "bgworker/consumer/chunk.h"
#include "bgworker/consumer/writer_schemas.h"
#include "store/attempt.h"

/* So that it stays in the processor's cache. */
constexpr int MOST_BYTES = 64 * 1024;

typedef struct Reading
{
	const Arrival *arrival;
	bool avro;
	Message message;
	bool lacks_schema;
} Reading;

static void
read_message(void *argument)
{
	Reading *reading = argument;

	reading->message = message_read(&reading->arrival->record);
	reading->lacks_schema = reading->avro && !writer_schemas_decode(&reading->message);
}

void
chunk_empty(Chunk *chunk)
{
	chunk->count = 0;
	chunk->bytes = 0;
}

bool
chunk_is_full(const Chunk *chunk)
{
	return chunk->count == CHUNK_MOST_ARRIVALS || chunk->bytes >= MOST_BYTES;
}

static Datum
key_of(const Chunk *chunk, const Arrival *arrival, const Message *message)
{
	ClaimScope scope = {bytes_of_string(chunk->subscription->name), bytes_of_string(arrival->topic),
						message->source};

	return message->id.data != nullptr ? claim_key(&scope, message->id) : NO_CLAIM_KEY;
}

static Size
size_of(const Jsonb *json)
{
	return json != nullptr ? VARSIZE(json) : 0;
}

bool
chunk_add(Chunk *chunk, const Arrival *arrival)
{
	Reading reading = {arrival, chunk->subscription->avro && !arrival->discarded};
	Datum row = (Datum) 0;

	/* A discarded one is claimed, to drop its duplicates too. If it cannot be read, it must still go. */
	if (arrival->discarded && !arrival->blocked)
		(void) attempt(read_message, &reading, attempt_any_error);
	else if (!arrival->blocked)
	{
		read_message(&reading);
		if (reading.lacks_schema)
			return false;
		row = arrival_as_row(arrival, &reading.message, chunk->row_type);
	}
	chunk->bytes +=
		reading.message.value.length + size_of(reading.message.payload) + size_of(reading.message.headers);
	chunk->messages[chunk->count] = reading.message;
	chunk->rows[chunk->count] = row;
	chunk->keys[chunk->count] = key_of(chunk, arrival, &reading.message);
	chunk->count++;
	return true;
}

void
chunk_claim(Chunk *chunk, Claims *claims)
{
	bool duplicates[CHUNK_MOST_ARRIVALS];

	claims_take_all(claims, chunk->keys, chunk->count, duplicates);
	for (int i = 0; i < chunk->count; i++)
		if (duplicates[i])
			chunk->rows[i] = (Datum) 0;
}

Datum
chunk_as_array(const Chunk *chunk)
{
	Datum rows[CHUNK_MOST_ARRIVALS];
	int count = 0;

	for (int i = 0; i < chunk->count; i++)
		if (chunk->rows[i] != (Datum) 0)
			rows[count++] = chunk->rows[i];
	if (count == 0)
		return (Datum) 0;
	return PointerGetDatum(
		construct_array(rows, count, chunk->row_type->tdtypeid, -1, false, TYPALIGN_DOUBLE));
}

Datum
chunk_describe(const Subscription *subscription, const Arrival *arrival, TupleDesc row_type)
{
	Reading reading = {arrival, subscription->avro};

	(void) attempt(read_message, &reading, attempt_any_error);
	return arrival_as_row(arrival, &reading.message, row_type);
}
