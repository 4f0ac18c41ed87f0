/*
 * An entry may join the queues only if every unsent predecessor in its lane is already in them. The
 * parked table knows the other predecessors, except those whose parking has not committed: those
 * hold the lane here.
 */
#include "compat.h"

#include "utils/hsearch.h"
#include "utils/snapmgr.h"

#include "bgworker/relay/lanes.h"

constexpr int REMEMBERED_LANES = 65536;

typedef struct Lane
{
	uint64 lane;
	int64 clear_upto; /* spares the probe a walk over the dead rows of a long lane */
	int holders;
	int64 held_from;
} Lane;

static HTAB *lanes;

static void
forget_unheld_lanes(void)
{
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, lanes);
	Lane *lane;
	while ((lane = hash_seq_search(&scan)) != nullptr)
		if (lane->holders == 0)
			hash_search(lanes, &lane->lane, HASH_REMOVE, nullptr);
}

static Lane *
lane_of(const Entry *entry)
{
	static int64 forget_above = REMEMBERED_LANES;

	if (lanes == nullptr)
		lanes =
			hash_create("outbox lanes", 256, &(HASHCTL){.keysize = sizeof(uint64), .entrysize = sizeof(Lane)},
						HASH_ELEM | HASH_BLOBS);
	if (hash_get_num_entries(lanes) > forget_above)
	{
		forget_unheld_lanes();
		forget_above = hash_get_num_entries(lanes) + REMEMBERED_LANES;
	}
	bool found;
	Lane *lane = hash_search(lanes, &entry->lane, HASH_ENTER, &found);
	if (!found)
		*lane = (Lane){.lane = entry->lane};
	return lane;
}

/* One that was admitted vouches for all before it, so only the nearest predecessor matters. */
static bool
has_parked_predecessor(LaneProbe *probe, const Lane *lane, int64 position)
{
	ScanKeyData keys[3];

	if (!probe->open)
		row_scan_open(&probe->scan, catalog_table(catalog_get(), SEGMENT_PARKED)->table,
					  catalog_relation("parked_lane"), GetActiveSnapshot(), lengthof(keys));
	probe->open = true;
	row_scan_key(&keys[0], 1, BTEqualStrategyNumber, (int64) lane->lane);
	row_scan_key(&keys[1], 2, BTGreaterStrategyNumber, lane->clear_upto);
	row_scan_key(&keys[2], 2, BTLessStrategyNumber, position);
	row_scan_seek(&probe->scan, keys);
	if (!row_scan_next(&probe->scan, BackwardScanDirection))
		return false;
	const Entry *predecessor = window_find(probe->scan.position);
	return predecessor == nullptr || predecessor->is_stale ||
		   (predecessor->outcome != OUTCOME_NONE && predecessor->outcome != OUTCOME_PUBLISHED);
}

static bool
holds_back(const Lane *lane, const Entry *entry)
{
	return lane->holders > 0 && lane->held_from < entry->position;
}

bool
lanes_is_held(const Entry *entry)
{
	return entry->lane != NO_LANE && entry->topic->troubled && holds_back(lane_of(entry), entry);
}

bool
lanes_admit(LaneProbe *probe, const Entry *entry)
{
	if (entry->lane == NO_LANE || !entry->topic->troubled)
		return true;
	Lane *lane = lane_of(entry);
	if (holds_back(lane, entry) || has_parked_predecessor(probe, lane, entry->position))
		return false;
	lane->clear_upto = Max(lane->clear_upto, entry->position);
	return true;
}

void
lanes_end_probe(LaneProbe *probe)
{
	if (probe->open)
		row_scan_close(&probe->scan);
	probe->open = false;
}

/* The entry leaves the queues unsent. */
void
lanes_note_left_behind(const Entry *entry)
{
	if (entry->lane == NO_LANE)
		return;
	Lane *lane = lane_of(entry);
	lane->clear_upto = Min(lane->clear_upto, entry->position - 1);
}

void
lanes_hold(const Entry *entry)
{
	entry->topic->troubled = true;
	if (entry->lane == NO_LANE)
		return;
	lanes_note_left_behind(entry);
	Lane *lane = lane_of(entry);
	lane->held_from = lane->holders++ == 0 ? entry->position : Min(lane->held_from, entry->position);
}

/* Call once the parked table has taken over. */
void
lanes_release(const Entry *entry)
{
	if (entry->lane != NO_LANE)
		lane_of(entry)->holders--;
}
