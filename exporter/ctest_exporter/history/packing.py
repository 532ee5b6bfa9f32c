"""A run as two compressed blobs. Fields go by name, so that the model can gain more."""

import zlib
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from ctest_exporter.model.run import Overlap, Run

# Primes the compressor with what every run repeats. Part of format 1: it must never change.
_PRIMER = b"".join(
    msgspec.msgpack.encode(word)
    for word in (  # noqa: SIM905
        "kind tests evidence remedy resource capacity_bytes holders held_bytes failed polling"
        " index gpu uuid need_bytes busy_seconds shared_seconds oversubscribed_seconds"
        " utilization_peak_ratio memory_utilization_peak_ratio timeline id session project test"
        " outcome passed started ended coverage events exit_code signal cpu_seconds"
        " cpu_wait_seconds memory_peak_bytes disk_read_bytes disk_written_bytes processes_peak"
        " leaked_processes ports gpus gpus_watched memory_timeline overlaps overlaps_omitted"
        " causes notes"
    ).split()
)

# Overlaps go column by column, which compresses best: projects, tests, milliseconds, cards.
_OverlapColumns = tuple[list[int], list[int], list[int], list[tuple[str, ...]]]
_decode_overlaps = msgspec.msgpack.Decoder(_OverlapColumns).decode
_decode_run = msgspec.msgpack.Decoder(Run, strict=False).decode


def pack(run: Run, numbers: Mapping[str, int]) -> tuple[bytes, bytes]:
    """The overlaps and the rest. `numbers` stands in for the names of projects and tests."""
    columns: _OverlapColumns = (
        [numbers[overlap.project] for overlap in run.overlaps],
        [numbers[overlap.test] for overlap in run.overlaps],
        [round(overlap.seconds * 1000) for overlap in run.overlaps],
        [overlap.gpus for overlap in run.overlaps],
    )
    return _deflate(columns), _deflate(replace(run, overlaps=()))


def unpack(overlaps: bytes | None, details: bytes, names: Mapping[int, str]) -> Run:
    run = _decode_run(_inflate(details))
    if overlaps is None:
        return run
    projects, tests, milliseconds, gpus = _decode_overlaps(_inflate(overlaps))
    name = names.__getitem__
    seconds = [count / 1000 for count in milliseconds]
    neighbours = tuple(map(Overlap, map(name, projects), map(name, tests), seconds, gpus))
    return replace(run, overlaps=neighbours)


def _deflate(value: object) -> bytes:
    compressor = zlib.compressobj(level=4, wbits=12, memLevel=5, zdict=_PRIMER)
    return compressor.compress(msgspec.msgpack.encode(value)) + compressor.flush()


def _inflate(blob: bytes) -> bytes:
    return zlib.decompressobj(zdict=_PRIMER).decompress(blob)
