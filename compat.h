/* Gives every supported major the API of the newest. No other file tests the server's version. */
#ifndef OUTBOX_COMPAT_H
#define OUTBOX_COMPAT_H

#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_database.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "postmaster/autovacuum.h"
#include "replication/walsender.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#if PG_VERSION_NUM < 140000
#error "outbox needs PostgreSQL 14 or later"
#endif

#if PG_VERSION_NUM < 150000
#define MarkGUCPrefixReserved EmitWarningsOnPlaceholders
#define GenerationContextCreate(parent, name, least, first_block, largest_block)                             \
	GenerationContextCreate(parent, name, largest_block)

static inline int
compat_max_backends(void)
{
	return MaxConnections + autovacuum_max_workers + 1 + max_worker_processes + max_wal_senders;
}

static inline void
compat_request_shmem(void (*request)(void))
{
	request();
}

static inline void
InitMaterializedSRF(FunctionCallInfo fcinfo, int flags)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);

	get_call_result_type(fcinfo, nullptr, &result->setDesc);
	result->setDesc = CreateTupleDescCopy(result->setDesc);
	result->setResult = tuplestore_begin_heap(true, false, work_mem);
	result->returnMode = SFRM_Materialize;
	MemoryContextSwitchTo(caller);
}
#else
#define compat_max_backends() MaxBackends

/* Kept for each file that includes this header; only outbox.c uses them. */
[[maybe_unused]] static shmem_request_hook_type compat_next_request;
[[maybe_unused]] static void (*compat_own_request)(void);

static inline void
compat_run_requests(void)
{
	if (compat_next_request)
		compat_next_request();
	compat_own_request();
}

static inline void
compat_request_shmem(void (*request)(void))
{
	compat_own_request = request;
	compat_next_request = shmem_request_hook;
	shmem_request_hook = compat_run_requests;
}
#endif

#if PG_VERSION_NUM < 160000
#define ExecInsertIndexTuples(info, slot, estate, update, no_error, conflict, arbiters, summarizing)         \
	ExecInsertIndexTuples(info, slot, estate, update, no_error, conflict, arbiters)
#define object_ownercheck(class, database, role) pg_database_ownercheck(database, role)
/* These headers declare a walker with empty parentheses, which in C23 means that it takes nothing. */
#define raw_expression_tree_walker(node, walker, context)                                                    \
	raw_expression_tree_walker(node, (bool (*)())(void (*)())(walker), context)
#else
#include "varatt.h"
#endif

#if PG_VERSION_NUM < 170000
#define MyProcNumber (MyProc->pgprocno)
#define CreateWaitEventSet(owner, events) CreateWaitEventSet(TopMemoryContext, events)
#endif

#if PG_VERSION_NUM < 180000
#define ExecCheckIndexConstraints(info, slot, estate, conflict, own, arbiters)                               \
	ExecCheckIndexConstraints(info, slot, estate, conflict, arbiters)
#define index_beginscan(table, index, snapshot, instrument, keys, orderings)                                 \
	index_beginscan(table, index, snapshot, keys, orderings)
#endif

#endif
