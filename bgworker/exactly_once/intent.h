/* Records, before a Kafka transaction commits, exactly which events it holds and by which token it is known.
 */
#ifndef OUTBOX_INTENT_H
#define OUTBOX_INTENT_H

#include "access/xlogdefs.h"

#include "bgworker/relay/topics.h"

constexpr int TOKEN_LENGTH = 32;

typedef struct Intent
{
	ProducerRole role;
	int32 slot; /* which of the role's transactional ids */
	char token[TOKEN_LENGTH + 1];
	char topic[MAX_TOPIC_LENGTH + 1]; /* under whose first partition Kafka keeps the token */
} Intent;

extern List *intent_load_all(bool *loaded);
[[nodiscard]] extern XLogRecPtr intent_save(Intent *intent, const Producer *producer);
[[nodiscard]] extern bool intent_resolve(const Intent *intent, bool committed);
extern void intent_clear_all(void);
extern bool intent_any_saved(void);
extern void intent_group(const Intent *intent, char *group);
extern void intent_transactional_id(const Intent *intent, char *id);

#endif
