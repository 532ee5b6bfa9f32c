"""A file that an overlapping test changed."""

from collections import defaultdict
from collections.abc import Iterator

from ctest_exporter.model.run import Cause, Run
from ctest_exporter.model.scene import PathConflict, Scene

_MAX_EXAMPLES = 3
_BY_HARM = ("deleted", "replaced", "wrote")


def findings(run: Run, scene: Scene) -> Iterator[Cause | str]:
    conflicts = sorted(
        set(scene.path_conflicts), key=lambda c: (_BY_HARM.index(c.their_action), c.path, c.test)
    )
    if not conflicts:
        return
    by_path: defaultdict[str, list[PathConflict]] = defaultdict(list)
    for conflict in conflicts:
        by_path[conflict.path].append(conflict)
    sentences = [_describe(path, by_path[path]) for path in list(by_path)[:_MAX_EXAMPLES]]
    if len(by_path) > _MAX_EXAMPLES:
        sentences.append(f"They shared at least {len(by_path) - _MAX_EXAMPLES} more.")
    yield Cause(
        "shared_path",
        tuple(dict.fromkeys(conflict.test for conflict in conflicts)),
        " ".join(sentences),
        "Give each test a path of its own, or give them one RESOURCE_LOCK.",
        conflicts[0].path,
    )


def _describe(path: str, conflicts: list[PathConflict]) -> str:
    theirs = " and ".join(dict.fromkeys(f"{c.test} {c.their_action}" for c in conflicts[:5]))
    own = "read" if conflicts[0].own_action == "read" else f"also {conflicts[0].own_action}"
    return f"While this test ran, {theirs} {path}, which this test {own}."
