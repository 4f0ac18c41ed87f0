"""Random Avro schemas, and random values for them in two forms: fastavro's and plain JSON."""

import datetime as dt
import random
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

type Pair = tuple[Any, Any]
EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Sample:
    schema: Any
    value: Callable[[], Pair]
    shape: str
    """Its kind of JSON. Branches of a union differ in it, so only one can fit a value."""


def _same(value: Any) -> Pair:
    return value, value


def _hex(value: bytes) -> Pair:
    return value, "\\x" + value.hex()


class Samples:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._names = 0

    def any(self, depth: int = 3) -> Sample:
        if depth > 0 and self._random.random() < 0.7:
            return self._random.choice([self._record, self._array, self._map, self._union])(depth - 1)
        makers = [self._primitive, self._primitive, self._named, self._decimal, self._uuid, self._temporal]
        return self._random.choice(makers)()

    def _name(self) -> str:
        self._names += 1
        return f"{self._random.choice(['', 'shop.', 'a.b.'])}T{self._names}"

    def _integer(self, bits: int) -> int:
        limit = 1 << self._random.choice([bits - 1, self._random.randrange(bits)])
        return self._random.choice([-limit, limit - 1, self._random.randrange(-limit, limit)])

    def _text(self) -> str:
        return "".join(self._random.choices('ab "\\\n\x01é€🙂', k=self._random.choice([0, 1, 5, 70])))

    def _double(self) -> Pair:
        value = self._random.uniform(-1, 1) * 10.0 ** self._random.randrange(-320, 308) + 0.0
        return value, Decimal(repr(value))

    def _float(self) -> Pair:
        text = f"{self._random.randrange(-99999, 99999)}e{self._random.randrange(-30, 2)}"
        return struct.unpack("f", struct.pack("f", float(text)))[0], Decimal(text)

    def _primitive(self) -> Sample:
        return self._random.choice(
            [
                Sample("null", lambda: _same(None), "null"),
                Sample("boolean", lambda: _same(self._random.random() < 0.5), "boolean"),
                Sample("int", lambda: _same(self._integer(32)), "number"),
                Sample({"type": "long"}, lambda: _same(self._integer(64)), "number"),
                Sample("float", self._float, "number"),
                Sample("double", self._double, "number"),
                Sample("string", lambda: _same(self._text()), "string"),
                Sample("bytes", lambda: _hex(self._random.randbytes(self._random.randrange(9))), "string"),
            ]
        )

    def _named(self) -> Sample:
        size = self._random.randrange(1, 80)
        symbols = [f"S{number}" for number in self._random.sample(range(200), size)]
        if size % 2:
            schema = {"type": "fixed", "name": self._name(), "size": size}
            return Sample(schema, lambda: _hex(self._random.randbytes(size)), "string")
        schema = {"type": "enum", "name": self._name(), "symbols": symbols}
        return Sample(schema, lambda: _same(self._random.choice(symbols)), "string")

    def _decimal(self) -> Sample:
        precision = self._random.choice([1, 9, 18, 28])
        scale = self._random.randint(0, precision)
        base = self._random.choice([{"type": "bytes"}, {"type": "fixed", "name": self._name(), "size": 16}])
        schema = {"logicalType": "decimal", "precision": precision, "scale": scale, **base}  # type: ignore[dict-item]
        highest = 10**precision - 1

        def value() -> Pair:
            return _same(Decimal(f"{max(-highest, min(highest, self._integer(96)))}e-{scale}"))

        return Sample(schema, value, "numeric text")

    def _uuid(self) -> Sample:
        def value() -> Pair:
            id = uuid.UUID(int=self._random.getrandbits(128))
            return id, str(id)

        return Sample({"type": "string", "logicalType": "uuid"}, value, "string")

    def _temporal(self) -> Sample:
        kind = self._random.choice(["date", "time", "timestamp", "local-timestamp"])
        unit, timespec, step = self._random.choice(
            [("millis", "milliseconds", 1000), ("micros", "microseconds", 1)]
        )

        def value() -> Pair:
            seconds = self._random.randrange(-62_000_000_000, 250_000_000_000)
            at = EPOCH + dt.timedelta(seconds=seconds, microseconds=self._random.randrange(0, 10**6, step))
            return {
                "date": (at.date(), at.date().isoformat()),
                "time": (at.time(), at.time().isoformat(timespec)),
                "timestamp": (at.replace(tzinfo=dt.UTC), at.isoformat("T", timespec) + "Z"),
                "local-timestamp": (at, at.isoformat("T", timespec)),
            }[kind]

        name = kind if kind == "date" else f"{kind}-{unit}"
        base = "int" if name in ("date", "time-millis") else "long"
        return Sample({"type": base, "logicalType": name}, value, "numeric text")

    def _object(self, members: dict[str, Sample]) -> Pair:
        pairs = {key: member.value() for key, member in members.items()}
        return {key: pair[0] for key, pair in pairs.items()}, {key: pair[1] for key, pair in pairs.items()}

    def _record(self, depth: int) -> Sample:
        numbers = self._random.sample(range(120), self._random.randrange(7))
        fields = {f"f{number}": self.any(depth) for number in numbers}
        listed = [{"name": name, "type": field.schema} for name, field in fields.items()]
        schema = {"type": "record", "name": self._name(), "fields": listed}
        return Sample(schema, lambda: self._object(fields), "object")

    def _map(self, depth: int) -> Sample:
        item = self.any(depth)

        def value() -> Pair:
            return self._object({self._text(): item for _ in range(self._random.randrange(4))})

        return Sample({"type": "map", "values": item.schema}, value, "object")

    def _array(self, depth: int) -> Sample:
        item = self.any(depth)

        def value() -> Pair:
            pairs = [item.value() for _ in range(self._random.randrange(5))]
            return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

        return Sample({"type": "array", "items": item.schema}, value, "array")

    def _union(self, depth: int) -> Sample:
        by_shape = {sample.shape: sample for sample in (self.any(depth) for _ in range(4))}
        by_shape["null"] = Sample("null", lambda: _same(None), "null")
        by_shape.pop("union", None)
        if "numeric text" in by_shape:
            by_shape.pop("number", None)
            by_shape.pop("string", None)
        branches = self._random.sample(list(by_shape.values()), len(by_shape))
        schema = [branch.schema for branch in branches]
        return Sample(schema, lambda: self._random.choice(branches).value(), "union")
