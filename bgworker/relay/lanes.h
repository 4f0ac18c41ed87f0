/* Whether an earlier event of an entry's lane is parked, or about to be. */
#ifndef OUTBOX_LANES_H
#define OUTBOX_LANES_H

#include "bgworker/relay/window.h"
#include "store/row_scan.h"

/* Lasts for one transaction, and starts zeroed. */
typedef struct LaneProbe
{
	bool open;
	RowScan scan;
} LaneProbe;

[[nodiscard]] extern bool lanes_admit(LaneProbe *probe, const Entry *entry);
extern bool lanes_is_held(const Entry *entry);
extern void lanes_end_probe(LaneProbe *probe);
extern void lanes_note_left_behind(const Entry *entry);
extern void lanes_hold(const Entry *entry);
extern void lanes_release(const Entry *entry);

#endif
