/* A condition that a user gives as text. It is one expression, and can never become anything more. */
#ifndef OUTBOX_CONDITION_H
#define OUTBOX_CONDITION_H

#include "nodes/nodes.h"

extern Node *condition_on_row(const char *condition, const char *row);
extern char *condition_enclosed(const char *condition);

#endif
