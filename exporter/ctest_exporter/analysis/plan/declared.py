"""What a test already declares that bears on its scheduling."""

import re

from ctest_exporter.analysis.plan.model import Request
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.sources.testfiles.cmake import values

# As a word of its own, in a shell line, or removed by env. Merely printing it does not count.
_SETS_CARDS = re.compile(
    rb"""\0 CUDA_VISIBLE_DEVICES=
    | CUDA_VISIBLE_DEVICES=["']? (\d | GPU- | MIG- | \$(?!\{?CUDA_VISIBLE_DEVICES))
    | (--unset= | -u\0? | unset\ ) CUDA_VISIBLE_DEVICES""",
    re.VERBOSE,
)
_GPU_TYPE = re.compile("gpu|cuda|device")


def items(test: DeclaredTest, key: str) -> list[bytes]:
    value = test.properties.get(key)
    return [*map(values.encode, values.split_list(values.decode(value)))] if value else []


def is_on(test: DeclaredTest, key: str) -> bool:
    return values.is_on(values.decode(test.properties.get(key, b"")))


def processors(test: DeclaredTest) -> int:
    found = re.match(rb"\s*\d{1,9}", test.properties.get("PROCESSORS", b""))
    return max(int(found[0]), 1) if found else 1


def requests(test: DeclaredTest) -> list[Request]:
    """From RESOURCE_GROUPS, where `2,gpus:4,nics:1` is two groups with two requests each."""
    found: list[Request] = []
    for group in items(test, "RESOURCE_GROUPS"):
        count = re.match(rb"\d{1,4}", group)
        wanted = re.findall(rb"([a-z_][a-z0-9_]*):(\d{1,9})", group)
        found += [(kind.decode(), int(slots)) for kind, slots in wanted] * int(
            count[0] if count else 1
        )
    return found


def environment(test: DeclaredTest) -> list[bytes]:
    return items(test, "ENVIRONMENT") + items(test, "ENVIRONMENT_MODIFICATION")


def chooses_own_cards(test: DeclaredTest, has_own_spec: bool) -> bool:
    """It sets the variable itself, or gets its cards through the project's own resources."""
    if _SETS_CARDS.search(b"\0".join((*test.command, *environment(test)))):
        return True
    return has_own_spec and any(_GPU_TYPE.search(kind) for kind, _ in requests(test))
