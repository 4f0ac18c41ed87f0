/* Fixed values for the settings that change how the server prints a value. */
#ifndef OUTBOX_PINNED_SETTINGS_H
#define OUTBOX_PINNED_SETTINGS_H

#include "compat.h"

/* Pinning costs as much as a whole emit, so it waits for the first function that needs it. */
typedef struct PinnedSettings
{
	int level; /* 0 until then */
} PinnedSettings;

extern void pinned_settings_prepare_call(PinnedSettings *pinned, Oid function);
extern void pinned_settings_end(PinnedSettings *pinned);

#endif
