"""The contract between the watcher and the two ways of learning about processes."""

from typing import Literal, NamedTuple, Protocol

Mode = Literal["events", "polling"]


class Event(NamedTuple):
    kind: Literal["fork", "thread", "exec", "exit", "lost"]
    at: float
    pid: int = 0
    thread: int = 0  # 0 in an exit means all threads
    parent: int = 0
    status: int | None = None


class Feed(Protocol):
    mode: Mode

    def fileno(self) -> int:
        """Readable when there is something that cannot wait."""

    def interval(self, busy: bool) -> float:
        """The longest time to leave between reads."""

    def read(self) -> list[Event]: ...

    def follow(self, pid: int) -> None:
        """Makes sure that this process's exit will be reported."""

    def close(self) -> None: ...
