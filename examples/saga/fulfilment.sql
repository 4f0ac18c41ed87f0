-- The fulfilment service ships each confirmed order.

CREATE TABLE shipments (order_id integer NOT NULL, item text NOT NULL, quantity integer NOT NULL);

CREATE FUNCTION on_message(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF m.event_type = 'OrderConfirmed' THEN
        INSERT INTO shipments VALUES (m.key::integer, m.payload ->> 'item', (m.payload ->> 'quantity')::integer);
        PERFORM outbox.emit('saga.shipments', m.payload, m.key, 'OrderShipped');
    END IF;
END $$;

SELECT outbox.subscribe('fulfilment', '{saga.decisions}', 'on_message');
