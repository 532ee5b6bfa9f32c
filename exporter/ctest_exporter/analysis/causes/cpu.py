"""A timeout that was spent waiting for a CPU."""

from collections.abc import Iterator

from ctest_exporter.model.run import Cause, Run
from ctest_exporter.model.scene import Scene
from ctest_exporter.text import format_seconds

_WAITING_SHARE = 0.4


def findings(run: Run, scene: Scene) -> Iterator[Cause | str]:
    waited, used = run.cpu_wait_seconds or 0.0, run.cpu_seconds or 0.0
    if run.outcome != "timeout" or waited < _WAITING_SHARE * run.seconds or waited < used / 2:
        return
    waiting = (
        f"In the {format_seconds(run.seconds)} before its timeout it got {format_seconds(used)} "
        f"of CPU, and its threads waited {format_seconds(waited)} for one."
    )
    # A test with more threads than CPUs waits for itself. The others must have had their share.
    theirs = sum(rival.cpu_seconds for rival in scene.rivals)
    if theirs >= max(used / 2, 0.2 * run.seconds):
        top = max(rival.cpu_seconds for rival in scene.rivals)
        rivals = [rival for rival in scene.rivals if rival.cpu_seconds >= top / 4]
        rivals.sort(key=lambda rival: -rival.cpu_seconds)
        shares = ", ".join(f"{r.test} used {format_seconds(r.cpu_seconds)}" for r in rivals[:12])
        yield Cause(
            "cpu_starvation",
            tuple(rival.test for rival in rivals),
            f"{waiting} Meanwhile {shares}.",
            "Set PROCESSORS on the tests that use many cores, or lower -j.",
            "CPU",
        )
    elif used < 0.6 * run.seconds:
        yield Cause(
            "cpu_starvation",
            (),
            f"{waiting} No test used much CPU, so other work or a CPU limit held it up.",
            "Look for builds or other jobs that share these CPUs, and at the container's limit.",
            "CPU",
        )
    else:
        yield f"{waiting} No other test used much CPU, so it may be waiting for its own threads."
