#include "compat.h"

#include "bgworker/kafka/lookup.h"
#include "bgworker/relay/priming.h"

/* The first can be lost with its connection, and the second answered on it. */
constexpr int LOOKUPS_PER_CLIENT = 3;

typedef struct Primer
{
	Lookup lookup;
	char topic[sizeof(((Topic *) nullptr)->name)]; /* the lookup can outlast the Topic */
	uint64 serial;
	int lookups;
} Primer;

static Primer primers[PRODUCER_ROLES];

void
priming_watch(const Partition *partition)
{
	Producer *producer = partition->producer;

	if (producer == nullptr || producer->answered || producer->retired || producer->transactional)
		return;
	Primer *primer = &primers[producer->role];
	if (primer->lookup.producer != nullptr)
		return;
	if (primer->serial != producer->serial)
		*primer = (Primer){.serial = producer->serial};
	if (primer->lookups == LOOKUPS_PER_CLIENT)
		return;
	primer->lookups++;
	strlcpy(primer->topic, partition->topic->name, sizeof(primer->topic));
	lookup_start_on(&primer->lookup, producer, primer->topic);
}

void
priming_tend(void)
{
	for (int role = 0; role < PRODUCER_ROLES; role++)
		lookup_finish(&primers[role].lookup);
}
