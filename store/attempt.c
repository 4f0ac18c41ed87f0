#include "compat.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "store/attempt.h"

/* Returns NULL, or an expected error, after which the step has left nothing behind. Raises any other. */
ErrorData *
attempt(void (*step)(void *), void *argument, bool (*is_expected)(int sqlstate))
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = nullptr;

	BeginInternalSubTransaction(nullptr);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		step(argument);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	if (error != nullptr && !is_expected(error->sqlerrcode))
		ReThrowError(error);
	return error;
}

bool
attempt_any_error(int sqlstate)
{
	return true;
}
