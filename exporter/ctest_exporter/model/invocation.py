"""What a ctest command line says about how its tests run."""

from collections.abc import Sequence

from msgspec import Struct

_NO_TESTS = (b"--launch", b"--instrument", b"--show-only", b"--version", b"--help", b"--print-")


class Invocation(Struct, frozen=True):
    runs_tests: bool = True
    configuration: bytes = b""
    timeout: float | None = None
    repeats: bool = False
    include: bytes | None = None
    exclude: bytes | None = None
    extra_arguments: tuple[bytes, ...] = ()  # appended to every test's command
    # A preset or script may set any of the above, and the environment, out of our sight.
    scripted: bool = False


def parse_invocation(argv: Sequence[bytes]) -> Invocation:
    words, extra = list(argv[1:]), []
    if b"--" in words:
        split = words.index(b"--")
        words, extra = words[:split], words[split + 1 :]

    def value(*flags: bytes) -> bytes | None:
        for position in reversed(range(len(words))):
            flag, joined, rest = words[position].partition(b"=")
            if flag in flags:
                return rest if joined else b"".join(words[position + 1 : position + 2])
        return None

    def given(*prefixes: bytes) -> bool:
        return any(word.startswith(prefixes) for word in words)

    try:
        timeout = float(value(b"--timeout") or b"")
    except ValueError:
        timeout = None
    return Invocation(
        runs_tests=not (b"-N" in words or given(*_NO_TESTS)),
        configuration=value(b"-C", b"--build-config") or b"",
        timeout=timeout,
        repeats=given(b"--repeat"),
        include=None if given(b"-U", b"--union") else value(b"-R", b"--tests-regex"),
        exclude=value(b"-E", b"--exclude-regex"),
        extra_arguments=tuple(extra),
        scripted=given(b"--preset", b"-S", b"--script"),
    )
