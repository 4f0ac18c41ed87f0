/*
 * In sorted order, whatever lies between a prefix and a name that it covers also starts with that
 * prefix. So each rule for a name is the last rule up to that name, or is wider than that one.
 */
#include "compat.h"

#include "format/topic_name.h"
#include "format/topic_rules.h"

static Bytes
stem(const TopicRule *rule)
{
	return (Bytes){rule->pattern.data, rule->pattern.length - topic_name_is_prefix(rule->pattern)};
}

static int
compare(Bytes a, Bytes b)
{
	int order = memcmp(a.data, b.data, Min(a.length, b.length));

	return order != 0 ? order : a.length - b.length;
}

static int
by_stem_then_width(const ListCell *first, const ListCell *second)
{
	const TopicRule *a = lfirst(first);
	const TopicRule *b = lfirst(second);
	int order = compare(stem(a), stem(b));

	return order != 0 ? order : b->pattern.length - a->pattern.length;
}

static const TopicRule *
widen_until_covers(const TopicRule *rule, Bytes name)
{
	while (rule != nullptr && !topic_name_matches_one(name, rule->pattern))
		rule = rule->wider;
	return rule;
}

void
topic_rules_arrange(List *rules)
{
	const TopicRule *previous = nullptr;

	list_sort(rules, by_stem_then_width);
	ListCell *cell;
	foreach(cell, rules)
	{
		TopicRule *rule = lfirst(cell);

		rule->wider = widen_until_covers(previous, rule->pattern);
		previous = rule;
	}
}

/* NULL if none covers the name, which may itself be a pattern. */
const TopicRule *
topic_rules_narrowest(const List *arranged, Bytes name)
{
	int low = 0;
	int high = list_length(arranged);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare(stem(list_nth(arranged, middle)), name) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low > 0 ? widen_until_covers(list_nth(arranged, low - 1), name) : nullptr;
}
