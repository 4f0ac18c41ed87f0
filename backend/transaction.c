/*
 * Events are written just before commit: after deferred triggers, and while the transaction still
 * holds its row locks, so that tickets follow the order of commits. Nothing after that may fail.
 */
#include "compat.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "commands/trigger.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "backend/buffer.h"
#include "backend/database_commands.h"
#include "backend/sql_function.h"
#include "backend/transaction.h"
#include "store/catalog.h"
#include "store/log_writer.h"
#include "store/tickets.h"

static bool written;
static bool signals[SIGNAL_COUNT];

/* Another extension's commit callback can run SQL after ours has run. */
void
transaction_check_open(void)
{
	if (written)
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot emit an event while the transaction commits"));
}

void
transaction_signal_at_commit(Signal signal)
{
	signals[signal] = true;
}

static void
append_tuples(HeapTupleData *tuples, int count, void *writer)
{
	log_writer_append(writer, tuples, count);
}

static void
write_events(bool preparing)
{
	written = true;
	if (buffer_count() > 0)
	{
		/* A procedure's COMMIT runs in memory that outlasts the transaction. */
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		/* TOAST needs a snapshot. */
		PushActiveSnapshot(GetTransactionSnapshot());
		signals[SIGNAL_COMMIT] = true;
		LogWriter *writer = log_writer_open(buffer_count(), preparing);
		buffer_visit(append_tuples, writer);
		log_writer_close(writer);
		PopActiveSnapshot();
		MemoryContextSwitchTo(caller);
	}
	buffer_close_file();
}

static void
refuse_to_prepare_changes(void)
{
	/* Nobody would tell the relay at COMMIT PREPARED. */
	if (signals[SIGNAL_CHANGE])
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has operated or configured the outbox"),
				errhint("Only outbox.emit() and outbox.replay() work with two-phase commit."));
}

static void
finish(bool committed)
{
	/* The relay must hear of the change before it can read events that came with it. */
	if (committed && signals[SIGNAL_CHANGE] && shared_own_database() != nullptr)
		shared_signal(shared_own_database(), SIGNAL_CHANGE);
	tickets_release(committed ? XactLastCommitEnd : InvalidXLogRecPtr);
	/* Also after an abort, since the relay may have stopped at our floor. */
	if (signals[SIGNAL_COMMIT] && shared_own_database() != nullptr)
		shared_signal(shared_own_database(), SIGNAL_COMMIT);

	database_commands_finish();
	buffer_forget();
	written = false;
	memset(signals, false, sizeof(signals));
}

static void
on_transaction_event(XactEvent event, void *argument)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			write_events(false);
			break;
		case XACT_EVENT_PRE_PREPARE:
			refuse_to_prepare_changes();
			write_events(true);
			break;
		case XACT_EVENT_COMMIT:
			finish(true);
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PREPARE:
			finish(false);
			break;
		default:
			break;
	}
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *argument)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
		buffer_end_subtransaction(event == SUBXACT_EVENT_COMMIT_SUB);
}

void
transaction_watch(void)
{
	RegisterXactCallback(on_transaction_event, nullptr);
	RegisterSubXactCallback(on_subtransaction_event, nullptr);
}

SQL_FUNCTION(outbox_announce);

Datum
outbox_announce(PG_FUNCTION_ARGS)
{
	CacheInvalidateRelcacheByRelid(catalog_relation("cursors"));
	transaction_signal_at_commit(SIGNAL_CHANGE);
	return PointerGetDatum(NULL);
}
