"""Fuzzes the readers of ctest's log, of command lines and of test properties. Needs atheris.

python -m tests.benchmarks.fuzz_log_and_commands -max_total_time=120
"""

import sys

import atheris

with atheris.instrument_imports(include=["ctest_exporter"]):
    from ctest_exporter.model.invocation import parse_invocation
    from ctest_exporter.model.processes import Image
    from ctest_exporter.model.testfiles import DeclaredTest, TestTree
    from ctest_exporter.sources.log.blocks import split_blocks
    from ctest_exporter.sources.log.marks import MarkScanner
    from ctest_exporter.tracking.naming.namer import Namer
    from ctest_exporter.tracking.outcome import TimeLimit, judge
    from ctest_exporter.tracking.properties import declared_numbers

from tests.support.log_text import footer, header

LINES = (header(1, "a") + footer("a", "Failed") + header(2, "b") + footer("b", "Passed")).encode()
PIECES = [
    *LINES.splitlines(keepends=True),
    *(text.encode() for name in "ab" for text in (header(1, name), footer(name, "Failed"))),
    *b"sh -c exec env A=1 $@ ' \" ; > 2>& /b/x -R -E -- --timeout nan inf ( | .*".split(),
    b"eaddrinuse",
]
PROPERTIES = ["ENVIRONMENT", "ENVIRONMENT_MODIFICATION", "TIMEOUT", "SKIP_RETURN_CODE"]


def try_one(data):
    source = atheris.FuzzedDataProvider(data)

    def text(most):
        return b"".join(
            source.PickValueInList(PIECES) if source.ConsumeBool() else source.ConsumeBytes(3)
            for _ in range(source.ConsumeIntInRange(0, most))
        )

    def words():
        return tuple(text(4) for _ in range(source.ConsumeIntInRange(1, 5)))

    tests = [
        DeclaredTest(n, text(2), words(), b"/b", {p: text(3) for p in PROPERTIES}) for n in (1, 2)
    ]
    tree = TestTree("p", tuple(tests), programs={tests[0].command[0]: (text(8),)})
    namer = Namer(tree, parse_invocation(words()), text(3))
    images = [Image(words(), b"/b", text(3), None), Image(tests[1].command, b"/b", b"", None)]
    assert all(test in tests for test in namer.candidates(images, source.ConsumeBool()))
    declared_numbers(tests[0])

    scanner = MarkScanner()
    marks = [mark for _ in range(3) for mark in scanner.feed(text(20))]
    blocks, used = split_blocks(marks, source.ConsumeBool())
    assert 2 * len(blocks) <= used <= len(marks)
    for block in blocks:
        judge(block, tests[0], source.PickValueInList([None, 0, 9, 256]), TimeLimit(None, True))


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
