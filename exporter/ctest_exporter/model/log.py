"""What a session's files tell."""

from typing import Literal

from msgspec import Struct

from ctest_exporter.model.testfiles import TestTree

# "passed" also covers SKIP_RETURN_CODE; "failed" also covers crashes and timeouts.
Verdict = Literal["passed", "failed", "skipped", "never_started"]
Symptom = Literal["gpu_out_of_memory", "host_out_of_memory", "address_in_use"]


class Block(Struct, frozen=True):
    """The log's entry for one finished test. None of its output is kept."""

    index: int
    test: str
    seconds: float
    verdict: Verdict
    by_regex: bool = False  # a regular expression decided, whatever the exit code
    symptoms: frozenset[Symptom] = frozenset()
    ports: frozenset[int] = frozenset()  # numbers printed beside an address-in-use message


class TreeLoaded(Struct, frozen=True):
    session: int
    tree: TestTree


class LogRead(Struct, frozen=True):
    """All that ctest had logged by `at`, since the last LogRead."""

    at: float
    session: int
    blocks: tuple[Block, ...]
    final: bool


LogObservation = TreeLoaded | LogRead
