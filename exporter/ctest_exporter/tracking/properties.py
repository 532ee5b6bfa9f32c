"""The meaning of the test properties that tracking depends on."""

import re

from ctest_exporter.model.testfiles import DeclaredTest

_SEPARATOR = re.compile(rb"(?<!\\);")


def is_on(test: DeclaredTest, name: str) -> bool:
    return test.properties.get(name, b"").upper() in (b"1", b"ON", b"YES", b"TRUE", b"Y")


def number(test: DeclaredTest, name: str) -> float | None:
    try:
        return float(test.properties[name].partition(b";")[0])
    except (KeyError, ValueError):
        return None


def declared_environment(test: DeclaredTest) -> dict[bytes, bytes | None]:
    """The variables whose value in the test is certain. None means unset."""
    environment: dict[bytes, bytes | None] = {}
    for entry in _items(test, "ENVIRONMENT"):
        name, assigns, value = entry.partition(b"=")
        environment[name] = value if assigns else None
    for entry in _items(test, "ENVIRONMENT_MODIFICATION"):
        name, _, change = entry.partition(b"=")
        operation, _, value = change.partition(b":")
        if operation in (b"set", b"unset"):
            environment[name] = value if operation == b"set" else None
        elif operation != b"reset":
            environment.pop(name, None)
    return environment


def declared_numbers(test: DeclaredTest) -> frozenset[int]:
    """Numbers in its arguments and environment that could be ports."""
    text = b" ".join([*test.command[1:], test.properties.get("ENVIRONMENT", b"")])
    return frozenset(map(int, re.findall(rb"(?<![\w/.])\d{2,5}\b", text[:65536])))


def _items(test: DeclaredTest, name: str) -> list[bytes]:
    items = _SEPARATOR.split(test.properties.get(name, b""))
    return [item.replace(b"\\;", b";") for item in items if item]
