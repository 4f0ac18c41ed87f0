"""Throw-away PostgreSQL and Kafka servers on loopback, for the tests, the demo and the benchmark."""
