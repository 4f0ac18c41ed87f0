"""emit and claim from psycopg 3. The PG* environment variables name the database."""

import psycopg
from psycopg.types.json import Jsonb


def place_order(connection: psycopg.Connection, order_id: int, item: str) -> str:
    with connection.transaction():
        connection.execute("INSERT INTO orders VALUES (%s, %s)", [order_id, item])
        # A dict needs Jsonb(). The key is text, so a number needs a cast.
        [(event_id,)] = connection.execute(
            "SELECT outbox.emit('orders', %s, key => %s::text, event_type => 'OrderPlaced')",
            [Jsonb({"id": order_id, "item": item}), order_id],
        ).fetchall()
    return str(event_id)


def bill(connection: psycopg.Connection, event_id: str, order_id: int) -> None:
    """A Kafka consumer calls this with the record's eventId header."""
    with connection.transaction():
        if connection.execute("SELECT outbox.claim(%s, 'billing')", [event_id]).fetchone() == (True,):
            connection.execute("INSERT INTO invoices VALUES (%s)", [order_id])


if __name__ == "__main__":
    with psycopg.connect(autocommit=True) as connection:
        event_id = place_order(connection, 42, "book")
        bill(connection, event_id, 42)
        bill(connection, event_id, 42)  # a duplicate changes nothing
