// emit and claim from pgx. The PG* environment variables name the database.
package main

import (
	"context"
	"log"
	"strconv"

	"github.com/jackc/pgx/v5"
)

type Order struct {
	ID   int    `json:"id"`
	Item string `json:"item"`
}

func placeOrder(ctx context.Context, db *pgx.Conn, order Order) (eventID string, err error) {
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO orders VALUES ($1, $2)", order.ID, order.Item); err != nil {
			return err
		}
		// pgx encodes by the parameter's type: ::jsonb makes it marshal the struct, and the key must be a string.
		return tx.QueryRow(ctx, "SELECT outbox.emit('orders', $1::jsonb, key => $2, event_type => 'OrderPlaced')",
			order, strconv.Itoa(order.ID)).Scan(&eventID)
	})
	return eventID, err
}

// A Kafka consumer calls this with the record's eventId header.
func bill(ctx context.Context, db *pgx.Conn, eventID string, orderID int) error {
	_, err := db.Exec(ctx, "INSERT INTO invoices SELECT $1::integer WHERE outbox.claim($2, 'billing')", orderID, eventID)
	return err
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	db, err := pgx.Connect(ctx, "")
	check(err)
	defer db.Close(ctx)
	eventID, err := placeOrder(ctx, db, Order{42, "book"})
	check(err)
	check(bill(ctx, db, eventID, 42))
	check(bill(ctx, db, eventID, 42)) // a duplicate changes nothing
}
