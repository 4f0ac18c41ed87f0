"""`make demo`: a shop's orders, from SQL to a Kafka consumer."""
