"""Once a lane is freed, the backlog in the log goes the fast way, not through the parked table."""

from harness.lanes import TOO_LARGE, emit_numbers
from harness.waiting import wait_for

PARKED = 20_000
BACKLOG = 100_000


def test_a_freed_lane_does_not_drag_the_backlog_through_the_parked_table(db, topic):
    name = topic(max_message_bytes=1_100_000)
    db.set("outbox.max_event_size", 2_000_000)
    refused = db.value("SELECT outbox.emit(%s, repeat(%s, 300), '0', max_attempts => 1)", [name, TOO_LARGE])
    emit_numbers(db, name, 1, PARKED)
    wait_for(lambda: db.sql("SELECT failed, blocked FROM outbox.status") == [(1, PARKED)], what="the lane")

    db.sql("SELECT outbox.pause()")
    emit_numbers(db, name, PARKED + 1, PARKED + BACKLOG)
    db.sql("SELECT outbox.retry(%s, '0')", [refused])
    db.sql("SELECT outbox.resume()")
    db.drain(timeout=120)

    ever_parked = db.value("SELECT count(*) FROM outbox.log WHERE state IS NOT NULL")
    assert ever_parked < PARKED + BACKLOG // 2
