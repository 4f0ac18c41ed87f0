"""Strikes PostgreSQL and Kafka with faults under load, then checks the delivery promises."""
