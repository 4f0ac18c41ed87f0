CREATE TABLE orders (id integer PRIMARY KEY, item text NOT NULL);
CREATE TABLE invoices (order_id integer NOT NULL);
