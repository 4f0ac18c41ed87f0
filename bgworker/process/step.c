#include "compat.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "bgworker/process/process.h"
#include "bgworker/process/report.h"
#include "bgworker/process/step.h"
#include "store/catalog.h"

constexpr int DELAY_AFTER_LOCK_MS = 20;
constexpr int DELAY_AFTER_ERROR_MS = 1000;

static bool installation_is_gone;
static const Step *failing;

/* True once the extension has been dropped, whether or not it was created again. */
bool
step_installation_is_gone(void)
{
	return installation_is_gone;
}

static bool
is_same_installation(void)
{
	static bool known;
	static int64 origin;

	if (!catalog_is_installed())
		return false;
	if (!known)
		origin = catalog_get()->origin;
	known = true;
	return origin == catalog_get()->origin;
}

static void
transact(const Step *step)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	installation_is_gone = !is_same_installation();
	if (!installation_is_gone)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		step->work();
		PopActiveSnapshot();
	}
	CommitTransactionCommand();
}

static void
recover(Step *step)
{
	ErrorData *error = CopyErrorData();

	HOLD_INTERRUPTS();
	FlushErrorState();
	AbortOutOfAnyTransaction();
	RESUME_INTERRUPTS();
	timer_tick();
	/* That can strike halfway through a change to the window. */
	if (error->sqlerrcode == ERRCODE_OUT_OF_MEMORY)
		ereport(FATAL, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("%s is out of memory", process_name()));

	bool met_lock = error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
					error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE ||
					error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
					error->sqlerrcode == ERRCODE_QUERY_CANCELED;
	step->not_before = timer_now + (met_lock ? DELAY_AFTER_LOCK_MS : DELAY_AFTER_ERROR_MS);
	timer_wake_at(step->not_before);
	if (!met_lock)
	{
		failing = step;
		report_step_error(psprintf("could not %s: %s", step->purpose, error->message));
	}
}

/* True if the step committed. After a failure it is not tried again at once. */
bool
step_run(Step *step)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool committed = false;

	if (installation_is_gone || !timer_due(step->not_before))
		return false;
	PG_TRY();
	{
		transact(step);
		committed = !installation_is_gone;
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		recover(step);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);

	if (committed && failing == step)
	{
		failing = nullptr;
		report_step_error(nullptr);
	}
	return committed;
}
