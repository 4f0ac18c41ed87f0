-- The payment service charges each order, and refunds it once it is both charged and cancelled.

CREATE TABLE accounts (customer text PRIMARY KEY, balance numeric NOT NULL CHECK (balance >= 0));
CREATE TABLE payments (
    order_id  integer PRIMARY KEY,
    charged   numeric NOT NULL DEFAULT 0,
    refunded  numeric NOT NULL DEFAULT 0,
    cancelled boolean NOT NULL DEFAULT false
);

CREATE FUNCTION on_message(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    payer text := m.payload ->> 'customer';
    amount numeric := m.payload ->> 'amount';
    p payments;
BEGIN
    INSERT INTO payments VALUES (m.key::integer) ON CONFLICT DO NOTHING;
    SELECT * INTO p FROM payments WHERE order_id = m.key::integer FOR UPDATE;

    IF m.event_type = 'OrderPlaced' THEN
        UPDATE accounts SET balance = balance - amount WHERE customer = payer AND balance >= amount;
        p.charged := CASE WHEN FOUND THEN amount ELSE 0 END;
        PERFORM outbox.emit('saga.payments', m.payload, m.key,
                            CASE WHEN FOUND THEN 'PaymentCharged' ELSE 'PaymentDeclined' END);
    END IF;
    p.cancelled := p.cancelled OR m.event_type = 'OrderCancelled';

    -- The cancellation has a topic of its own and can overtake the charge. Whichever comes second refunds.
    IF p.cancelled AND p.refunded < p.charged THEN
        UPDATE accounts SET balance = balance + p.charged WHERE customer = payer;
        p.refunded := p.charged;
        PERFORM outbox.emit('saga.payments', m.payload, m.key, 'PaymentRefunded');
    END IF;
    UPDATE payments SET (charged, refunded, cancelled) = (p.charged, p.refunded, p.cancelled)
    WHERE order_id = p.order_id;
END $$;

SELECT outbox.subscribe('payment', '{saga.orders,saga.decisions}', 'on_message');
