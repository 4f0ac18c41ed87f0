"""A standby shows the events and publishes none, until it is promoted."""

import psycopg
import pytest

from harness.database import Database
from harness.records import texts

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def test_a_standby_refuses_emit_and_takes_over_at_promotion(own_db, kafka, topic):
    db, name = own_db, topic()
    db.sql(EMIT, [name, "published"])
    db.drain()
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "pending"])

    with db.cluster.standby() as server:
        standby = Database(server, db.name)
        assert standby.sql("SELECT state, pid, pending FROM outbox.status") == [("standby", None, 1)]
        assert standby.sql("SELECT status FROM outbox.events ORDER BY position") == [
            ("published",),
            ("pending",),
        ]
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction, match="during recovery"):
            standby.sql(EMIT, [name, "refused"])

        db.cluster.stop("immediate")
        assert standby.value("SELECT pg_promote()")
        standby.sql(EMIT, [name, "promoted"])
        assert standby.value("SELECT state FROM outbox.status") == "paused"
        standby.sql("SELECT outbox.resume()")
        standby.drain()
        standby.close()

    assert texts(kafka.read_all(name)) == ["published", "pending", "promoted"]
