"""A payload is what the server itself makes of the value, whichever parser has read it."""

import json
import random

from harness.subscriber import produce, subscribe, wait_for_rows

SERVERS_READING = """
    CREATE FUNCTION servers_reading(value text) RETURNS jsonb LANGUAGE plpgsql AS $$
    BEGIN
        RETURN value::jsonb;
    EXCEPTION WHEN data_exception THEN
        RETURN to_jsonb(value);
    END $$"""
EDGES = [
    *(
        "",
        " ",
        "-",
        "-0",
        "-0.0",
        "01",
        "1.",
        ".5",
        "1e",
        "1E+2",
        "1e-999",
        "1e1000",
        "1e999999",
        "1 2",
        "+1",
    ),
    *("9" * 18, "9" * 19, "-" + "9" * 18, "9" * 101, "tru", "truex", "null ", "NaN", "[,]", "[1,]", "[1 2]"),
    *('{"a":1,}', '{"a"}', "{1:2}", '{"b":1,"aa":2,"b":3,"a":4,"\\u0062":5}', '"a\tb"', '"\\x"', '"\\', '"a'),
    *('"\\u0000"', '"\\u12"', '"\\ud83d"', '"\\ude00"', '"\\ud83d\\u0041"', '"\\ud83d\\ude00\\/"', "\ufeff1"),
    *("[" * depth + "]" * depth for depth in (64, 65, 500)),
]


def document(chance, depth=0):
    def text():
        return "".join(
            chance.choices('ab"\\\n\x01\x7fé€😀 ', [9, 9, *[1] * 9], k=chance.choice([0, 1, 2, 30]))
        )

    sizes = range(chance.choice([0, 1, 3, 20]) if depth < 2 else 0)
    return chance.choice(
        [
            lambda: {text(): document(chance, depth + 1) for _ in sizes},
            lambda: [document(chance, depth + 1) for _ in sizes],
            text,
            lambda: chance.randint(-(10 ** chance.randint(0, 22)), 10**6),
            lambda: chance.uniform(-1, 1) * 10 ** chance.randint(-30, 30),
            lambda: chance.choice([True, False, None]),
        ]
    )()


def test_payloads_match_the_servers_parser(db, kafka, topic):
    name, chance, values = topic(), random.Random(1), list(EDGES)
    for _ in range(1500):
        text = json.dumps(
            document(chance), ensure_ascii=chance.random() < 0.5, indent=chance.choice([None, 1])
        )
        cut = chance.randrange(len(text))
        values += [text, text[:cut] + chance.choice(["", *'"\\,:]}0e.-u']) + text[cut + 1 :]]
    produce(kafka, name, [{"value": value} for value in values])
    db.sql(SERVERS_READING)
    subscribe(db, name)
    wait_for_rows(db, "SELECT count(*) FROM seen", [(len(values),)])
    assert (
        db.sql(
            "SELECT value FROM seen, convert_from(payload_bytes, 'UTF8') value "
            "WHERE payload::text IS DISTINCT FROM servers_reading(value)::text"
        )
        == []
    )


def test_headers_are_an_object_in_which_the_last_of_a_name_stays(db, kafka, topic):
    name = topic()
    headers = [(f"h{n * 7 % 30}", str(n)) for n in range(45)]
    produce(kafka, name, [{"value": "1", "headers": headers}])
    subscribe(db, name)
    wait_for_rows(db, "SELECT headers, headers ->> 'h7' FROM seen", [(dict(headers), "31")])
