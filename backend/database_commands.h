/* Keeps relays out of the way of commands on whole databases, and tells the launcher of them. */
#ifndef OUTBOX_DATABASE_COMMANDS_H
#define OUTBOX_DATABASE_COMMANDS_H

extern void database_commands_hook(void);
extern void database_commands_finish(void);

#endif
