/*
 * The session is a superuser's, so a handler runs as a security-restricted operation: it cannot change
 * its role, or create temporary tables, prepared statements, held cursors or listeners. Nor can it
 * defer a trigger to the commit, which is the worker's; deferrable constraints are immediate instead.
 */
#include "compat.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/portal.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "bgworker/consumer/handler.h"
#include "store/context.h"

static TimeoutId timeout;
static volatile sig_atomic_t timed_out;
static const char *own_search_path;
static const char *own_lock_timeout;

static void
cancel(void)
{
	timed_out = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

/* PL/pgSQL can catch a cancel, so each block that does is cancelled again. */
static void
insist(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && timed_out)
		cancel();
}

void
handler_prepare_process(void)
{
	own_search_path = MemoryContextStrdup(TopMemoryContext, GetConfigOption("search_path", false, false));
	own_lock_timeout = MemoryContextStrdup(TopMemoryContext, GetConfigOption("lock_timeout", false, false));
	timeout = RegisterTimeout(USER_TIMEOUT, cancel);
	RegisterSubXactCallback(insist, nullptr);
}

/* Outside any transaction's undoing: before PostgreSQL 16, one value to undo has each call search all
 * settings. */
static void
pin_settings(const char *search_path, const char *lock_timeout)
{
	SetConfigOption("search_path", search_path, PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("lock_timeout", lock_timeout, PGC_SUSET, PGC_S_OVERRIDE);
}

void
handler_enter(Handler *handler, const Subscription *subscription, Oid function)
{
	Oid *arguments;
	int argument_count;

	get_func_signature(function, &arguments, &argument_count);
	handler->takes_array = type_is_array(arguments[0]);
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));

	handler->timeout = subscription->timeout;
	GetUserIdAndSecContext(&handler->worker, &handler->worker_security);
	SetUserIdAndSecContext(subscription->owner, SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	pin_settings(subscription->search_path, "0");
	fmgr_info(function, &handler->function);
}

static const char *
string_or_empty(Bytes text)
{
	return text.data != nullptr ? pnstrdup(text.data, text.length) : "";
}

static void
inherit_context(const Message *message)
{
	const char *traceparent = string_or_empty(message->traceparent);

	if (message->correlation_id.data != nullptr || message->traceparent.data != nullptr)
		context_set(string_or_empty(message->correlation_id),
					context_is_traceparent(traceparent) ? traceparent : "");
}

/* `message` is NULL for an array. */
void
handler_call(Handler *handler, Datum argument, const Message *message)
{
	LOCAL_FCINFO(call, 1);
	int settings_level = NewGUCNestLevel();

	if (message != nullptr)
		inherit_context(message);
	InitFunctionCallInfoData(*call, &handler->function, 1, InvalidOid, nullptr, nullptr);
	call->args[0] = (NullableDatum){argument, false};
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();

	enable_timeout_after(timeout, handler->timeout);
	FunctionCallInvoke(call);
	disable_timeout(timeout, false);
	CHECK_FOR_INTERRUPTS();

	PortalHashTableDeleteAll();
	/* As at an abort, which also undoes a SET that is not LOCAL. */
	AtEOXact_GUC(false, settings_level);
}

void
handler_leave(Handler *handler)
{
	SetUserIdAndSecContext(handler->worker, handler->worker_security);
	/* Temporary types and functions are still allowed, and could pass for the worker's. */
	ResetTempTableNamespace();
}

void
handler_clean_up(ErrorData *error)
{
	disable_timeout(timeout, false);
	pin_settings(own_search_path, own_lock_timeout);
	if (timed_out && error != nullptr)
	{
		error->sqlerrcode = ERRCODE_QUERY_CANCELED;
		error->message = pstrdup("the handler ran longer than the subscription's timeout");
	}
	timed_out = false;
	QueryCancelPending = false;
	LockReleaseSession(USER_LOCKMETHOD);
}
