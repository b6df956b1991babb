"""pprof.py < PROFILE: print a gzipped profile.proto as JSON, with its ids and strings looked up.

Fails on a string that is not UTF-8, an id that is missing or repeated, and a field cut short."""
import gzip
import io
import json
import sys
from collections import defaultdict


def varint(data):
    value = shift = 0
    while (byte := data.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def packed(raw):
    data = io.BytesIO(raw)
    while data.tell() < len(raw):
        yield varint(data)


def message(raw):
    data, fields = io.BytesIO(raw), defaultdict(list)
    while data.tell() < len(raw):
        field, wire = divmod(varint(data), 8)
        assert wire in (0, 2)
        value = varint(data)
        fields[field].append(data.read(value) if wire else value)
        assert not wire or len(fields[field][-1]) == value
    return fields


def number(fields, field):
    [value] = fields[field] or [0]
    return value


def text(fields, field):
    return strings[number(fields, field)]


def by_id(field, describe):
    table = {number(m, 1): describe(m) for m in map(message, profile[field])}
    assert 0 not in table and len(table) == len(profile[field])
    return table


def value_types(field):
    return [f"{text(m, 1)}/{text(m, 2)}" for m in map(message, profile[field])]


def mapping(m):
    return f"{number(m, 2):#x}-{number(m, 3):#x} {text(m, 5)} {text(m, 6)}".strip()


def location(m):
    return {
        "name": functions[number(message(m[4][0]), 1)],
        "address": hex(number(m, 3)),
        "mapping": mappings[number(m, 2)] if m[2] else None,
    }


def sample(m):
    count, wall = packed(m[2][0])
    labels = {text(label, 1): text(label, 2) or number(label, 3) for label in map(message, m[3])}
    return {"count": count, "wall": wall, "frames": [locations[i] for i in packed(m[1][0])], **labels}


profile = message(gzip.decompress(sys.stdin.buffer.read()))
strings = [raw.decode() for raw in profile[6]]
assert strings[0] == ""
functions = by_id(5, lambda m: text(m, 2))
mappings = by_id(3, mapping)
locations = by_id(4, location)
json.dump(
    {
        "types": value_types(1),
        "period": f"{number(profile, 12)} {value_types(11)[0]}",
        "start": str(number(profile, 9)),
        "duration": number(profile, 10),
        "mappings": list(mappings.values()),
        "samples": [sample(message(raw)) for raw in profile[2]],
    },
    sys.stdout,
)
