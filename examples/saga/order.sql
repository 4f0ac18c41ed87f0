-- The order service starts the saga, and decides it once the warehouse and the payment service have answered.

CREATE TABLE orders (
    id       integer PRIMARY KEY,
    customer text NOT NULL,
    item     text NOT NULL,
    quantity integer NOT NULL,
    amount   numeric NOT NULL,
    reserved boolean NOT NULL DEFAULT false,
    charged  boolean NOT NULL DEFAULT false,
    status   text NOT NULL DEFAULT 'placed' -- then confirmed and fulfilled, or cancelled
);

CREATE FUNCTION place_order(id integer, customer text, item text, quantity integer, amount numeric)
    RETURNS uuid LANGUAGE sql AS $$
    WITH o AS (INSERT INTO orders VALUES (id, customer, item, quantity, amount)
               RETURNING id, customer, item, quantity, amount)
    -- Every event that follows from this one inherits its correlation id.
    SELECT outbox.emit('saga.orders', o, o.id::text, 'OrderPlaced', correlation_id => 'order-' || o.id) FROM o
$$;

CREATE FUNCTION on_message(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    o orders;
BEGIN
    SELECT * INTO STRICT o FROM orders WHERE id = m.key::integer FOR UPDATE;
    o.reserved := o.reserved OR m.event_type = 'StockReserved';
    o.charged := o.charged OR m.event_type = 'PaymentCharged';
    IF m.event_type = 'OrderShipped' THEN
        o.status := 'fulfilled';
    ELSIF o.status = 'placed' AND m.event_type IN ('OutOfStock', 'PaymentDeclined') THEN
        o.status := 'cancelled';
        PERFORM outbox.emit('saga.decisions', o, m.key, 'OrderCancelled');
    ELSIF o.status = 'placed' AND o.reserved AND o.charged THEN
        o.status := 'confirmed';
        PERFORM outbox.emit('saga.decisions', o, m.key, 'OrderConfirmed');
    END IF;
    UPDATE orders SET (reserved, charged, status) = (o.reserved, o.charged, o.status) WHERE id = o.id;
END $$;

SELECT outbox.subscribe('orders', '{saga.stock,saga.payments,saga.shipments}', 'on_message');
