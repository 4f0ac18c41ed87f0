/*
 * The planner cannot know where the cursor is, so it prices a view by the size of the whole log, and
 * would spend seconds compiling a query that runs for a millisecond. A view cannot have settings.
 */
#include "compat.h"

#include "catalog/namespace.h"
#include "jit/jit.h"
#include "optimizer/planner.h"
#include "utils/lsyscache.h"

#include "backend/planning.h"

static planner_hook_type next_hook;

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	PlannedStmt *plan =
		(next_hook != nullptr ? next_hook : standard_planner)(query, text, options, parameters);

	if (plan->jitFlags != PGJIT_NONE &&
		list_member_oid(plan->relationOids, get_relname_relid("parked", get_namespace_oid("outbox", true))))
		plan->jitFlags = PGJIT_NONE;
	return plan;
}

void
planning_hook(void)
{
	next_hook = planner_hook;
	planner_hook = plan_query;
}
