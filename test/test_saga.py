"""The saga of examples/saga keeps its books through duplicates, overtaking and a crash."""

import pytest

from examples.saga import open_saga
from harness.subscriber import wait_for_rows
from harness.waiting import wait_for

FIRST, LAST = 1001, 2000
PLACE = """
    SELECT count(place_order(n, 'customer-' || n %% 20, 'item-' || n %% 7, 1 + n %% 3, 10 + n %% 13))
    FROM generate_series(%s::integer, %s::integer) n"""
REPLAY = "SELECT sum(outbox.replay(topic, '-infinity')) FROM outbox.topic_stats"


@pytest.fixture(scope="module")
def saga(kafka):
    with open_saga(kafka) as saga:
        saga.warehouse.sql("INSERT INTO stock VALUES ('book', 5), ('piano', 0)")
        saga.payment.sql("INSERT INTO accounts VALUES ('ada', 100), ('bob', 100)")
        yield saga


def event_types(saga, order):
    return [event_type for _, _, event_type in saga.timeline(order)]


def test_a_normal_order_is_fulfilled(saga):
    saga.place(1, "ada", "book", 2, 40)
    wait_for_rows(saga.order, "SELECT status FROM orders WHERE id = 1", [("fulfilled",)])
    first, *answers, decision, last = event_types(saga, 1)
    assert (first, decision, last) == ("OrderPlaced", "OrderConfirmed", "OrderShipped")
    assert sorted(answers) == ["PaymentCharged", "StockReserved"]


def test_a_cancellation_that_overtakes_the_charge_refunds_once(saga):
    saga.payment.sql("SELECT outbox.subscribe('payment', '{saga.decisions}', 'on_message')")
    saga.place(2, "bob", "piano", 1, 70)
    wait_for_rows(saga.payment, "SELECT cancelled, charged FROM payments WHERE order_id = 2", [(True, 0)])
    saga.payment.sql("SELECT outbox.subscribe('payment', '{saga.orders,saga.decisions}', 'on_message')")

    saga.wait_for_event(saga.payment, 2, "PaymentRefunded")
    assert event_types(saga, 2) == [
        "OrderPlaced",
        "OutOfStock",
        "OrderCancelled",
        "PaymentCharged",
        "PaymentRefunded",
    ]
    assert saga.payment.value("SELECT balance FROM accounts WHERE customer = 'bob'") == 100


def is_at_rest(saga, kafka):
    """Every event is published, and every subscription has passed it."""
    emitted = [service.value("SELECT count(*) FROM outbox.events") for service in saga.services]
    for service in saga.services:
        service.drain()
    for service in saga.services:
        offsets = "SELECT topic, sum(next_offset) FROM outbox.offsets WHERE partition >= 0 GROUP BY 1"
        if any(passed != kafka.count(topic) for topic, passed in service.sql(offsets)):
            return False
    return emitted == [service.value("SELECT count(*) FROM outbox.events") for service in saga.services]


def test_money_and_stock_add_up_after_duplicates_and_a_crash(saga, kafka):
    saga.warehouse.sql("INSERT INTO stock SELECT 'item-' || n, 100 + 50 * n FROM generate_series(0, 6) n")
    saga.payment.sql(
        "INSERT INTO accounts SELECT 'customer-' || n, 300 + 50 * n FROM generate_series(0, 19) n"
    )
    stock_left, money_left = "SELECT sum(available) FROM stock", "SELECT sum(balance) FROM accounts"
    stock, money = saga.warehouse.value(stock_left), saga.payment.value(money_left)

    saga.order.sql(PLACE, [FIRST, 1500])
    wait_for(lambda: saga.payment.value(f"SELECT true FROM payments WHERE order_id >= {FIRST}"))
    # The lock makes sure that the crash finds orders half done.
    saga.warehouse.connect().execute("BEGIN; LOCK stock")
    saga.order.sql(PLACE, [1501, LAST])
    wait_for(lambda: saga.payment.value("SELECT true FROM payments WHERE order_id > 1500"))
    assert saga.order.value("SELECT count(*) FROM orders WHERE status = 'placed'") > 0
    saga.cluster.restart("immediate")
    saga.close()
    wait_for(lambda: is_at_rest(saga, kafka), timeout=60)
    assert sum(service.value(REPLAY) for service in saga.services) > 4000
    wait_for(lambda: is_at_rest(saga, kafka), timeout=60)

    by_status = (
        f"SELECT status, count(*), sum(quantity), sum(amount) FROM orders WHERE id >= {FIRST} GROUP BY 1"
    )
    (cancelled, lost, _, _), (fulfilled, won, quantity, amount) = sorted(saga.order.sql(by_status))
    assert (cancelled, fulfilled, lost + won) == ("cancelled", "fulfilled", 1000)
    assert min(lost, won) > 100
    assert stock - saga.warehouse.value(stock_left) == quantity
    assert money - saga.payment.value(money_left) == amount
    shipped = f"SELECT count(*), sum(quantity) FROM shipments WHERE order_id >= {FIRST}"
    assert saga.fulfilment.sql(shipped) == [(won, quantity)]
    assert [service.sql("TABLE outbox.inbox_failures") for service in saga.services] == [[]] * 4
