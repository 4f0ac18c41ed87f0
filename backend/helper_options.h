/* A helper's options: the arguments of the call that installed it, kept as JSON in its triggers. */
#ifndef OUTBOX_HELPER_OPTIONS_H
#define OUTBOX_HELPER_OPTIONS_H

#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

extern Jsonb *options_of_call(FunctionCallInfo fcinfo);
extern Jsonb *options_parse(const char *text);
extern char *options_print(Jsonb *options);

extern bool options_has(Jsonb *options, const char *name);
extern char *options_text(Jsonb *options, const char *name);
extern char *options_required_text(Jsonb *options, const char *name);
extern List *options_list(Jsonb *options, const char *name);
extern bool options_flag(Jsonb *options, const char *name, bool otherwise);

[[nodiscard]] extern Jsonb *options_with_text(Jsonb *options, const char *name, const char *text);
[[nodiscard]] extern Jsonb *options_with_list(Jsonb *options, const char *name, List *texts);
[[nodiscard]] extern Jsonb *options_without(Jsonb *options, const char *name);

#endif
