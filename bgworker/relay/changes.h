/* Brings the relay up to date with what operators have done to the tables. */
#ifndef OUTBOX_CHANGES_H
#define OUTBOX_CHANGES_H

typedef struct Standing
{
	uint64 heeded; /* the value of SIGNAL_CHANGE that this reflects */
	bool outdated; /* the schema needs an update; nothing else is known until then */
	bool paused;
	bool restored;
	bool needs_restart; /* it has adopted another database's events */
} Standing;

extern const Standing *changes_heed(void);
extern bool changes_dispose_of_marked(void);

#endif
