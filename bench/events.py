"""The events that every system sends, defined alike in Python and in SQL.

A value is 250 bytes of JSON: the event's number, the microsecond of its making, and random padding.
"""

import random
from dataclasses import dataclass

SIZE = 250
NUMBER = slice(6, 16)
MADE_AT = slice(24, 40)
PADDING = slice(49, SIZE - 2)

_PADDING_SIZE = PADDING.stop - PADDING.start
_PADDINGS = 1500  # more text than a compressor's window holds
_POOL = random.Random(0).randbytes(_PADDINGS * _PADDING_SIZE).hex()[::2]
PADDINGS = [_POOL[i : i + _PADDING_SIZE].encode() for i in range(0, len(_POOL), _PADDING_SIZE)]

SCHEMA = f"""
    CREATE SEQUENCE event_numbers MINVALUE 0;
    CREATE FUNCTION event_value(n bigint) RETURNS text LANGUAGE sql AS $$
        SELECT '{{"n":"' || lpad(n::text, 10, '0')
            || '","at":"' || (date_part('epoch', clock_timestamp()) * 1e6)::bigint::text
            || '","pad":"'
            || encode(substr('{_POOL}'::bytea,
                             (n % {_PADDINGS})::integer * {_PADDING_SIZE} + 1, {_PADDING_SIZE}), 'escape')
            || '"}}'
    $$"""


@dataclass(frozen=True)
class Events:
    """Numbered from 0, and spread evenly over the keys."""

    topic: str
    count: int
    keys: int = 10_000

    def key(self, number: int) -> bytes:
        return b"order-%d" % (number % self.keys)

    def value(self, number: int) -> bytes:
        return b'{"n":"%010d","at":"%016d","pad":"%s"}' % (number, 0, PADDINGS[number % _PADDINGS])

    def rows(self, numbers: str) -> str:
        """A query for (key, value), given a FROM item that yields numbers."""
        return f"SELECT 'order-' || mod(n, {self.keys}) AS key, event_value(n) AS value FROM {numbers} n"
