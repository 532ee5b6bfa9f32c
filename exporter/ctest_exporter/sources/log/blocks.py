"""Pairs headers with footers, leaving out those that are only a test's output."""

from collections.abc import Sequence

from ctest_exporter.model.log import Block
from ctest_exporter.sources.log.marks import Footer, Header, Mark


def split_blocks(marks: Sequence[Mark]) -> list[Block]:
    """`marks` must end where ctest finished a write, so that the last footer is a true one.

    True blocks cover the log without gaps. So a header ends at the first footer of its name
    after which the rest also divides into whole blocks. An imitation that passes this test
    shows its test twice, which the pairing with processes then settles.
    """
    closers: dict[int, int] = {}  # by the header's position
    divisible = {len(marks)}
    first_fitting: dict[str, int] = {}
    last: dict[str, int] = {}
    for position in reversed(range(len(marks))):
        test = marks[position].test
        if isinstance(marks[position], Footer):
            last.setdefault(test, position)
            if position + 1 in divisible:
                first_fitting[test] = position
        elif test in first_fitting:
            closers[position] = first_fitting[test]
            divisible.add(position)
        elif test in last:  # a test wrote into the log directly, somewhere after this
            closers[position] = last[test]

    blocks = []
    position = 0
    while position < len(marks):
        end = closers.get(position, position)
        header, footer = marks[position], marks[end]
        if isinstance(header, Header) and isinstance(footer, Footer):
            blocks.append(_block(header, footer))
        position = end + 1
    return blocks


def _block(header: Header, footer: Footer) -> Block:
    return Block(
        index=header.number,
        test=header.test,
        seconds=footer.seconds,
        verdict=footer.verdict if header.started else "never_started",
        by_regex=footer.by_regex,
        symptoms=footer.symptoms,
        ports=footer.ports,
    )
