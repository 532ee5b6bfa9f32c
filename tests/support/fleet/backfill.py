"""Loads past samples by remote write, and works out what the rules would have recorded.

A batch maps sorted label pairs to (milliseconds, value) samples. The value None ends a series.
"""

import functools
import struct

from tests.support.dashboards import seconds

STALE = struct.pack("<Q", 0x7FF0000000000002)
HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
REQUEST_BYTES = 4 << 20


@functools.lru_cache(maxsize=1 << 16)
def _varint(number):
    low, high = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(high) if high else bytes([low])


def _field(number, payload):
    return bytes([number << 3 | 2]) + _varint(len(payload)) + payload


@functools.lru_cache(maxsize=1 << 16)
def _label(pair):
    return _field(1, _field(1, pair[0].encode()) + _field(2, pair[1].encode()))


@functools.lru_cache(maxsize=1 << 16)
def _sample(sample):
    when, value = sample
    double = STALE if value is None else struct.pack("<d", value)
    return _field(2, b"\x09" + double + b"\x10" + _varint(when))


def write(servers, batch):
    def send(message):
        # Snappy's block format, as one literal.
        body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
        for server in servers:
            server.request("/api/v1/write", body, HEADERS)

    message = bytearray()
    for labels, samples in batch.items():
        message += _field(1, b"".join([*map(_label, labels), *map(_sample, samples)]))
        if len(message) > REQUEST_BYTES:
            send(message)
            message.clear()
    if message:
        send(message)


def _evaluate(prometheus, rule, first, last, step):
    if "record" in rule:
        added = {"__name__": rule["record"]}
    else:
        added = {"__name__": "ALERTS", "alertname": rule["alert"], "alertstate": "firing"}
        added |= rule["labels"]
    batch = {}
    answer = prometheus.api("query_range", query=rule["expr"], start=first, end=last, step=step)
    for series in answer["result"]:
        values = {when: float(value) if "record" in rule else 1 for when, value in series["values"]}
        samples = batch[tuple(sorted((series["metric"] | added).items()))] = []
        for when, value in values.items():
            samples.append((when * 1000, value))
            if when + step not in values and when < last:
                samples.append(((when + step) * 1000, None))
    return batch


def record(servers, groups, start, end, interval):
    """Evaluates rules on the first server over (start, end]. An alert's `for` is ignored.

    Returns what was recorded.
    """
    recorded = {}
    for group in groups:
        step = seconds(group["interval"]) if "interval" in group else interval
        # Like Prometheus's own, these evaluations are off the grid of a dashboard's steps.
        first, last = start + step - 1, end - 1
        for rule in group["rules"]:
            batch = _evaluate(servers[0], rule, first, last, step)
            write(servers, batch)
            recorded |= batch
    return recorded
