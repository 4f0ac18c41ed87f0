/* A few arrivals that are read together, and then claimed together, before their handlers run. */
#ifndef OUTBOX_CHUNK_H
#define OUTBOX_CHUNK_H

#include "bgworker/consumer/subscription.h"
#include "store/claims.h"

constexpr int CHUNK_MOST_ARRIVALS = CLAIMS_MOST_AT_ONCE;

/* It points into the current memory context. */
typedef struct Chunk
{
	const Subscription *subscription;
	TupleDesc row_type;
	int count;
	Size bytes;
	Message messages[CHUNK_MOST_ARRIVALS];
	Datum rows[CHUNK_MOST_ARRIVALS]; /* 0 for one that gets no call */
	Datum keys[CHUNK_MOST_ARRIVALS];
} Chunk;

extern void chunk_empty(Chunk *chunk);
extern bool chunk_is_full(const Chunk *chunk);

/* False if it has to wait for its schema. An error is the arrival's own. */
[[nodiscard]] extern bool chunk_add(Chunk *chunk, const Arrival *arrival);

/* Duplicates lose their rows. */
extern void chunk_claim(Chunk *chunk, Claims *claims);

/* An outbox.message[] of the rows that get a call, or 0 if none does. */
extern Datum chunk_as_array(const Chunk *chunk);

/* An outbox.message with as much as is known, even of a record that cannot be read. */
extern Datum chunk_describe(const Subscription *subscription, const Arrival *arrival, TupleDesc row_type);

#endif
