// emit and claim from node-postgres. The PG* environment variables name the database.
const { Client } = require("pg");

async function placeOrder(db, order) {
  await db.query("BEGIN");
  try {
    await db.query("INSERT INTO orders VALUES ($1, $2)", [order.id, order.item]);
    // Parameters go as untyped text, so only bytes need a cast: a Buffer takes $1::bytea.
    // Stringify the payload, since the driver would write an array in PostgreSQL's syntax.
    const { rows } = await db.query(
      "SELECT outbox.emit('orders', $1, key => $2, event_type => 'OrderPlaced') AS id",
      [JSON.stringify(order), order.id],
    );
    await db.query("COMMIT");
    return rows[0].id;
  } catch (error) {
    await db.query("ROLLBACK");
    throw error;
  }
}

// A Kafka consumer calls this with the record's eventId header.
async function bill(db, eventId, orderId) {
  await db.query("INSERT INTO invoices SELECT $1::integer WHERE outbox.claim($2, 'billing')", [orderId, eventId]);
}

async function main() {
  const db = new Client();
  await db.connect();
  const eventId = await placeOrder(db, { id: 42, item: "book" });
  await bill(db, eventId, 42);
  await bill(db, eventId, 42); // a duplicate changes nothing
  await db.end();
}

main();
