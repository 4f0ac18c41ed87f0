/* Routes every table of a schema whose name has a given suffix. */
#ifndef OUTBOX_ROUTE_TABLES_H
#define OUTBOX_ROUTE_TABLES_H

extern void route_tables_just_created(void);

#endif
