#include "compat.h"

#include "format/topic_name.h"

static bool
is_legal(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
		   c == '_' || c == '-';
}

/* The name itself stays out of the message: it may hold anything, line breaks included. */
static void
refuse(const char *cause)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("topic name %s", cause),
			errhint("A topic name has 1 to %d of the characters A-Z a-z 0-9 . _ -", MAX_TOPIC_LENGTH));
}

void
topic_name_check_characters(Bytes name)
{
	if (name.length > MAX_TOPIC_LENGTH)
		refuse(psprintf("is %d bytes long", name.length));
	for (int i = 0; i < name.length; i++)
		if (!is_legal(name.data[i]))
			refuse(psprintf("has an illegal character at position %d", i + 1));
}

void
topic_name_check(Bytes name)
{
	static const char *const reserved[] = {
		".", "..", "__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata"};

	if (name.length == 0)
		refuse("is empty");
	topic_name_check_characters(name);
	if (name.data[0] != '.' && name.data[0] != '_')
		return;
	for (int i = 0; i < lengthof(reserved); i++)
		if (bytes_equal(name, bytes_of_string(reserved[i])))
			ereport(ERROR, errcode(ERRCODE_RESERVED_NAME),
					errmsg("topic name \"%s\" is reserved by Kafka", reserved[i]));
}

bool
topic_name_is_prefix(Bytes pattern)
{
	return pattern.length > 0 && pattern.data[pattern.length - 1] == '*';
}

/* A pattern is a name, or the start of one followed by an asterisk. */
void
topic_name_check_pattern(Bytes pattern)
{
	if (topic_name_is_prefix(pattern))
		topic_name_check_characters((Bytes){pattern.data, pattern.length - 1});
	else
		topic_name_check(pattern);
}

bool
topic_name_matches_one(Bytes name, Bytes pattern)
{
	if (topic_name_is_prefix(pattern))
		return name.length >= pattern.length - 1 && memcmp(name.data, pattern.data, pattern.length - 1) == 0;
	return bytes_equal(name, pattern);
}

/* `name` may itself be a pattern, and then matches if all that it covers does. */
bool
topic_name_matches(Bytes name, ArrayType *patterns)
{
	int count = ArrayGetNItems(ARR_NDIM(patterns), ARR_DIMS(patterns));
	const char *element = ARR_DATA_PTR(patterns);

	if (ARR_HASNULL(patterns) && array_contains_nulls(patterns))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (topic_name_matches_one(name, (Bytes){VARDATA_ANY(element), (int) VARSIZE_ANY_EXHDR(element)}))
			return true;
		element += INTALIGN(VARSIZE_ANY(element));
	}
	return false;
}
