"""An application's test sees its own events before they commit, so it needs no broker and leaves nothing."""

import psycopg
from example import place_order


def test_placing_an_order_emits_an_event():
    with psycopg.connect(autocommit=True) as connection, connection.transaction(force_rollback=True):
        event_id = place_order(connection, 7, "lamp")

        events = connection.execute(
            "SELECT topic, key, event_type, payload FROM outbox.events WHERE id = %s", [event_id]
        )
        assert events.fetchall() == [("orders", "7", "OrderPlaced", {"id": 7, "item": "lamp"})]
