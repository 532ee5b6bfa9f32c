"""ctest's verdict, which needs its log, the exit status and the test's properties together."""

import os
import signal
from typing import NamedTuple

from ctest_exporter.model.log import Block
from ctest_exporter.model.run import Outcome
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.tracking.properties import is_on, number

# ctest starts its timer a little before its stopwatch, and by more when it starts many tests.
_TIMER_SLACK = 0.25


class TimeLimit(NamedTuple):
    """The limit for tests without a TIMEOUT of their own."""

    seconds: float | None
    hidden: bool  # a preset or script may have set one


def judge(block: Block, test: DeclaredTest | None, status: int | None, limit: TimeLimit) -> Outcome:
    if block.verdict == "never_started":
        return "not_run"
    if block.verdict == "skipped":
        return "skipped"
    if block.verdict == "passed":
        skip_code = number(test, "SKIP_RETURN_CODE") if test else None
        if not test and status and not block.by_regex:
            return "unknown"  # WILL_FAIL or SKIP_RETURN_CODE, and its properties were not read
        if skip_code is None:
            return "passed"
        if status is None:
            return "unknown"
        return "skipped" if exit_code(status) == skip_code else "passed"
    if _timed_out(block, test, status, limit):
        return "timeout"
    return "crashed" if status is not None and os.WIFSIGNALED(status) else "failed"


def contradicts(block: Block, test: DeclaredTest | None, status: int | None) -> bool:
    """Whether a process that ended this way is unlikely to be the one in this block."""
    if status is None or block.by_regex:
        return False
    if os.WIFSIGNALED(status):
        return block.verdict != "failed"
    if test and exit_code(status) == number(test, "SKIP_RETURN_CODE"):
        return block.verdict != "passed"
    succeeded = (status == 0) != bool(test and is_on(test, "WILL_FAIL"))
    return succeeded != (block.verdict == "passed")


def exit_code(status: int | None) -> int | None:
    return os.WEXITSTATUS(status) if status is not None and os.WIFEXITED(status) else None


def signal_name(status: int | None) -> str | None:
    if status is None or not os.WIFSIGNALED(status):
        return None
    try:
        return signal.Signals(os.WTERMSIG(status)).name
    except ValueError:
        return f"SIG{os.WTERMSIG(status)}"


def _timed_out(
    block: Block, test: DeclaredTest | None, status: int | None, limit: TimeLimit
) -> bool:
    killed = signal_name(status) == "SIGKILL"
    # A test that exited well can still time out, if a survivor holds its output open.
    cut_short = killed or status is None or contradicts(block, test, status)
    own = number(test, "TIMEOUT") if test else None
    seconds = limit.seconds if own is None else own
    after_match = number(test, "TIMEOUT_AFTER_MATCH") if test else None
    # The OOM killer sends SIGKILL too, so the time must fit as well.
    for allowed in filter(None, (seconds, after_match if killed else None)):
        slack = min(_TIMER_SLACK, allowed / 2) if cut_short else 0.02
        if block.seconds >= allowed - slack:
            return True
    if own is None and (limit.hidden or not test) and cut_short and status is not None:
        return block.seconds >= 0.9 and -0.1 <= block.seconds - round(block.seconds) <= 0.15
    return False
