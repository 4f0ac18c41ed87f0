/*
 * A key is the start of its scope's SHA-256, a byte for the form of the id, and the id in that form. Ids keep
 * their order, so those that follow the clock stay on the same few pages of the index.
 */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/uuid.h"

#include "format/claim_key.h"
#include "format/record.h"

/* With a UUID, an index entry then has 40 bytes and no padding. */
constexpr int SCOPE_HASH_LENGTH = 14;
constexpr int LONGEST_PLAIN_ID = 128;

typedef enum IdForm : char
{
	ID_UUID = 'u',
	ID_TEXT = 't',
	ID_HASH = 'h'
} IdForm;

/* So that a dump can be restored in another encoding. SQL_ASCII has no meaning to keep. */
static Bytes
portable(Bytes text)
{
	int encoding = GetDatabaseEncoding();

	return encoding == PG_UTF8 || encoding == PG_SQL_ASCII ? text : bytes_to_utf8(text);
}

static Bytes
sha256(Bytes bytes)
{
	text *input = cstring_to_text_with_len(bytes.data, bytes.length);

	return bytes_of_varlena(DirectFunctionCall1(sha256_bytea, PointerGetDatum(input)));
}

/* No text has a zero byte, so that can end each part. */
static Bytes
join(const ClaimScope *scope)
{
	Bytes parts[] = {portable(scope->handler), portable(scope->topic), portable(scope->source)};
	char *joined = palloc0((Size) parts[0].length + parts[1].length + parts[2].length + lengthof(parts));
	int length = 0;

	for (int i = 0; i < lengthof(parts); i++)
	{
		if (parts[i].length > 0)
			memcpy(joined + length, parts[i].data, parts[i].length);
		length += parts[i].length + 1;
	}
	return (Bytes){joined, length};
}

/* A hash costs as much as the rest of a claim, and scopes come in runs. */
static const char *
hash_of(const ClaimScope *scope)
{
	static Bytes last;
	static char hash[SCOPE_HASH_LENGTH];
	Bytes joined = join(scope);

	if (!bytes_equal(joined, last))
	{
		const char *digest = sha256(joined).data;
		char *copy = MemoryContextAlloc(TopMemoryContext, joined.length);

		if (last.data != nullptr)
			pfree((char *) last.data);
		last = (Bytes){memcpy(copy, joined.data, joined.length), joined.length};
		memcpy(hash, digest, sizeof(hash));
	}
	return hash;
}

/* One more than its value, or 0. */
static const uint8 hex_digits[256] = {
	['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16,
};

/* Only in its usual spelling, since another spelling is another id. */
static bool
pack_uuid(Bytes id, char *packed)
{
	static const uint8 places[UUID_LEN] = {0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34};
	const uint8 *text = (const uint8 *) id.data;

	if (id.length != UUID_TEXT_LENGTH || text[8] != '-' || text[13] != '-' || text[18] != '-' ||
		text[23] != '-')
		return false;
	for (int i = 0; i < UUID_LEN; i++)
	{
		int high = hex_digits[text[places[i]]];
		int low = hex_digits[text[places[i] + 1]];

		if (high == 0 || low == 0)
			return false;
		packed[i] = (char) ((high - 1) << 4 | (low - 1));
	}
	return true;
}

static Datum
assemble(const ClaimScope *scope, IdForm form, Bytes id)
{
	int size = VARHDRSZ + SCOPE_HASH_LENGTH + 1 + id.length;
	bytea *key = palloc(size);

	SET_VARSIZE(key, size);
	memcpy(VARDATA(key), hash_of(scope), SCOPE_HASH_LENGTH);
	VARDATA(key)[SCOPE_HASH_LENGTH] = form;
	memcpy(VARDATA(key) + SCOPE_HASH_LENGTH + 1, id.data, id.length);
	return PointerGetDatum(key);
}

Datum
claim_key(const ClaimScope *scope, Bytes id)
{
	char uuid[UUID_LEN];

	if (pack_uuid(id, uuid))
		return assemble(scope, ID_UUID, (Bytes){uuid, UUID_LEN});
	id = portable(id);
	return id.length <= LONGEST_PLAIN_ID ? assemble(scope, ID_TEXT, id)
										 : assemble(scope, ID_HASH, sha256(id));
}
