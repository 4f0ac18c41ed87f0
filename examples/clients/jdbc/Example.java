import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.UUID;

/** emit and claim from JDBC. The argument is the database's URL. */
public class Example {
    static UUID placeOrder(Connection db, int orderId, String item) throws SQLException {
        // The driver types each parameter, so the key needs ::text and the headers ::jsonb.
        try (var insert = db.prepareStatement("INSERT INTO orders VALUES (?, ?)");
             var emit = db.prepareStatement(
                 "SELECT outbox.emit('orders', jsonb_build_object('id', ?, 'item', ?), key => ?::text, "
                 + "event_type => 'OrderPlaced', headers => ?::jsonb)")) {
            insert.setInt(1, orderId);
            insert.setString(2, item);
            insert.executeUpdate();
            emit.setInt(1, orderId);
            emit.setString(2, item);
            emit.setInt(3, orderId);
            emit.setString(4, "{\"client\": \"jdbc\"}");
            var row = emit.executeQuery();
            row.next();
            var eventId = row.getObject(1, UUID.class);
            db.commit();
            return eventId;
        }
    }

    /** A Kafka consumer calls this with the record's eventId header. */
    static void bill(Connection db, String eventId, int orderId) throws SQLException {
        try (var bill = db.prepareStatement("INSERT INTO invoices SELECT ? WHERE outbox.claim(?, 'billing')")) {
            bill.setInt(1, orderId);
            bill.setString(2, eventId);
            bill.executeUpdate();
            db.commit();
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (var db = DriverManager.getConnection(arguments[0])) {
            db.setAutoCommit(false);
            var eventId = placeOrder(db, 42, "book").toString();
            bill(db, eventId, 42);
            bill(db, eventId, 42); // a duplicate changes nothing
        }
    }
}
