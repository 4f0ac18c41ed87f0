/* Finds the patterns that cover a topic, among any number of them. */
#ifndef OUTBOX_TOPIC_RULES_H
#define OUTBOX_TOPIC_RULES_H

#include "nodes/pg_list.h"

#include "format/bytes.h"

/* May be the first member of a struct that says more. */
typedef struct TopicRule
{
	Bytes pattern;
	const struct TopicRule *wider; /* the longest prefix that covers all that this one does */
} TopicRule;

extern void topic_rules_arrange(List *rules);
extern const TopicRule *topic_rules_narrowest(const List *arranged, Bytes name);

#endif
