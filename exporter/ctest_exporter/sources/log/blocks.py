"""Pairs headers with footers, leaving out those that are only a test's output."""

from collections.abc import Sequence

from ctest_exporter.model.log import Block
from ctest_exporter.sources.log.marks import Footer, Header, Mark

# A mark between blocks is far less likely than one inside a test's output.
_STRAY_COST = 4


def split_blocks(marks: Sequence[Mark], complete: bool) -> tuple[list[Block], int]:
    """The blocks, and how many marks they used up. Unless `complete`, ctest may be in mid-block.

    Of all the ways to divide them into blocks, this takes the one that leaves the fewest marks
    unexplained. A whole block inside another is explained: tests print logs of other ctests. An
    imitation that passes for true blocks shows its test twice, which tracking then settles.
    """
    # The marks before each position, less those that form whole blocks.
    loose = [0]
    for position, mark in enumerate(marks):
        closes = position > 0 and _is_block(marks[position - 1], mark)
        loose.append(loose[-1] + (-1 if closes else 1))

    cost = [0] * (len(marks) + 1)  # of the best division from each position on
    ends: dict[int, int] = {}
    best_footers: dict[str, tuple[int, int]] = {}  # by test: its share of the cost, and its place
    for position in reversed(range(len(marks))):
        mark = marks[position]
        cost[position] = cost[position + 1] + _STRAY_COST
        if isinstance(mark, Footer):
            option = (loose[position] + cost[position + 1], position)
            best_footers[mark.test] = min(option, best_footers.get(mark.test, option))
        elif mark.test in best_footers:
            share, end = best_footers[mark.test]
            # A block's own header and first inner mark are no whole block inside it.
            opens = end > position + 1 and _is_block(mark, marks[position + 1])
            options = [(share - loose[position + 1] + 2 * opens, end)]
            if _is_block(mark, marks[position + 1]):
                options.append((cost[position + 2], position + 1))
            if min(options)[0] <= cost[position]:
                cost[position], ends[position] = min(options)

    blocks = []
    position = 0
    while position < len(marks):
        end = ends.get(position, position)
        header, footer = marks[position], marks[end]
        if isinstance(header, Header) and isinstance(footer, Footer):
            blocks.append(_block(header, footer))
        elif isinstance(header, Header) and not complete:
            break
        position = end + 1
    return blocks, position


def _is_block(first: Mark, second: Mark) -> bool:
    return isinstance(first, Header) and isinstance(second, Footer) and first.test == second.test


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
