/* Decides where an entry goes next: into a partition's queue, or into the parked table. */
#ifndef OUTBOX_ROUTING_H
#define OUTBOX_ROUTING_H

#include "bgworker/relay/lanes.h"

extern bool routing_admit(LaneProbe *probe, EventRow row, XLogRecPtr fence);
extern void routing_release_waiting(Topic *topic);
extern void routing_reroute_queue(Partition *partition);
extern void routing_reroute_topic(Topic *topic);
extern void routing_refuse(Entry *entry, const char *error);
extern void routing_hold_topic(Topic *topic, const char *error, Hold hold);
extern void routing_drop_stale(Entry *entry);

#endif
