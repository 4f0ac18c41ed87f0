/* The launcher's list of the workers that databases may need, and how much each is needed. */
#ifndef OUTBOX_CANDIDATES_H
#define OUTBOX_CANDIDATES_H

#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"

#include "store/shared.h"

typedef struct Candidate
{
	Oid oid;
	WorkerKind kind;
	bool listed; /* its database takes connections, and is no template */
	bool visited;
	bool running;
	bool asked_to_yield;
	bool checked; /* a session waits in outbox.check(), and not for long */
	BackgroundWorkerHandle *worker;
	TimestampTz started_at;
	TimestampTz revisit_before_start; /* a relay that leaves in good order changes it */
} Candidate;

typedef enum Need
{
	NEED_NONE,
	NEED_STANDING, /* has the extension, and nothing to do */
	NEED_URGENT
} Need;

extern List *candidates;

extern void candidates_read_databases(void);
extern void candidates_review(void);
extern void candidates_visit_again(void);

extern bool candidate_is_at_post(const Candidate *candidate);
extern Need candidate_need(const Candidate *candidate, TimestampTz now);
extern void candidate_mark_relay_start(Candidate *candidate);

#endif
