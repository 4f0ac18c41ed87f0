"""The events that every system sends, defined alike in Python and in SQL.

A value is JSON: the event's number, the microsecond of its making, and random padding up to its size.
"""

import json
import random
from dataclasses import dataclass
from functools import cached_property

SMALLEST, USUAL_SIZE = 50, 250
NUMBER = slice(6, 15)
MADE_AT = slice(23, 39)
PADDING = slice(48, -2)

_STEP = USUAL_SIZE - SMALLEST
_PADDINGS = 1500  # more text than a compressor's window holds
_POOL = random.Random(0).randbytes(_PADDINGS * _STEP).hex()[::2]

SCHEMA = f"""
    CREATE SEQUENCE event_numbers MINVALUE 0;
    CREATE FUNCTION event_value(n bigint, size integer DEFAULT {USUAL_SIZE}) RETURNS text LANGUAGE sql AS $$
        SELECT '{{"n":"' || lpad(n::text, 9, '0')
            || '","at":"' || (date_part('epoch', clock_timestamp()) * 1e6)::bigint::text
            || '","pad":"'
            || encode(substr(repeat('{_POOL}', 2 + size / {len(_POOL)})::bytea,
                             (n % {_PADDINGS})::integer * {_STEP} + 1, size - {SMALLEST}), 'escape')
            || '"}}'
    $$"""


def headers_json(count: int) -> str:
    """bare.c makes the same headers."""
    return json.dumps({f"header-{i}": "sixteen-byte-val" for i in range(count)})


@dataclass(frozen=True)
class Events:
    """Numbered from 0, and spread evenly over the keys and the topics."""

    topic: str
    count: int
    keys: int = 10_000
    size: int = USUAL_SIZE
    headers: int = 0  # besides the id
    topic_count: int = 1  # a divisor of `keys`, so that a key has one topic

    @cached_property
    def topics(self) -> list[str]:
        many = self.topic_count > 1
        return [f"{self.topic}_{i}" for i in range(self.topic_count)] if many else [self.topic]

    @cached_property
    def _pool(self) -> bytes:
        return _POOL.encode() * (2 + self.size // len(_POOL))

    def key(self, number: int) -> bytes:
        return b"order-%d" % (number % self.keys)

    def padding(self, number: int) -> bytes:
        start = number % _PADDINGS * _STEP
        return self._pool[start : start + self.size - SMALLEST]

    def value(self, number: int) -> bytes:
        return b'{"n":"%09d","at":"%016d","pad":"%s"}' % (number, 0, self.padding(number))

    def expressions(self, number: str) -> tuple[str, str, str]:
        """SQL for the topic, the key and the value, given SQL for the number."""
        many = self.topic_count > 1
        topic = f"'{self.topic}_' || mod({number}, {self.topic_count})" if many else f"'{self.topic}'"
        return topic, f"'order-' || mod({number}, {self.keys})", f"event_value({number}, {self.size})"
