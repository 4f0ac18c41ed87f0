"""Which partition an event lands in."""

from pathlib import Path

from harness.java import QUICK_START, JavaProcess

JAVA_PRODUCER = Path(__file__).parent / "kafka" / "KeyPartitions.java"


def test_keys_land_where_the_java_client_puts_them(db, kafka, topic, tmp_path):
    # murmur2 treats the last one to three bytes apart, and Java's bytes are signed.
    keys = [
        "",
        *(f"order-{n}" for n in range(200)),
        *("é注🐘"[:n] + "x" * m for n in (1, 2, 3) for m in range(4)),
    ]
    ours, theirs = topic(partitions=7), topic(partitions=7)
    arguments = [JAVA_PRODUCER, kafka.bootstrap, theirs, *(key.encode().hex() for key in keys)]
    JavaProcess("kafka", arguments, tmp_path / "java.log", QUICK_START).finish()
    db.sql("SELECT outbox.emit(%s, 'x', key) FROM unnest(%s::text[]) key", [ours, keys])

    def places(name):
        return {record.key(): record.partition() for record in kafka.read(name, len(keys))}

    expected = places(theirs)
    assert set(expected.values()) == set(range(7))
    assert places(ours) == expected


def test_a_named_partition_wins_over_the_key(db, kafka, topic):
    name = topic(partitions=4)
    db.sql("SELECT outbox.emit(%s, n, 'one key', partition => n) FROM generate_series(0, 3) n", [name])

    assert {r.partition(): int(r.value()) for r in kafka.read(name, 4)} == {n: n for n in range(4)}
