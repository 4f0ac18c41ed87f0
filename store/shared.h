/*
 * Shared memory: how sessions, relays, consumers and the launcher reach each other.
 *
 * Shared.mutex guards the claiming of entries, and Database.mutex the fields below it.
 * store/tickets.c owns the ticket counter and the floors.
 */
#ifndef OUTBOX_SHARED_H
#define OUTBOX_SHARED_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/spin.h"

#define MAX_DATABASES 1024
constexpr int ERROR_TEXT_SIZE = 400;
/* For so long at most, a relay that leaves or replaces its clients waits for a Kafka that answers slowly. */
constexpr int LONGEST_FAREWELL_MS = 10000;

typedef enum RelayState
{
	RELAY_STOPPED,
	RELAY_RUNNING,
	RELAY_NOT_CONFIGURED,
	RELAY_BROKER_UNAVAILABLE,
	RELAY_AUTH_FAILED,
	RELAY_FENCED
} RelayState;

/* The unsent log rows in (from, upto], which the relay counts while it cannot send. */
typedef struct Tally
{
	int64 id; /* names its rows in outbox.tallies */
	uint64 generation;
	int64 from;
	int64 upto;
	int64 events;
	int64 bytes;
} Tally;

typedef struct RelayReport
{
	RelayState state;
	int stalled_partitions;
	char last_error[ERROR_TEXT_SIZE];
	char config_error[ERROR_TEXT_SIZE];
} RelayReport;

/* Counters that only grow. Whoever raises one sets the relay's latch. */
typedef enum Signal
{
	SIGNAL_COMMIT,		   /* a transaction that wrote events has ended */
	SIGNAL_CHANGE,		   /* stored events or state changed behind the relay's back */
	SIGNAL_SAVE,		   /* a session waits for the saved cursor */
	SIGNAL_PROBE,		   /* a session waits for a fresh word on the brokers */
	SIGNAL_PREPARED_BEGUN, /* a COMMIT PREPARED */
	SIGNAL_PREPARED_ENDED,
	SIGNAL_RESTART,
	SIGNAL_YIELD, /* another database waits for a worker slot */
	SIGNAL_CONSUMER_YIELD,
	SIGNAL_COUNT
} Signal;

typedef enum WorkerKind
{
	WORKER_RELAY,
	WORKER_CONSUMER,
	WORKER_KINDS
} WorkerKind;

/* Where a database's one worker of a kind is found. */
typedef struct WorkerPost
{
	int pid; /* 0 while it is vacant */
	Latch *latch;
	RelayReport report;
} WorkerPost;

typedef struct Database
{
	Oid oid; /* InvalidOid while the entry is free */
	pg_atomic_uint64 signals[SIGNAL_COUNT];
	pg_atomic_uint64 probe_answered;
	pg_atomic_uint32 dozing; /* the relay wants no wake-up for a commit */

	slock_t mutex;
	WorkerPost posts[WORKER_KINDS];
	bool installed;			/* whether the last relay found the extension */
	uint64 served;			/* shared_demand() when the last relay last had nothing left to do */
	TimestampTz revisit_at; /* when it wanted to run again regardless */
	Tally tally;
	bool consumer_wanted; /* the relay has found subscriptions to serve */
	Oid next_tenant;	  /* the role that the next consumer is to serve */
} Database;

typedef struct Session
{
	pg_atomic_uint64 floor; /* no ticket of its open commit is lower; 0 without one */
	pg_atomic_uint32 database;
	pg_atomic_uint32 evicts; /* a database from which its command needs the relay gone */
} Session;

typedef union SessionLine
{
	Session session;
	char pad[PG_CACHE_LINE_SIZE / 2];
} SessionLine;

static_assert(sizeof(SessionLine) == PG_CACHE_LINE_SIZE / 2, "a Session has outgrown its padding");

typedef struct Shared
{
	pg_atomic_uint64 last_ticket;
	pg_atomic_uint64 last_commit_end; /* an LSN */
	pg_atomic_uint32 database_list_version;
	pg_atomic_uint32 sessions_used; /* no later one has ever been written */
	slock_t mutex;
	Latch *launcher_latch;
	Database databases[MAX_DATABASES];
	SessionLine sessions[FLEXIBLE_ARRAY_MEMBER];
} Shared;

/* NULL unless the library was preloaded. */
extern Shared *shared;

extern void shared_request(void);
extern void shared_hook_startup(void);

extern Session *shared_own_session(void);
extern bool shared_is_evicted(Oid database);
extern Database *shared_find(Oid database);
extern Database *shared_own_database(void);
extern void shared_forget(Database *database);

extern uint64 shared_signal(Database *database, Signal signal);
extern uint64 shared_demand(Database *database);
extern WorkerPost shared_post(Database *database, WorkerKind kind);
extern bool shared_wants_consumer(Database *database);
extern void shared_want_consumer(Database *database, bool wanted);
extern void shared_wake_launcher(void);
extern void shared_raise(pg_atomic_uint64 *value, uint64 least);

static inline uint64
shared_read(Database *database, Signal signal)
{
	return pg_atomic_read_u64(&database->signals[signal]);
}

#endif
