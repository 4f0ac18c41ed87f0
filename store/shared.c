#include "compat.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "store/shared.h"

Shared *shared;

static shmem_startup_hook_type next_startup_hook;

static Size
shared_size(void)
{
	return add_size(offsetof(Shared, sessions), mul_size(compat_max_backends(), sizeof(SessionLine)));
}

void
shared_request(void)
{
	RequestAddinShmemSpace(shared_size());
}

static void
initialize(void)
{
	memset(shared, 0, shared_size());
	pg_atomic_init_u64(&shared->last_ticket, 0);
	pg_atomic_init_u64(&shared->last_commit_end, 0);
	pg_atomic_init_u32(&shared->database_list_version, 0);
	pg_atomic_init_u32(&shared->sessions_used, 0);
	SpinLockInit(&shared->mutex);
	for (int i = 0; i < MAX_DATABASES; i++)
	{
		for (int signal = 0; signal < SIGNAL_COUNT; signal++)
			pg_atomic_init_u64(&shared->databases[i].signals[signal], 0);
		pg_atomic_init_u64(&shared->databases[i].probe_answered, 0);
		pg_atomic_init_u32(&shared->databases[i].dozing, false);
		SpinLockInit(&shared->databases[i].mutex);
	}
	for (int i = 0; i < compat_max_backends(); i++)
	{
		pg_atomic_init_u64(&shared->sessions[i].session.floor, 0);
		pg_atomic_init_u32(&shared->sessions[i].session.database, InvalidOid);
		pg_atomic_init_u32(&shared->sessions[i].session.evicts, InvalidOid);
	}
}

static void
attach(void)
{
	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	bool found;
	shared = ShmemInitStruct("outbox", shared_size(), &found);
	if (!found)
		initialize();
	LWLockRelease(AddinShmemInitLock);
}

void
shared_hook_startup(void)
{
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach;
}

Session *
shared_own_session(void)
{
	static Session *own;

	if (own == nullptr)
	{
		uint32 needed = MyProcNumber + 1;
		uint32 used = pg_atomic_read_u32(&shared->sessions_used);

		own = &shared->sessions[MyProcNumber].session;
		pg_atomic_write_u32(&own->database, MyDatabaseId);
		while (used < needed && !pg_atomic_compare_exchange_u32(&shared->sessions_used, &used, needed))
			;
		pg_memory_barrier();
	}
	return own;
}

bool
shared_is_evicted(Oid database)
{
	pg_memory_barrier();
	for (uint32 i = 0; i < pg_atomic_read_u32(&shared->sessions_used); i++)
		if (pg_atomic_read_u32(&shared->sessions[i].session.evicts) == database)
			return true;
	return false;
}

/* Needs no lock: an entry keeps its database until that is dropped. */
Database *
shared_find(Oid database)
{
	for (int i = 0; i < MAX_DATABASES; i++)
		if (shared->databases[i].oid == database)
			return &shared->databases[i];
	return nullptr;
}

/* NULL without preloading, or past MAX_DATABASES. Raises no error, as it runs after commit. */
Database *
shared_own_database(void)
{
	static Database *own;

	if (own != nullptr || shared == nullptr)
		return own;
	own = shared_find(MyDatabaseId);
	if (own != nullptr)
		return own;

	SpinLockAcquire(&shared->mutex);
	own = shared_find(MyDatabaseId);
	if (own == nullptr)
		own = shared_find(InvalidOid);
	if (own != nullptr)
		own->oid = MyDatabaseId;
	SpinLockRelease(&shared->mutex);
	return own;
}

void
shared_forget(Database *database)
{
	SpinLockAcquire(&database->mutex);
	database->installed = false;
	database->consumer_wanted = false;
	database->next_tenant = InvalidOid;
	for (WorkerKind kind = 0; kind < WORKER_KINDS; kind++)
		memset(&database->posts[kind].report, 0, sizeof(RelayReport));
	memset(&database->tally, 0, sizeof(Tally));
	SpinLockRelease(&database->mutex);
	SpinLockAcquire(&shared->mutex);
	database->oid = InvalidOid;
	SpinLockRelease(&shared->mutex);
}

static void
wake_consumer(Database *database)
{
	Latch *latch = *(Latch *volatile *) &database->posts[WORKER_CONSUMER].latch;

	if (latch != nullptr)
		SetLatch(latch);
}

uint64
shared_signal(Database *database, Signal signal)
{
	uint64 raised = pg_atomic_add_fetch_u64(&database->signals[signal], 1);

	/* Read without the mutex: a leaving relay wakes the launcher, which then sees the counter. */
	Latch *latch = *(Latch *volatile *) &database->posts[WORKER_RELAY].latch;

	if (signal == SIGNAL_COMMIT && pg_atomic_read_u32(&database->dozing))
		return raised;
	if (latch != nullptr)
		SetLatch(latch);
	else
		shared_wake_launcher();
	if (signal == SIGNAL_CHANGE || signal == SIGNAL_RESTART || signal == SIGNAL_CONSUMER_YIELD)
		wake_consumer(database);
	return raised;
}

/* Changes whenever there is new work for a relay. */
uint64
shared_demand(Database *database)
{
	return shared_read(database, SIGNAL_COMMIT) + shared_read(database, SIGNAL_CHANGE) +
		   shared_read(database, SIGNAL_PROBE) + shared_read(database, SIGNAL_RESTART);
}

WorkerPost
shared_post(Database *database, WorkerKind kind)
{
	SpinLockAcquire(&database->mutex);
	WorkerPost post = database->posts[kind];
	SpinLockRelease(&database->mutex);
	return post;
}

bool
shared_wants_consumer(Database *database)
{
	SpinLockAcquire(&database->mutex);
	bool wanted = database->consumer_wanted && database->installed;
	SpinLockRelease(&database->mutex);
	return wanted;
}

void
shared_want_consumer(Database *database, bool wanted)
{
	SpinLockAcquire(&database->mutex);
	database->consumer_wanted = wanted;
	SpinLockRelease(&database->mutex);
	wake_consumer(database);
	shared_wake_launcher();
}

void
shared_wake_launcher(void)
{
	Latch *latch = *(Latch *volatile *) &shared->launcher_latch;

	if (latch != nullptr)
		SetLatch(latch);
}

void
shared_raise(pg_atomic_uint64 *value, uint64 least)
{
	uint64 seen = pg_atomic_read_u64(value);

	while (seen < least && !pg_atomic_compare_exchange_u64(value, &seen, least))
		;
}
