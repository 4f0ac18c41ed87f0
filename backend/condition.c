#include "compat.h"

#include "nodes/nodeFuncs.h"
#include "parser/parser.h"

#include "backend/condition.h"

/* A syntax error's position is one in the condition, not in the caller's statement. */
static void
point_into_condition(void *condition)
{
	int position = geterrposition();

	errposition(0);
	internalerrposition(position);
	internalerrquery(condition);
}

static Node *
parse(const char *condition)
{
	ErrorContextCallback context = {error_context_stack, point_into_condition, unconstify(char *, condition)};
	SelectStmt *bare = makeNode(SelectStmt);

	error_context_stack = &context;
	const SelectStmt *select =
		(SelectStmt *) linitial_node(RawStmt, raw_parser(condition, RAW_PARSE_PLPGSQL_EXPR))->stmt;
	error_context_stack = context.previous;

	/* That grammar also takes several expressions, and clauses after them. */
	bare->targetList = select->targetList;
	const ResTarget *target = list_length(select->targetList) == 1 ? linitial(select->targetList) : nullptr;
	if (target == nullptr || target->name != nullptr || !equal(select, bare))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a condition must be one expression"));
	return target->val;
}

static bool
qualify_columns(Node *node, void *row)
{
	if (node == nullptr)
		return false;
	if (IsA(node, ColumnRef) && list_length(((ColumnRef *) node)->fields) == 1)
	{
		ColumnRef *column = (ColumnRef *) node;
		Node *name = linitial(column->fields);

		if (IsA(name, String) && strcmp(strVal(name), "new") != 0 && strcmp(strVal(name), "old") != 0)
			column->fields = lcons(makeString(row), column->fields);
	}
	return raw_expression_tree_walker(node, qualify_columns, row);
}

/* For a trigger's WHEN, which has no bare column names. */
Node *
condition_on_row(const char *condition, const char *row)
{
	Node *expression = parse(condition);

	qualify_columns(expression, pstrdup(row));
	return expression;
}

/* For a query's text. The line break ends a trailing comment. */
char *
condition_enclosed(const char *condition)
{
	if (condition == nullptr)
		return "true";
	parse(condition);
	return psprintf("(%s\n)", condition);
}
