"""Shows the timelines of a normal order and of one that is out of stock."""

import itertools
import signal
import statistics
import sys

from examples.saga import Saga, open_saga
from harness.kafka import Kafka

WARM_UP_ORDERS = 300
TIMED_ORDERS = 51

numbers = itertools.count(1)


def order_a_book(saga: Saga) -> int:
    order = next(numbers)
    saga.place(order, "ada", "book", 1, 20)
    saga.wait_for_event(saga.fulfilment, order, "OrderShipped")
    return order


def steps(saga: Saga, order: int) -> list[tuple[float, str, str]]:
    """The timeline in milliseconds from its start."""
    events = saga.timeline(order)
    return [((time - events[0][0]).total_seconds() * 1000, service, what) for time, service, what in events]


def show(saga: Saga, title: str, order: int) -> None:
    print(f"\n{title} (correlation id order-{order})")
    for milliseconds, service, what in steps(saga, order):
        print(f"  {milliseconds:6.1f} ms  {service:<11} {what}")


def tell(saga: Saga) -> None:
    saga.warehouse.sql("INSERT INTO stock VALUES ('book', 1000), ('piano', 0)")
    saga.payment.sql("INSERT INTO accounts VALUES ('ada', 100000)")
    print(f"Warming the new broker up with {WARM_UP_ORDERS} orders, then timing {TIMED_ORDERS}, one by one.")
    orders = [order_a_book(saga) for _ in range(WARM_UP_ORDERS + TIMED_ORDERS)][WARM_UP_ORDERS:]
    totals = {order: steps(saga, order)[-1][0] for order in orders}
    median = statistics.median_low(totals.values())
    show(saga, "The median order", next(order for order in orders if totals[order] == median))
    print(f"Total: {median:.1f} ms (from {min(totals.values()):.1f} to {max(totals.values()):.1f} ms)")

    order = next(numbers)
    saga.place(order, "ada", "piano", 1, 5000)
    saga.wait_for_event(saga.payment, order, "PaymentRefunded")
    show(saga, "An order that is out of stock", order)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Apache Kafka and a throw-away PostgreSQL cluster with four databases, on loopback.")
    try:
        with Kafka() as kafka, open_saga(kafka) as saga:
            tell(saga)
    except KeyboardInterrupt:
        sys.exit(130)
