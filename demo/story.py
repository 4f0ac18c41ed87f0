"""What the demo shows, step by step."""

from demo.brokers import Broker
from demo.screen import Session, Watcher, heading, say
from harness.postgres import Cluster

STATUS = "SELECT state, pending, published, failed FROM outbox.status;"


def order(topic: str, number: int, item: str, ending: str = "COMMIT") -> str:
    return f"""
        BEGIN;
        INSERT INTO orders VALUES ({number}, '{item}');
        SELECT outbox.emit('{topic}', o, key => 'order-{number}', event_type => 'OrderPlaced')
          FROM orders o WHERE id = {number};
        {ending};"""


def tell(session: Session, consumer: Watcher, broker: Broker, cluster: Cluster) -> None:
    heading("1. Set up")
    session.run("CREATE EXTENSION outbox;\nCREATE TABLE orders (id integer PRIMARY KEY, item text);")

    heading("2. An order and its event commit together")
    session.run(order(broker.topic, 1, "kettle"))
    consumer.receive(1)

    heading("3. An order that rolls back sends nothing: the next record is order 3")
    session.run(order(broker.topic, 2, "toaster", "ROLLBACK"))
    session.run(order(broker.topic, 3, "teapot"))
    consumer.receive(1)
    session.await_status("pending = 0")

    heading("4. Kafka goes away, and the shop goes on taking orders")
    with broker.outage(cluster):
        session.await_status("state = 'broker_unavailable'")
        session.run(order(broker.topic, 4, "mug"))
        session.run(order(broker.topic, 5, "tray"))
        session.query(STATUS)
        session.query("SELECT key, status, attempts FROM outbox.pending_events ORDER BY position;")
        heading("5. Kafka comes back, and the events follow in commit order")
    consumer.receive(2)
    session.await_status("state = 'running' AND pending = 0")
    session.query(STATUS)

    heading("6. The table and the topic agree")
    session.query("SELECT * FROM orders ORDER BY id;")
    say(f"The consumer received: {', '.join(consumer.keys)}")
