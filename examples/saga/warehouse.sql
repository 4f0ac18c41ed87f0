-- The warehouse reserves stock for an order, and puts it back if the order is cancelled.

CREATE TABLE stock (item text PRIMARY KEY, available integer NOT NULL CHECK (available >= 0));
CREATE TABLE reservations (
    order_id  integer PRIMARY KEY,
    item      text NOT NULL,
    quantity  integer NOT NULL DEFAULT 0, -- held now
    cancelled boolean NOT NULL DEFAULT false
);

CREATE FUNCTION on_message(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wanted integer := m.payload ->> 'quantity';
    r reservations;
BEGIN
    -- Topics have no order among them, so either event may be the first to mention an order.
    INSERT INTO reservations VALUES (m.key::integer, m.payload ->> 'item') ON CONFLICT DO NOTHING;
    SELECT * INTO r FROM reservations WHERE order_id = m.key::integer FOR UPDATE;

    IF m.event_type = 'OrderCancelled' THEN
        UPDATE stock SET available = available + r.quantity WHERE item = r.item;
        UPDATE reservations SET quantity = 0, cancelled = true WHERE order_id = r.order_id;
    ELSIF m.event_type = 'OrderPlaced' AND NOT r.cancelled THEN
        UPDATE stock SET available = available - wanted WHERE item = r.item AND available >= wanted;
        IF FOUND THEN
            UPDATE reservations SET quantity = wanted WHERE order_id = r.order_id;
            PERFORM outbox.emit('saga.stock', m.payload, m.key, 'StockReserved');
        ELSE
            PERFORM outbox.emit('saga.stock', m.payload, m.key, 'OutOfStock');
        END IF;
    END IF;
END $$;

SELECT outbox.subscribe('warehouse', '{saga.orders,saga.decisions}', 'on_message');
