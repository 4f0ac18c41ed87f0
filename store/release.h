/*
 * The library's version against that of a database's schema. A restart changes the one and
 * ALTER EXTENSION UPDATE the other, so for a while the schema is outdated. Sessions work on any released
 * schema, and workers wait for their own. Nothing works on a newer one, whose tables may mean anything.
 */
#ifndef OUTBOX_RELEASE_H
#define OUTBOX_RELEASE_H

constexpr char RELEASE_OUTDATED[] = "the extension is older than its library";
constexpr char RELEASE_UPDATE[] = "ALTER EXTENSION outbox UPDATE";

extern void release_define(void);
/* Raises an error for a newer schema. catalog_get() remembers the answer. */
extern bool release_schema_is_outdated(void);

#endif
